package source

import (
	"fmt"
	"sort"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ratchet/ratchet/schema"
)

// Chunk is the offsets [From, Next) of one partition, still compressed. Its
// methods change nothing, and may be called from any goroutine, many times.
type Chunk struct {
	From, Next Position
	End        int64 // the last stable offset when it was fetched

	// Holes says that compaction has removed offsets from the range, or from a
	// batch that overlaps it. Markers and aborted records are not holes.
	Holes bool

	batches []batch
	size    int
}

// batch is one record batch, which may reach beyond its chunk at either end.
type batch struct {
	first, next int64
	epoch       int32
	wire        []byte // nil unless it holds committed records
}

// detach copies the batches out of the answer that they came in, or the
// smallest chunk would keep all of it alive.
func (ch *Chunk) detach() {
	for _, b := range ch.batches {
		ch.size += len(b.wire)
	}
	own := make([]byte, 0, ch.size)
	for i, b := range ch.batches {
		if b.wire != nil {
			own = append(own, b.wire...)
			ch.batches[i].wire = own[len(own)-len(b.wire) : len(own) : len(own)]
		}
	}
}

// Size returns the number of bytes that the chunk keeps alive.
func (ch *Chunk) Size() int {
	return ch.size + int(unsafe.Sizeof(*ch)) + cap(ch.batches)*int(unsafe.Sizeof(batch{}))
}

// PositionAt returns the position at which offset is the next to read, for an
// offset from From.Offset to Next.Offset.
func (ch *Chunk) PositionAt(offset int64) Position {
	at := ch.From
	if offset == at.Offset {
		return at
	}
	// In a hole the epoch is unknown. That of the batch before could have ended
	// earlier in the hole, which would later look like truncation.
	at.Offset, at.Epoch = offset, unknownEpoch
	i := sort.Search(len(ch.batches), func(i int) bool { return ch.batches[i].next >= offset })
	if i < len(ch.batches) && ch.batches[i].first < offset {
		at.Epoch = ch.batches[i].epoch
	}
	return at
}

// Each calls fn with each committed record in order, and stops at its first
// error. The record and its bytes are reused once fn returns.
//
// A batch that is malformed, or larger than 64 MiB decompressed, yields none of
// its records. Instead fn is called once, with the reason as unreadable, the
// batch's first offset in the chunk, and its bytes on the wire as the value.
func (ch *Chunk) Each(fn func(rec *schema.Record, unreadable error) error) error {
	d := decoders.Get().(*decoder)
	defer d.release()
	for _, b := range ch.batches {
		if b.wire != nil {
			if err := ch.eachOf(b, d, fn); err != nil {
				return err
			}
		}
	}
	return nil
}

func (ch *Chunk) eachOf(b batch, d *decoder, fn func(*schema.Record, error) error) error {
	rec := &d.record
	var header kmsg.RecordBatch
	err := d.open(b.wire, &header)
	if err != nil {
		*rec = schema.Record{
			Topic: ch.From.Topic, Partition: ch.From.Index, Offset: max(b.first, ch.From.Offset),
			Time: timestamp(header.MaxTimestamp), Value: b.wire,
		}
		return fn(rec, fmt.Errorf("the record batch at offsets %d to %d is unreadable: %w", b.first, b.next-1, err))
	}
	for raw := range d.records {
		offset := b.first + int64(raw.OffsetDelta)
		if offset < ch.From.Offset {
			continue
		}
		if offset >= ch.Next.Offset {
			break
		}
		millis := header.FirstTimestamp + raw.TimestampDelta64
		if header.Attributes&appendTimeBit != 0 {
			millis = header.MaxTimestamp
		}
		rec.Topic, rec.Partition, rec.Offset, rec.Time = ch.From.Topic, ch.From.Index, offset, timestamp(millis)
		rec.Key, rec.Value, rec.Headers = raw.Key, raw.Value, d.convert(raw.Headers)
		if err := fn(rec, nil); err != nil {
			return err
		}
	}
	return nil
}

func timestamp(millis int64) time.Time {
	if millis == -1 { // Kafka's "none"
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
