package source

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type abortedFrom = kmsg.FetchResponseTopicPartitionAbortedTransaction

// shape is a log that kfake would never build.
type shape struct {
	batches []built
	aborted []abortedFrom
	end     int64
	policy  string
	tamper  func(answer *kmsg.FetchResponseTopicPartition)
}

// serve answers fetches from the shape as Kafka does: from the batch that holds
// the offset, cut off at the byte limit, but never within the first batch.
func (s shape) serve(t *testing.T) (*Client, Position) {
	fake, b, c := onFake(t)
	topic := b.Topic(1, "cleanup.policy="+s.policy)
	b.Produce(numbered(topic, 0, int(s.end))...)
	fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		request := r.(*kmsg.FetchRequest)
		from := request.Topics[0].Partitions[0].FetchOffset
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset = s.end, s.end
		if i := slices.IndexFunc(s.batches, func(b built) bool { return b.FirstOffset+int64(b.LastOffsetDelta) >= from }); i >= 0 {
			wire := wireOf(s.batches[i:]...)
			answer.RecordBatches = wire[:min(len(wire), max(int(request.MaxBytes), len(s.batches[i].wire())))]
		}
		for _, a := range s.aborted {
			ends := slices.IndexFunc(s.batches, func(b built) bool {
				return b.Attributes&controlBit != 0 && b.ProducerID == a.ProducerID && b.FirstOffset > a.FirstOffset
			})
			if s.batches[ends].FirstOffset >= from {
				answer.AbortedTransactions = append(answer.AbortedTransactions, a)
			}
		}
		if s.tamper != nil {
			s.tamper(&answer)
		}
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return response, nil, true
	})
	return c, wholeLogs(t, c, topic)[0].Position
}

func TestAwkwardLogs(t *testing.T) {
	t.Parallel()
	const abort, commit = kmsg.ControlRecordKeyTypeAbort, kmsg.ControlRecordKeyTypeCommit
	for name, test := range map[string]struct {
		shape
		offsets []int64
		holes   bool
	}{
		"ends in a marker":          {shape{batches: []built{full(0, 2).by(7), marker(2, 7, commit)}, end: 3}, []int64{0, 1}, false},
		"ends in an empty batch":    {shape{batches: []built{full(0, 2), span(2, 5)}, end: 5}, []int64{0, 1}, true},
		"empty batches in a row":    {shape{batches: []built{span(0, 2), span(2, 3), span(3, 5), full(5, 6)}, end: 6}, []int64{5}, true},
		"last records compacted":    {shape{batches: []built{span(0, 6, 0, 2)}, end: 6}, []int64{0, 2}, true},
		"first records compacted":   {shape{batches: []built{span(0, 4, 3), full(4, 5)}, end: 5}, []int64{3, 4}, true},
		"gaps between batches":      {shape{batches: []built{full(2, 3), full(6, 8)}, end: 8}, []int64{2, 6, 7}, true},
		"nothing left at the tail":  {shape{batches: []built{full(0, 2)}, end: 5}, []int64{0, 1}, true},
		"nothing left at all":       {shape{end: 3}, nil, true},
		"a marker that was emptied": {shape{batches: []built{full(0, 1).by(7), span(1, 2).by(7).changed(func(b *built) { b.Attributes |= controlBit })}, end: 2}, []int64{0}, true},
		"ends in an abort": {shape{
			batches: []built{full(0, 1), full(1, 4).by(7), marker(4, 7, abort)}, end: 5,
			aborted: []abortedFrom{{ProducerID: 7, FirstOffset: 1}},
		}, []int64{0}, false},
		"one producer aborts, commits and aborts": {shape{
			batches: []built{
				full(0, 2).by(7), full(2, 3).by(8), marker(3, 7, abort), full(4, 5).by(7), marker(5, 7, commit),
				full(6, 7).by(7), marker(7, 8, commit), full(8, 9).by(7), marker(9, 7, abort),
			}, end: 10,
			aborted: []abortedFrom{{ProducerID: 7, FirstOffset: 6}, {ProducerID: 7, FirstOffset: 0}},
		}, []int64{2, 4}, false},
		"an abort whose records were compacted": {shape{
			batches: []built{marker(2, 7, abort), full(3, 4).by(7), marker(4, 7, commit)}, end: 5,
			aborted: []abortedFrom{{ProducerID: 7, FirstOffset: 0}},
		}, []int64{3}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.policy = "compact"
			c, at := test.serve(t)
			chunks := readChunks(t, c, []Range{{at, test.end}}, 1<<20)
			assert.Equal(t, test.holes, slices.ContainsFunc(chunks, func(ch *Chunk) bool { return ch.Holes }))

			for ; at.Offset < test.end; at.Offset++ {
				for until := at.Offset + 1; until <= test.end; until++ {
					var want []int64
					for _, offset := range test.offsets {
						if at.Offset <= offset && offset < until {
							want = append(want, offset)
						}
					}
					for _, fetchBytes := range []int{1, 90, 150, 1 << 20} {
						got := offsetsOf(t, readChunks(t, c, []Range{{at, until}}, fetchBytes)...)
						require.Equal(t, want, got, "from %d until %d in fetches of %d bytes", at.Offset, until, fetchBytes)
					}
				}
			}
		})
	}
}

func TestEmptyAnswersSkipNothingUnlessTheTopicIsCompacted(t *testing.T) {
	t.Parallel()
	var answers atomic.Int32
	c, at := shape{batches: []built{full(0, 3)}, end: 3, policy: "delete", tamper: func(a *kmsg.FetchResponseTopicPartition) {
		if answers.Add(1) < 4*missesBeforeEmpty {
			a.RecordBatches = nil
		}
	}}.serve(t)
	assert.Equal(t, []int64{0, 1, 2}, offsetsOf(t, readChunks(t, c, []Range{{at, 3}}, 1<<20)...))
}

func TestDamageInTransitIsFetchedAgain(t *testing.T) {
	t.Parallel()
	var answers atomic.Int32
	c, at := shape{batches: []built{full(0, 2), full(2, 4)}, end: 4, policy: "delete", tamper: func(a *kmsg.FetchResponseTopicPartition) {
		if answers.Add(1) <= 2 {
			a.RecordBatches[len(a.RecordBatches)-2] ^= 1
		}
	}}.serve(t)
	records := recordsOf(t, readChunks(t, c, []Range{{at, 4}}, 1<<20)...)
	require.Len(t, records, 4)
	assert.Equal(t, "v3", string(records[3].Value))
}

func TestLastingDamageIsReported(t *testing.T) {
	t.Parallel()
	c, at := shape{batches: []built{full(0, 2), full(2, 4)}, end: 4, policy: "delete", tamper: func(a *kmsg.FetchResponseTopicPartition) {
		a.RecordBatches[len(a.RecordBatches)-2] ^= 1
	}}.serve(t)
	f := follow(t, hurry(c), []Range{{at, 4}})
	assert.Equal(t, []int64{0, 1}, offsetsOf(t, receive(t, f.chunks)))
	assert.ErrorContains(t, receive(t, f.done), "partition 0, at offset 2: a record batch does not match its checksum")
}

func TestOldMessageFormatsAreRefused(t *testing.T) {
	t.Parallel()
	c, at := shape{end: 1, policy: "delete", tamper: func(a *kmsg.FetchResponseTopicPartition) {
		a.RecordBatches = (&kmsg.MessageV1{MessageSize: 23, Magic: 1, Value: []byte("v")}).AppendTo(nil)
	}}.serve(t)
	assert.ErrorContains(t, receive(t, follow(t, c, []Range{{at, 1}}).done),
		"at offset 0: only message format v2 (Kafka 0.11 and later) can be read, and this is v1")
}
