package source

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// built is a record batch under construction.
type built struct{ kmsg.RecordBatch }

func encodeRecord(r kmsg.Record) []byte {
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	return r.AppendTo(nil)
}

// span is a batch that covers [first, next) and holds records at the given offsets.
func span(first, next int64, offsets ...int64) built {
	b := built{kmsg.RecordBatch{FirstOffset: first, LastOffsetDelta: int32(next - first - 1), Magic: 2, ProducerID: -1}}
	for _, offset := range offsets {
		b = b.with(kmsg.Record{OffsetDelta: int32(offset - first), Value: fmt.Append(nil, "v", offset)})
	}
	return b
}

// full is a batch with a record at every offset.
func full(first, next int64) built {
	var offsets []int64
	for offset := first; offset < next; offset++ {
		offsets = append(offsets, offset)
	}
	return span(first, next, offsets...)
}

func marker(offset, producer int64, kind kmsg.ControlRecordKeyType) built {
	b := span(offset, offset+1).by(producer).with(kmsg.Record{Key: (&kmsg.ControlRecordKey{Type: kind}).AppendTo(nil)})
	b.Attributes |= controlBit
	return b
}

func (b built) with(r kmsg.Record) built {
	b.Records = append(b.Records, encodeRecord(r)...)
	b.NumRecords++
	return b
}

func (b built) by(producer int64) built {
	b.ProducerID, b.Attributes = producer, b.Attributes|transactionalBit
	return b
}

func (b built) inEpoch(epoch int32) built {
	b.PartitionLeaderEpoch = epoch
	return b
}

func (b built) changed(change func(*built)) built {
	change(&b)
	return b
}

func (b built) compressed(t testing.TB, codec string) built {
	compressor, err := kgo.DefaultCompressor(codecs[codec])
	require.NoError(t, err)
	if compressor != nil {
		var kind kgo.CompressionCodecType
		b.Records, kind = compressor.Compress(new(bytes.Buffer), b.Records)
		b.Attributes |= int16(kind)
	}
	return b
}

func (b built) wire() []byte {
	wire := b.AppendTo(nil)
	binary.BigEndian.PutUint32(wire[lengthEnd-4:], uint32(len(wire)-lengthEnd))
	binary.BigEndian.PutUint32(wire[crcEnd-4:], crc32.Checksum(wire[crcEnd:], castagnoli))
	return wire
}

func wireOf(batches ...built) (wire []byte) {
	for _, b := range batches {
		wire = append(wire, b.wire()...)
	}
	return wire
}

// chunksOf cuts up an answer that holds wire.
func chunksOf(t testing.TB, from int64, wire []byte) []*Chunk {
	t.Helper()
	want := Range{Position{Partition: Partition{"t", 3}, Offset: from, Epoch: unknownEpoch}, Forever}
	chunks, err := scan(want, &kmsg.FetchResponseTopicPartition{RecordBatches: wire})
	require.NoError(t, err)
	return chunks
}
