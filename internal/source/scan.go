package source

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// chunkBytes is the size on the wire at which a chunk is closed, so that one
// large answer is decoded on several cores.
const chunkBytes = 256 << 10

// Places in a record batch. The first two hold in every message format.
const (
	lengthEnd = 12 // the batch's length counts from here
	magicAt   = 16
	crcEnd    = 21 // the checksum covers what follows
)

// Bits of a record batch's attributes.
const (
	codecBits        = 0b111
	appendTimeBit    = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("a record batch does not match its checksum")
)

// scan cuts the part of an answer that lies in want into chunks, going by batch
// headers alone. With an error it returns the chunks that come before it.
func scan(want Range, answer *kmsg.FetchResponseTopicPartition) (chunks []*Chunk, err error) {
	aborts := newAborts(answer.AbortedTransactions)
	chunk := &Chunk{From: want.Position, Next: want.Position, End: answer.LastStableOffset}
	size := 0
	closeChunk := func() {
		if chunk.Next.Offset > chunk.From.Offset {
			chunk.detach()
			chunks = append(chunks, chunk)
			chunk, size = &Chunk{From: chunk.Next, Next: chunk.Next, End: chunk.End}, 0
		}
	}

	for rest := answer.RecordBatches; chunk.Next.Offset < want.Until; {
		var header kmsg.RecordBatch
		var wire []byte
		if wire, err = nextBatch(rest, &header); wire == nil {
			break
		}
		rest = rest[len(wire):]
		b := batch{first: header.FirstOffset, next: header.FirstOffset + int64(header.LastOffsetDelta) + 1, epoch: header.PartitionLeaderEpoch}
		if aborts.committedData(&header) && (header.NumRecords != 0 || len(header.Records) > 0) {
			b.wire = wire
		}
		if b.next <= chunk.Next.Offset {
			continue
		}
		if size+len(b.wire) > chunkBytes && size > 0 {
			closeChunk()
		}
		chunk.Holes = chunk.Holes || b.first > chunk.Next.Offset || int64(header.NumRecords) < b.next-b.first
		chunk.Next.Offset, chunk.Next.Epoch = min(b.next, want.Until), unknownEpoch
		if b.first < want.Until {
			chunk.batches, chunk.Next.Epoch = append(chunk.batches, b), b.epoch
			size += len(b.wire)
		}
	}
	if err != nil {
		err = fmt.Errorf("topic %s partition %d, at offset %d: %w", want.Topic, want.Index, chunk.Next.Offset, err)
	}
	closeChunk()
	return chunks, err
}

// nextBatch reads the header of the first batch in data and returns its bytes.
// It returns none if the batch is cut off, as the last of an answer often is.
func nextBatch(data []byte, header *kmsg.RecordBatch) ([]byte, error) {
	if len(data) <= magicAt {
		return nil, nil
	}
	if magic := data[magicAt]; magic < 2 {
		return nil, fmt.Errorf("%w, and this is v%d", errOldFormat, magic)
	}
	length := kbin.Reader{Src: data[lengthEnd-4:]}
	size := lengthEnd + int(length.Int32())
	if size > len(data) {
		return nil, nil
	}
	if size < crcEnd || header.ReadFrom(data[:size]) != nil || header.Magic != 2 ||
		crc32.Checksum(data[crcEnd:size], castagnoli) != uint32(header.CRC) {
		return nil, errDamaged
	}
	return data[:size], nil
}

// transactional reports whether any whole batch in data belongs to a transaction.
func transactional(data []byte) bool {
	var header kmsg.RecordBatch
	for header.ReadFrom(data) == nil && header.Magic == 2 {
		if header.Attributes&transactionalBit != 0 {
			return true
		}
		data = data[lengthEnd+int(header.Length):]
	}
	return false
}

// aborts follows the aborted transactions through one answer.
type aborts struct {
	ahead []kmsg.FetchResponseTopicPartitionAbortedTransaction // by first offset
	open  map[int64]bool                                       // by producer
}

func newAborts(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) *aborts {
	slices.SortFunc(listed, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &aborts{ahead: listed, open: map[int64]bool{}}
}

// committedData reports whether the next batch is neither a marker nor aborted.
func (a *aborts) committedData(header *kmsg.RecordBatch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= header.FirstOffset+int64(header.LastOffsetDelta) {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if header.Attributes&controlBit == 0 {
		return header.Attributes&transactionalBit == 0 || !a.open[header.ProducerID]
	}
	var marker kmsg.Record
	var key kmsg.ControlRecordKey
	if marker.ReadFrom(header.Records) == nil && key.ReadFrom(marker.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeAbort {
		delete(a.open, header.ProducerID)
	}
	return false
}
