package source

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ratchet/ratchet/schema"
)

const (
	// maxHeaders bounds the headers of a record: one takes 2 bytes on the wire
	// and 80 in memory.
	maxHeaders = 1 << 16

	// What a decoder may keep between uses.
	maxKeptBytes      = 8 << 20
	maxKeptNames      = 256
	maxKeptNameLength = 256
)

// decoder holds everything that Each reuses.
type decoder struct {
	decompressor
	data    []byte // the records of the open batch
	raw     kmsg.Record
	record  schema.Record
	headers []schema.Header
	names   map[string]string // of headers; strings outlive the call, so they cannot point into data
}

var decoders = sync.Pool{New: func() any { return &decoder{names: map[string]string{}} }}

func (d *decoder) release() {
	d.record = schema.Record{}
	d.source.Reset(nil)
	if cap(d.data) <= maxKeptBytes {
		decoders.Put(d)
	}
}

// open decompresses a batch and checks all its records, so that it is either
// read whole or parked whole.
func (d *decoder) open(wire []byte, header *kmsg.RecordBatch) (err error) {
	if err := header.ReadFrom(wire); err != nil {
		return err
	}
	if d.data, err = d.decompress(d.data[:0], header.Records, header.Attributes&codecBits); err != nil {
		return err
	}
	count, previous := int32(0), int32(-1)
	for rest := d.data; len(rest) > 0; count++ {
		if rest, err = d.parse(rest); err != nil {
			return fmt.Errorf("record %d: %w", count+1, err)
		}
		if d.raw.OffsetDelta <= previous || d.raw.OffsetDelta > header.LastOffsetDelta {
			return fmt.Errorf("record %d: its offset is out of order", count+1)
		}
		previous = d.raw.OffsetDelta
	}
	if count != header.NumRecords {
		return fmt.Errorf("it declares %d records and holds %d", header.NumRecords, count)
	}
	return nil
}

// records yields the records of the open batch.
func (d *decoder) records(yield func(*kmsg.Record) bool) {
	for rest := d.data; len(rest) > 0; {
		rest, _ = d.parse(rest) // open has seen it succeed
		if !yield(&d.raw) {
			return
		}
	}
}

var errMalformed = errors.New("it is malformed")

// parse reads the first record of data into d.raw.
func (d *decoder) parse(data []byte) (rest []byte, err error) {
	length, n := kbin.Varint(data)
	if n <= 0 || length < 0 || int(length) > len(data)-n {
		return nil, errMalformed
	}
	record, rest := data[:n+int(length)], data[n+int(length):]
	if length > maxHeaders && countHeaders(record) > maxHeaders {
		return nil, fmt.Errorf("it has more than %d headers", maxHeaders)
	}
	if d.raw.UnsafeReadFrom(record) != nil {
		return nil, errMalformed
	}
	return rest, nil
}

// countHeaders looks ahead, because kmsg allocates for as many as are declared.
func countHeaders(record []byte) int32 {
	r := kbin.Reader{Src: record}
	r.Varint()      // length
	r.Int8()        // attributes
	r.Varlong()     // timestamp
	r.Varint()      // offset
	r.VarintBytes() // key
	r.VarintBytes() // value
	return r.Varint()
}

func (d *decoder) convert(headers []kmsg.Header) []schema.Header {
	if len(headers) == 0 {
		return nil
	}
	d.headers = d.headers[:0]
	for _, h := range headers {
		d.headers = append(d.headers, schema.Header{Key: d.intern(h.Key), Value: h.Value})
	}
	return d.headers
}

func (d *decoder) intern(borrowed string) string {
	name, ok := d.names[borrowed]
	if !ok {
		name = strings.Clone(borrowed)
		if len(d.names) == maxKeptNames {
			clear(d.names)
		}
		if len(name) <= maxKeptNameLength {
			d.names[name] = name
		}
	}
	return name
}
