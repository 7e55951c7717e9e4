package source

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ratchet/ratchet/schema"
)

func TestPositionAtKnowsTheEpochOnlyWithinABatch(t *testing.T) {
	t.Parallel()
	ch := chunksOf(t, 1, wireOf(full(0, 2).inEpoch(4), full(2, 3).inEpoch(5), full(5, 7).inEpoch(8)))[0]
	var epochs []int32
	for offset := ch.From.Offset; offset <= ch.Next.Offset; offset++ {
		require.Equal(t, offset, ch.PositionAt(offset).Offset)
		epochs = append(epochs, ch.PositionAt(offset).Epoch)
	}
	assert.Equal(t, []int32{-1, 4, 5, -1, -1, 8, 8}, epochs)
}

func TestALargeAnswerIsCutIntoChunksThatOwnTheirBytes(t *testing.T) {
	t.Parallel()
	var wire []byte
	for offset := range int64(10) {
		wire = append(wire, span(offset, offset+1).with(kmsg.Record{Value: make([]byte, 100<<10)}).wire()...)
	}
	chunks := chunksOf(t, 0, wire)
	clear(wire)
	require.Len(t, chunks, 5)
	for _, ch := range chunks {
		assert.InDelta(t, 200<<10, ch.Size(), 1024)
	}
	assert.Len(t, recordsOf(t, chunks...), 10)
}

func TestEachCanBeRepeatedAfterARecordWasWrittenOn(t *testing.T) {
	t.Parallel()
	ch := chunksOf(t, 0, full(0, 3).wire())[0]
	before, stop, calls := recordsOf(t, ch), errors.New("stop"), 0
	assert.Equal(t, stop, ch.Each(func(rec *schema.Record, _ error) error {
		calls++
		clear(rec.Value)
		return stop
	}))
	assert.Equal(t, 1, calls)
	assert.Equal(t, before, recordsOf(t, ch))
}

func TestTimestamps(t *testing.T) {
	t.Parallel()
	at := func(first int64, attributes int16) built {
		return span(0, 1).with(kmsg.Record{}).changed(func(b *built) { b.FirstTimestamp, b.MaxTimestamp, b.Attributes = first, 9000, attributes })
	}
	for want, b := range map[time.Time]built{time.Unix(2, 0).UTC(): at(2000, 0), time.Unix(9, 0).UTC(): at(2000, appendTimeBit), {}: at(-1, 0)} {
		assert.Equal(t, want, recordsOf(t, chunksOf(t, 0, b.wire())...)[0].Time)
	}
}

// requireParkedWhole puts bad, which covers offsets 10 to 12, before a good batch.
func requireParkedWhole(t *testing.T, bad built, reason string) {
	var seen []int64
	for _, ch := range chunksOf(t, 11, wireOf(bad, full(13, 14))) {
		require.NoError(t, ch.Each(func(rec *schema.Record, unreadable error) error {
			if seen = append(seen, rec.Offset); rec.Offset == 13 {
				return unreadable
			}
			assert.ErrorContains(t, unreadable, "offsets 10 to 12")
			assert.ErrorContains(t, unreadable, reason)
			assert.True(t, bytes.Equal(bad.wire(), rec.Value))
			assert.Equal(t, Partition{"t", 3}, Partition{rec.Topic, rec.Partition})
			return nil
		}))
	}
	assert.Equal(t, []int64{11, 13}, seen)
}

func TestAMalformedBatchIsUnreadableAsAWhole(t *testing.T) {
	t.Parallel()
	good := full(10, 13)
	cutShort := func(b *built) { b.Records = b.Records[:len(b.Records)/2] }
	for reason, bad := range map[string]built{
		"declares 4 records and holds 3":  good.changed(func(b *built) { b.NumRecords = 4 }),
		"declares 0 records and holds 3":  good.changed(func(b *built) { b.NumRecords = 0 }),
		"declares -1 records and holds 3": good.changed(func(b *built) { b.NumRecords = -1 }),
		"record 2: it is malformed":       good.changed(cutShort),
		"record 3: its offset":            span(10, 13, 10, 12, 11),
		"record 2: its offset":            span(10, 13, 11, 13),
		"codec 6 is unknown":              good.changed(func(b *built) { b.Attributes = 6 }),
		"more than 65536 headers":         span(10, 13).with(kmsg.Record{Headers: make([]kmsg.Header, maxHeaders+1)}),
	} {
		t.Run(reason, func(t *testing.T) { requireParkedWhole(t, bad, reason) })
	}
	for codec := range codecs {
		t.Run(codec, func(t *testing.T) { requireParkedWhole(t, good.compressed(t, codec).changed(cutShort), "unreadable") })
	}
}

// zstdStream compresses without declaring a size, as the Java client does.
func zstdStream(t *testing.T, b built, options ...zstd.EOption) built {
	var out bytes.Buffer
	w, err := zstd.NewWriter(&out, append(options, zstd.WithEncoderLevel(zstd.SpeedFastest))...)
	require.NoError(t, err)
	_, err = w.Write(b.Records)
	require.NoError(t, errors.Join(err, w.Flush(), w.Close()))
	b.Records, b.Attributes = out.Bytes(), codecZstd
	return b
}

func TestTheDecompressionLimit(t *testing.T) {
	t.Parallel()
	sized := func(size int) built {
		b := span(10, 13).with(kmsg.Record{OffsetDelta: 1, Value: make([]byte, size-13)})
		require.Equal(t, size, len(b.Records))
		return b
	}
	largest, bomb := sized(maxBatchBytes), sized(maxBatchBytes+1)
	packers := map[string]func(built) built{
		"xerial":      func(b built) built { b.Records, b.Attributes = xerial.Encode(nil, b.Records), codecSnappy; return b },
		"zstd stream": func(b built) built { return zstdStream(t, b) },
	}
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		packers[codec] = func(b built) built { return b.compressed(t, codec) }
	}
	for name, pack := range packers {
		t.Run(name, func(t *testing.T) {
			requireParkedWhole(t, pack(bomb), "more than the limit of 64 MiB")
			assert.Equal(t, []int64{11}, offsetsOf(t, chunksOf(t, 10, pack(largest).wire())...))
		})
	}
}

func TestZstdAtItsHighestLevelIsReadable(t *testing.T) {
	t.Parallel()
	// Level 22 declares a window of 128 MiB, however little it compresses.
	b := zstdStream(t, full(0, 2))
	const windowAt = 5
	b.Records[windowAt] = (27 - 10) << 3
	var header zstd.Header
	require.NoError(t, header.Decode(b.Records))
	require.EqualValues(t, 128<<20, header.WindowSize)
	assert.Equal(t, []int64{0, 1}, offsetsOf(t, chunksOf(t, 0, b.wire())...))
}

// scripts/java-batches makes these files.
func TestReadsWhatTheJavaClientWrites(t *testing.T) {
	t.Parallel()
	want := []schema.Record{
		{Key: []byte("plain"), Value: []byte("Grüße"), Headers: []schema.Header{{Key: "ce_type", Value: []byte("t")}, {Key: "empty", Value: []byte{}}, {Key: "null"}}},
		{Key: []byte("tombstone")},
		{Key: []byte{}, Value: []byte{}},
		{Value: []byte(strings.Repeat("several blocks ", 5000))},
	}
	for i := range want {
		want[i].Topic, want[i].Partition, want[i].Offset, want[i].Time = "t", 3, int64(40+i), time.Unix(1_700_000_000-int64(i), 0).UTC()
	}
	for number, codec := range map[byte]string{codecGzip: "gzip", codecSnappy: "snappy", codecLZ4: "lz4", codecZstd: "zstd"} {
		wire, err := os.ReadFile("testdata/java-" + codec + ".batch")
		require.NoError(t, err)
		require.Equal(t, number, wire[crcEnd+1]&codecBits)
		assert.Equal(t, want, recordsOf(t, chunksOf(t, 40, wire)...), codec)
	}
}

func FuzzEach(f *testing.F) {
	for codec := range codecs {
		b := full(0, 3).compressed(f, codec)
		f.Add(b.Attributes, b.Records)
	}
	f.Fuzz(func(t *testing.T, attributes int16, records []byte) {
		b := full(0, 3)
		b.Attributes, b.Records = attributes&codecBits, records
		var readable []bool
		require.NoError(t, chunksOf(t, 0, b.wire())[0].Each(func(_ *schema.Record, unreadable error) error {
			readable = append(readable, unreadable == nil)
			return nil
		}))
		require.Contains(t, [][]bool{{false}, {true, true, true}}, readable)
	})
}

// events returns a chunk of CloudEvents of 375 bytes, and their number.
func events(t testing.TB, codec string, perBatch int, headers ...kmsg.Header) (*Chunk, int) {
	random := rand.New(rand.NewPCG(5, 6))
	var wire []byte
	for first := int64(0); len(wire) < chunkBytes; first += int64(perBatch) {
		b := span(first, first+int64(perBatch))
		for i := range int32(perBatch) {
			id := random.IntN(200_000)
			value := fmt.Appendf(nil, `{"specversion":"1.0","id":"E-%d","source":"urn:acme:customers","type":"com.acme.customer.shipping-profile-updated.v1",`+
				`"data":{"customerId":"C-%d","version":%d,"name":"Customer %[2]d","email":"c%[2]d@example.com","updatedAt":"2026-03-01T10:%02[4]d:00Z",`+
				`"shippingAddress":{"line1":"%d Mill Lane","city":"York","postalCode":"YO%d 7HH","country":"GB"}}}`,
				random.IntN(1e6), id, random.IntN(9), random.IntN(60), random.IntN(300), random.IntN(99))
			b = b.with(kmsg.Record{OffsetDelta: i, Key: fmt.Append(nil, "C-", id), Value: fmt.Appendf(nil, "%-375s", value), Headers: headers})
		}
		wire = append(wire, b.compressed(t, codec).wire()...)
	}
	ch := chunksOf(t, 0, wire)[0]
	return ch, int(ch.Next.Offset)
}

func ignore(_ *schema.Record, unreadable error) error { return unreadable }

func BenchmarkEach(b *testing.B) {
	for _, codec := range []string{"none", "lz4", "snappy", "zstd", "gzip"} {
		for _, perBatch := range []int{40, 1000} {
			b.Run(fmt.Sprintf("%s/batch=%d", codec, perBatch), func(b *testing.B) {
				ch, n := events(b, codec, perBatch)
				b.ReportAllocs()
				for b.Loop() {
					require.NoError(b, ch.Each(ignore))
				}
				b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds()/1e6, "Mrecords/s")
			})
		}
	}
}
