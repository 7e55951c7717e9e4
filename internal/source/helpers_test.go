package source

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/schema"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// eventually bounds every wait. It is far longer than any should take.
const eventually = time.Minute

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), eventually)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(eventually):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func connect(t testing.TB, config Config) *Client {
	c := New(config)
	t.Cleanup(c.Close)
	return c
}

// hurry shortens the waits that a test has to sit through.
func hurry(c *Client) *Client {
	c.timing.patience, c.timing.watch = 500*time.Millisecond, 100*time.Millisecond
	return c
}

// hurrySilence is apart from hurry, because a busy machine is silent too.
func hurrySilence(c *Client) *Client {
	c.timing.connect, c.timing.answer = 800*time.Millisecond, time.Second
	return c
}

// onKafka uses the broker that the environment chooses.
func onKafka(t testing.TB) (*testenv.Broker, *Client) {
	b := testenv.Kafka(t)
	return b, connect(t, Config{Brokers: b.Addrs, SessionTimeout: 3 * time.Second})
}

// onFake starts a cluster of the test's own, for faults that a real one cannot be told to have.
func onFake(t testing.TB, options ...kfake.Opt) (*sandbox.Broker, *testenv.Broker, *Client) {
	fake, err := sandbox.StartBroker(nil, options...)
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	return fake, testenv.Connect(t, fake.Addrs()), connect(t, Config{Brokers: fake.Addrs(), SessionTimeout: time.Second})
}

func numbered(topic string, partition int32, n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Append(nil, "k", i), Value: fmt.Append(nil, "v", i)}
	}
	return records
}

// wholeLogs returns a range for all that each partition holds now.
func wholeLogs(t testing.TB, c *Client, topics ...string) []Range {
	t.Helper()
	logs, err := c.Describe(testContext(t), topics)
	require.NoError(t, err)
	var ranges []Range
	for _, l := range logs {
		ranges = append(ranges, Range{Position{l.Partition, l.TopicID, l.Start, unknownEpoch}, l.End})
	}
	return ranges
}

func endless(ranges []Range) []Range {
	for i := range ranges {
		ranges[i].Until = Forever
	}
	return ranges
}

// readChunks reads ranges to their ends, and checks that the chunks tile them exactly.
func readChunks(t testing.TB, c *Client, ranges []Range, fetchBytes int) []*Chunk {
	t.Helper()
	at := map[Partition]Position{}
	for _, r := range ranges {
		at[r.Partition] = r.Position
	}
	var chunks []*Chunk
	require.NoError(t, c.Read(testContext(t), ranges, fetchBytes, func(ch *Chunk) error {
		require.Equal(t, at[ch.From.Partition], ch.From)
		require.Greater(t, ch.Next.Offset, ch.From.Offset)
		require.Equal(t, ch.From, ch.PositionAt(ch.From.Offset))
		require.Equal(t, ch.Next, ch.PositionAt(ch.Next.Offset))
		at[ch.From.Partition], chunks = ch.Next, append(chunks, ch)
		return nil
	}))
	for _, r := range ranges {
		require.Equal(t, r.Until, at[r.Partition].Offset, "where %s ended", r.Partition)
	}
	return chunks
}

// recordsOf returns copies of the records in chunks.
func recordsOf(t testing.TB, chunks ...*Chunk) (records []schema.Record) {
	t.Helper()
	for _, ch := range chunks {
		require.NoError(t, ch.Each(func(rec *schema.Record, unreadable error) error {
			own := *rec
			own.Key, own.Value, own.Headers = bytes.Clone(rec.Key), bytes.Clone(rec.Value), slices.Clone(rec.Headers)
			for i, h := range own.Headers {
				own.Headers[i].Value = bytes.Clone(h.Value)
			}
			records = append(records, own)
			return unreadable
		}))
	}
	return records
}

func offsetsOf(t testing.TB, chunks ...*Chunk) (offsets []int64) {
	t.Helper()
	for _, rec := range recordsOf(t, chunks...) {
		offsets = append(offsets, rec.Offset)
	}
	return offsets
}

// follower is a Read in the background, which blocks until each chunk is taken.
type follower struct {
	t      testing.TB
	chunks chan *Chunk
	done   chan error
	cancel context.CancelFunc
}

func follow(t testing.TB, c *Client, ranges []Range) *follower {
	ctx, cancel := context.WithCancel(testContext(t))
	f := &follower{t, make(chan *Chunk), make(chan error, 1), cancel}
	go func() {
		f.done <- c.Read(ctx, ranges, 1<<20, func(ch *Chunk) error {
			select {
			case f.chunks <- ch:
			case <-ctx.Done():
			}
			return nil
		})
	}()
	return f
}

// expect waits for exactly these records, which have been produced.
func (f *follower) expect(produced ...*kgo.Record) {
	f.t.Helper()
	var want, got []string
	for _, r := range produced {
		want = append(want, fmt.Sprint(r.Partition, "@", r.Offset, "=", string(r.Value)))
	}
	for len(got) < len(want) {
		select {
		case ch := <-f.chunks:
			for _, r := range recordsOf(f.t, ch) {
				got = append(got, fmt.Sprint(r.Partition, "@", r.Offset, "=", string(r.Value)))
			}
		case err := <-f.done:
			require.FailNow(f.t, "Read returned", "%v", err)
		}
	}
	require.ElementsMatch(f.t, want, got)
}

// sees produces records and expects them.
func (f *follower) sees(b *testenv.Broker, records ...*kgo.Record) {
	f.t.Helper()
	b.Produce(records...)
	f.expect(records...)
}

func requireLoss(t testing.TB, err error, cause Cause) HistoryError {
	t.Helper()
	var loss *HistoryError
	require.ErrorAs(t, err, &loss)
	require.Equal(t, cause, loss.Cause, "%v", loss)
	return *loss
}

func requireSetupError(t testing.TB, err error, contains string) {
	t.Helper()
	var setup *SetupError
	require.ErrorAs(t, err, &setup)
	require.ErrorContains(t, err, contains)
	require.NotContains(t, err.Error(), "\n")
	t.Log(err)
}
