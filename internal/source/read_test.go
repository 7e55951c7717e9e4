package source

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

func TestDescribe(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	plain := b.Topic(2)
	both := b.Topic(1, "cleanup.policy=compact,delete", "delete.retention.ms=5000")
	compact := b.Topic(1, "cleanup.policy=compact", "delete.retention.ms=9223372036854775807")
	b.Produce(numbered(plain, 1, 3)...)
	b.Trim(plain)
	b.Produce(numbered(plain, 1, 2)...)
	b.Transaction().Produce(numbered(plain, 1, 4)...)

	logs, err := c.Describe(testContext(t), []string{plain, compact, both, plain})
	require.NoError(t, err)
	topics, err := b.Admin.ListTopics(testContext(t), plain, both, compact)
	require.NoError(t, err)
	const day = 24 * time.Hour
	want := []Log{
		{Partition: Partition{plain, 0}, Expires: true, DeleteRetention: day},
		{Partition: Partition{plain, 1}, Start: 3, End: 5, Expires: true, DeleteRetention: day},
		{Partition: Partition{both, 0}, Compacted: true, Expires: true, DeleteRetention: 5 * time.Second},
		{Partition: Partition{compact, 0}, Compacted: true, DeleteRetention: time.Duration(Forever).Truncate(time.Millisecond)},
	}
	for i := range want {
		want[i].TopicID = [16]byte(topics[want[i].Topic].ID)
	}
	slices.SortFunc(want, func(a, b Log) int { return a.compare(b.Partition) })
	assert.Equal(t, want, logs)
}

func TestFollowingStopsAtAnOpenTransaction(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	one, other := b.Topic(2), b.Topic(2)
	f := follow(t, c, endless(wholeLogs(t, c, one, other)))
	f.sees(b, numbered(one, 0, 2)...)

	open, held := b.Transaction(), numbered(one, 0, 3)
	open.Produce(held[:2]...)
	b.Produce(held[2])
	f.sees(b, numbered(other, 1, 1)...)
	open.Commit()
	f.expect(held...)

	f.cancel()
	assert.Equal(t, context.Canceled, receive(t, f.done))
}

func TestReadEnds(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	whole, refusal := wholeLogs(t, c, topic)[0], errors.New("no")
	refuse := func(*Chunk) error { return refusal }

	assert.NoError(t, c.Read(testContext(t), nil, 1, refuse))
	assert.NoError(t, c.Read(testContext(t), []Range{{whole.Position, 0}}, 1, refuse))
	assert.Equal(t, refusal, c.Read(testContext(t), []Range{whole}, 1, refuse))
	assert.ErrorContains(t, c.Read(testContext(t), []Range{whole, whole}, 1, refuse), "listed twice")
	assert.ErrorContains(t, hurry(c).Read(testContext(t), []Range{{whole.Position, 4}}, 1, func(*Chunk) error { return nil }),
		"nothing at offset 3, and gives 3 as the last stable offset")
}

func TestABacklogIsReadOnePartitionAtATime(t *testing.T) {
	t.Parallel()
	_, b, c := onFake(t)
	topic := b.Topic(3)
	for p, batches := range []int{turnFetches + 8, 5, 5} {
		for range batches {
			value := make([]byte, 1000)
			_, _ = rand.Read(value)
			b.Produce(&kgo.Record{Topic: topic, Partition: int32(p), Value: value})
		}
	}
	var turns []int32
	for _, ch := range readChunks(t, c, wholeLogs(t, c, topic), 1500) {
		assert.Less(t, ch.Size(), 1500)
		turns = append(turns, ch.From.Index)
	}
	assert.Equal(t, []int32{0, 1, 2, 0}, slices.Compact(turns))
}

func TestSmallBacklogsShareOneFetch(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t)
	topic := b.Topic(64)
	for p := range int32(64) {
		b.Produce(numbered(topic, p, 2)...)
	}
	fetches := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1})
	assert.Len(t, recordsOf(t, readChunks(t, c, wholeLogs(t, c, topic), 1<<20)...), 128)
	assert.EqualValues(t, 1, fetches.Hits())
}

func TestReadFollowsLeaders(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t, kfake.NumBrokers(3))
	topic := b.Topic(4)
	f := follow(t, c, endless(wholeLogs(t, c, topic)))
	everywhere := func() {
		for p := range int32(4) {
			f.sees(b, numbered(topic, p, 2)...)
		}
	}
	everywhere()
	for node := range int32(3) {
		for p := range int32(4) {
			require.NoError(t, fake.MoveTopicPartition(topic, p, (node+p/2)%3))
		}
		everywhere()
	}
	require.NoError(t, fake.RemoveNode(fake.LeaderFor(topic, 0)))
	everywhere()
}

// behindProxy starts a broker that advertises a proxy's address.
func behindProxy(t *testing.T) (proxy *sandbox.Proxy, inner string, b *testenv.Broker, c *Client) {
	_, b, c = onFake(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		require.NoError(t, err)
		inner = listener.Addr().String()
		proxy, err = sandbox.StartProxy(inner, 0)
		require.NoError(t, err)
		t.Cleanup(proxy.Close)
		public, err := net.ResolveTCPAddr(network, proxy.Addr())
		return advertised{listener, public}, err
	}))
	return proxy, inner, b, c
}

type advertised struct {
	net.Listener
	address net.Addr
}

func (a advertised) Addr() net.Addr { return a.address }

func TestReadOutlastsAShortOutageAndReportsALongOne(t *testing.T) {
	t.Parallel()
	proxy, _, b, c := behindProxy(t)
	topic := b.Topic(1)
	f := follow(t, c, endless(wholeLogs(t, c, topic)))
	f.sees(b, numbered(topic, 0, 2)...)
	proxy.Cut()
	time.AfterFunc(300*time.Millisecond, proxy.Restore)
	f.sees(b, numbered(topic, 0, 2)...)

	ranges := endless(wholeLogs(t, c, topic))
	proxy.Cut()
	defer proxy.Restore()
	f = follow(t, hurry(connect(t, Config{Brokers: b.Addrs})), ranges)
	requireSetupError(t, receive(t, f.done), "no Kafka broker answers")
}

func TestReadGivesUpOnARequestThatIsNeverAnswered(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t)
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 2)...)
	fake.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, nil, true })
	hurrySilence(c)
	assert.Equal(t, []int64{0, 1}, offsetsOf(t, readChunks(t, c, wholeLogs(t, c, topic), 1<<20)...))
}

func TestOneBrokenPartitionDoesNotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t)
	topic := b.Topic(2)
	ranges := endless(wholeLogs(t, c, topic))
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch, kmsg.OffsetForLeaderEpoch}, Partitions: []int32{0}, Count: -1})
	records := numbered(topic, 1, 2)
	b.Produce(records...)
	f := follow(t, hurry(c), ranges)
	f.expect(records...)
	assert.ErrorContains(t, receive(t, f.done), fmt.Sprintf("partition %s/0", topic))
}

func TestCloseEndsCallsAndLeavesNothingRunning(t *testing.T) {
	fake, err := sandbox.StartBroker(map[string]int32{"t": 2})
	require.NoError(t, err)
	before := goleak.IgnoreCurrent()
	c := New(Config{Brokers: fake.Addrs(), SessionTimeout: time.Second})
	polling := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1})
	f := follow(t, c, endless(wholeLogs(t, c, "t")))
	m := join(t, c, "g", "t")
	receive(t, m.generations)
	require.NoError(t, polling.Wait(testContext(t), 1))

	c.Close()
	assert.ErrorIs(t, receive(t, f.done), errClosed)
	assert.ErrorIs(t, receive(t, m.done), errClosed)
	_, err = c.Describe(testContext(t), []string{"t"})
	assert.ErrorIs(t, err, errClosed)
	fake.Close()
	goleak.VerifyNone(t, before)
}
