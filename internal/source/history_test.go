package source

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

// endOf reads the topic's last partition and returns where that leaves a reader.
func endOf(t *testing.T, c *Client, topic string) Position {
	ranges := wholeLogs(t, c, topic)
	chunks := readChunks(t, c, ranges[len(ranges)-1:], 1<<20)
	return chunks[len(chunks)-1].Next
}

// requireStopsAt wants the same verdict from Check and Read.
func requireStopsAt(t *testing.T, c *Client, at Position, cause Cause) HistoryError {
	t.Helper()
	loss := requireLoss(t, c.Check(testContext(t), at), cause)
	require.Equal(t, at, loss.Position)
	require.Equal(t, loss, requireLoss(t, receive(t, follow(t, c, []Range{{at, Forever}}).done), cause))
	return loss
}

func TestRetention(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	behind := endOf(t, c, topic)
	b.Produce(numbered(topic, 0, 2)...)
	level := endOf(t, c, topic)
	b.Trim(topic)
	require.NoError(t, c.Check(testContext(t), level))
	follow(t, c, []Range{{level, Forever}}).sees(b, numbered(topic, 0, 1)...)

	loss := requireStopsAt(t, c, behind, Expired)
	assert.EqualError(t, &loss, fmt.Sprintf("topic %s partition 0: retention removed events "+
		"that had not been read: the next offset to read is 3, and the log now runs from 5 to 6", topic))
}

// duringRead makes a change while a Read is blocked on its first chunk.
func duringRead(t *testing.T, b *testenv.Broker, c *Client, topic string, change func()) error {
	b.Produce(numbered(topic, 0, 1)...)
	return c.Read(testContext(t), endless(wholeLogs(t, c, topic)), 1<<20, func(ch *Chunk) error {
		require.Zero(t, ch.From.Offset, "nothing may be delivered after the change")
		change()
		return nil
	})
}

func TestRetentionOvertakesARead(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	requireLoss(t, duringRead(t, b, c, topic, func() {
		b.Produce(numbered(topic, 0, 2)...)
		b.Trim(topic)
	}), Expired)
}

func TestRecreation(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(2)
	b.Produce(numbered(topic, 1, 3)...)
	at := endOf(t, c, topic)
	b.Recreate(topic, 2)
	b.Produce(numbered(topic, 1, 5)...)
	assert.EqualValues(t, 5, requireStopsAt(t, c, at, Recreated).End)
	b.Recreate(topic, 1)
	requireStopsAt(t, c, at, Recreated)

	requireLoss(t, duringRead(t, b, c, topic, func() {
		b.Recreate(topic, 1)
		b.Produce(numbered(topic, 0, 5)...)
	}), Recreated)
}

func TestRecreationOnABrokerThatFetchesByName(t *testing.T) {
	t.Parallel()
	_, b, c := onFake(t, kfake.MaxVersions(kversion.V3_0_0()))
	topic := b.Topic(1)
	requireLoss(t, duringRead(t, b, c, topic, func() {
		b.Recreate(topic, 1)
		b.Produce(numbered(topic, 0, 5)...)
	}), Recreated)
}

func TestOldBrokers(t *testing.T) {
	t.Parallel()
	_, b, c := onFake(t, kfake.MaxVersions(kversion.V2_3_0()))
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	at := endOf(t, c, topic)
	assert.Equal(t, Position{Partition: Partition{topic, 0}, Offset: 3}, at)
	assert.NoError(t, c.Check(testContext(t), at))

	_, _, c = onFake(t, kfake.MaxVersions(kversion.V2_0_0()))
	_, err := c.Describe(testContext(t), []string{topic})
	requireSetupError(t, err, "Kafka 2.3 or later is needed")
}

func TestAPositionBeyondTheLogIsTruncation(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	at := endOf(t, c, topic)
	require.NoError(t, c.Check(testContext(t), at))
	at.Offset++
	assert.EqualValues(t, 3, requireStopsAt(t, c, at, Truncated).End)
	at.Epoch = unknownEpoch
	requireStopsAt(t, c, at, Truncated)
}

func TestAnEpochThatTheClusterNeverReachedIsTruncation(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	at := endOf(t, c, topic)
	at.Epoch += 5
	requireStopsAt(t, hurry(c), at, Truncated)
}

func elect(t *testing.T, fake *sandbox.Broker, topic string) {
	require.NoError(t, fake.MoveTopicPartition(topic, 0, 1-fake.LeaderFor(topic, 0)))
}

func TestALogThatDivergedAndGrewBackIsTruncation(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t, kfake.NumBrokers(2))
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	at := endOf(t, c, topic)
	elect(t, fake, topic)
	require.NoError(t, c.Check(testContext(t), at))
	elect(t, fake, topic)
	b.Produce(numbered(topic, 0, 5)...)
	require.NoError(t, c.Check(testContext(t), at))

	further := at
	further.Offset++ // read from a leader whose last record the next one never had
	requireStopsAt(t, c, further, Truncated)
	at.Epoch++ // read in an epoch that left nothing in this log
	requireStopsAt(t, c, at, Truncated)
}

func TestAnUncleanElectionStopsARead(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t, kfake.NumBrokers(2))
	topic := b.Topic(1)
	requireLoss(t, duringRead(t, b, c, topic, func() {
		// The same broker leads again, so only the epoch gives the election away.
		elect(t, fake, topic)
		elect(t, fake, topic)
		b.Produce(numbered(topic, 0, 5)...)
		fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			response := r.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
			response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []epochEnd{{EndOffset: 0}}}}
			return response, nil, true
		})
	}), Truncated)
}

func TestALaggingHighWatermarkIsNotTruncation(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t, kfake.NumBrokers(2))
	topic := b.Topic(1)
	b.Produce(numbered(topic, 0, 3)...)
	at := endOf(t, c, topic)
	elect(t, fake, topic)
	fake.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange, Count: 2},
		kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetNotAvailable, Count: 2},
	)
	fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		response := r.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{TopicID: at.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{{HighWatermark: 1, LastStableOffset: 1}}}}
		return response, nil, true
	})
	follow(t, c, []Range{{at, Forever}}).sees(b, numbered(topic, 0, 1)...)
}
