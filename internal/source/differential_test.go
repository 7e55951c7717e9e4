package source

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/schema"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// franzRecords publishes a last record to each partition, and returns what
// franz-go's read-committed consumer sees up to there.
func franzRecords(t *testing.T, b *testenv.Broker, topic string, partitions int32) (records []schema.Record) {
	for p := range partitions {
		b.Produce(&kgo.Record{Topic: topic, Partition: p, Key: []byte("last")})
	}
	consumer := b.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	for ctx := testContext(t); partitions > 0; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, r := range fetches.Records() {
			rec := schema.Record{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Time: r.Timestamp.UTC(), Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				rec.Headers = append(rec.Headers, schema.Header(h))
			}
			if records = append(records, rec); string(r.Key) == "last" {
				partitions--
			}
		}
	}
	return inLogOrder(records)
}

func inLogOrder(records []schema.Record) []schema.Record {
	slices.SortStableFunc(records, func(a, b schema.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

// requireSame reads the whole topic and random parts of it, with fetches large and small.
func requireSame(t *testing.T, c *Client, topic string, want []schema.Record) {
	random := rand.New(rand.NewPCG(3, 4))
	for i, fetchBytes := range slices.Repeat([]int{1 << 20, 1, 3000}, 5) {
		ranges := wholeLogs(t, c, topic)
		if i >= 3 {
			for i := range ranges {
				r := &ranges[i]
				r.Offset += random.Int64N(r.Until - r.Offset)
				r.Until -= random.Int64N(r.Until - r.Offset)
			}
		}
		var within []schema.Record
		for _, rec := range want {
			if r := ranges[rec.Partition]; r.Offset <= rec.Offset && rec.Offset < r.Until {
				within = append(within, rec)
			}
		}
		chunks := readChunks(t, c, ranges, fetchBytes)
		require.Equal(t, within, inLogOrder(recordsOf(t, chunks...)), "%v in fetches of %d bytes", ranges, fetchBytes)
		if len(chunks) > 0 {
			require.NoError(t, c.Check(testContext(t), chunks[len(chunks)-1].Next))
		}
	}
}

func TestAgreesWithFranzOnInterleavedTransactions(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic, ctx, random := b.Topic(3), testContext(t), rand.New(rand.NewPCG(1, 2))
	bytesOrNot := func() []byte {
		return [][]byte{nil, {}, {0xff, 0}, []byte(strings.Repeat("text ", random.IntN(100)))}[random.IntN(4)]
	}
	some := func() (records []*kgo.Record) {
		for range 1 + random.IntN(12) {
			r := &kgo.Record{Topic: topic, Partition: random.Int32N(3), Key: bytesOrNot(), Value: bytesOrNot()}
			r.Timestamp = time.Now().Add(-time.Duration(random.IntN(1000)) * time.Second)
			for range random.IntN(3) {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: strings.Repeat("h", random.IntN(3)), Value: bytesOrNot()})
			}
			records = append(records, r)
		}
		return records
	}

	var producers []*kgo.Client
	for _, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		producer := b.Client(kgo.TransactionalID(topic+name), kgo.ProducerBatchCompression(codecs[name]), kgo.ProducerLinger(time.Millisecond))
		require.NoError(t, producer.BeginTransaction())
		producers = append(producers, producer)
	}
	committed := 3
	pending := map[*kgo.Client]int{}
	end := func(producer *kgo.Client, commit bool) {
		require.NoError(t, producer.EndTransaction(ctx, kgo.TransactionEndTry(commit)))
		require.NoError(t, producer.BeginTransaction())
		if commit {
			committed += pending[producer]
		}
		pending[producer] = 0
	}
	for range 120 {
		switch producer, records := producers[random.IntN(len(producers))], some(); random.IntN(8) {
		case 0:
			b.Produce(records...)
			committed += len(records)
		case 1, 2:
			end(producer, random.IntN(2) == 0)
		default:
			require.NoError(t, producer.ProduceSync(ctx, records...).FirstErr())
			pending[producer] += len(records)
		}
	}
	for i, producer := range producers {
		end(producer, i%2 == 0)
	}

	want := franzRecords(t, b, topic, 3)
	require.Len(t, want, committed)
	requireSame(t, c, topic, want)
	for _, ch := range readChunks(t, c, wholeLogs(t, c, topic), 1) {
		assert.False(t, ch.Holes, "markers and aborted records are not holes")
	}
}

func TestAgreesWithFranzOnACompactedLog(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1, "cleanup.policy=compact")
	keyed := func(value string, keys ...string) (records []*kgo.Record) {
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)})
		}
		return records
	}
	b.Produce(keyed("first", "kept", "a", "b", "c")...)
	superseded, aborted, partly := b.Transaction(), b.Transaction(), b.Transaction()
	superseded.Produce(keyed("superseded", "a", "b")...)
	aborted.Produce(keyed("aborted", "kept", "x")...)
	partly.Produce(keyed("partly", "a", "c", "b")...)
	superseded.Commit()
	partly.Commit()
	aborted.Abort()
	b.Produce(keyed("newest", "a", "b")...)
	b.Produce(&kgo.Record{Topic: topic, Key: []byte("filler")}) // the newest batch is never compacted
	before := readChunks(t, c, wholeLogs(t, c, topic), 1)
	b.Compact(topic)

	want := franzRecords(t, b, topic, 1)
	var survivors []string
	for _, rec := range want {
		if rec.Value != nil {
			survivors = append(survivors, fmt.Sprintf("%s=%s", rec.Key, rec.Value))
		}
	}
	require.Equal(t, []string{"kept=first", "c=partly", "a=newest", "b=newest"}, survivors)
	requireSame(t, c, topic, want)

	whole := wholeLogs(t, c, topic)[0]
	assert.True(t, slices.ContainsFunc(readChunks(t, c, []Range{whole}, 1<<20), func(ch *Chunk) bool { return ch.Holes }))
	for until := whole.Offset; until <= whole.Until; until++ {
		readChunks(t, c, []Range{{whole.Position, until}}, 1<<20)
	}
	for _, ch := range before {
		assert.NoError(t, c.Check(testContext(t), ch.Next), "compaction is not truncation")
		readChunks(t, c, []Range{{ch.Next, whole.Until}}, 1)
	}
}

func TestTimeIsTheBrokersOnAnAppendTimeTopic(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1, "message.timestamp.type=LogAppendTime")
	records := numbered(topic, 0, 5)
	for i, r := range records {
		r.Timestamp = time.Now().Add(-time.Duration(i) * time.Hour)
	}
	b.Produce(records...)
	requireSame(t, c, topic, franzRecords(t, b, topic, 1))
}
