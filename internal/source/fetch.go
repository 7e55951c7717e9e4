package source

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	longPoll  = 5 * time.Second        // a broker answers it as soon as a record arrives
	shortPoll = 100 * time.Millisecond // for records that ought to be there already
	slowPoll  = time.Second            // for those that may be coming from tiered storage

	maxFetchBytes     = 1 << 30
	firstFetchByID    = 13 // the first version of Fetch that names topics by id
	missesBeforeEmpty = 3
)

// tail is what fetches have shown of the log beyond a cursor.
type tail struct {
	known bool
	end   int64 // the last stable offset
	// misses counts the fetches in a row that brought nothing although they had
	// room, and the same end lay ahead.
	misses int
}

// fetched is one partition's share of an answer.
type fetched struct {
	chunks []*Chunk
	err    error // what was met after the chunks
	tail   tail
	stuck  bool // the range should have advanced and did not
}

// fetch is one request to one leader. The first partition may fill the whole
// answer; the others get what room it leaves.
type fetch struct {
	routes   []route
	cursors  map[Partition]cursor // copies
	maxBytes int32
	wait     time.Duration
}

func newFetch(cursors []*cursor, maxBytes int) *fetch {
	f := &fetch{
		cursors:  make(map[Partition]cursor, len(cursors)),
		maxBytes: int32(max(1, min(maxBytes, maxFetchBytes))),
		wait:     longPoll,
	}
	misses := 0
	for _, cur := range cursors {
		misses = max(misses, cur.tail.misses)
		f.routes = append(f.routes, cur.route)
		f.cursors[cur.Partition] = *cur
		if cur.Until != Forever || cur.Offset < cur.tail.end {
			f.wait = shortPoll
		}
	}
	if misses >= missesBeforeEmpty {
		f.wait = slowPoll
	}
	return f
}

func (f *fetch) request() *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID = -1    // a consumer
	request.SessionEpoch = -1 // no session, so that the order of partitions is ours to choose
	request.IsolationLevel = readCommitted
	request.MinBytes, request.MaxBytes = 1, f.maxBytes
	if len(f.routes) == 1 {
		request.MaxBytes = maxFetchBytes // the partition's limit is enough
	}
	if request.MaxWaitMillis = int32(f.wait.Milliseconds()); f.wait == longPoll {
		request.MaxWaitMillis = int32(UntilBeat(longPoll).Milliseconds())
	}
	for first, run := range byTopic(f.routes) {
		topic := kmsg.FetchRequestTopic{Topic: first.Topic, TopicID: first.topicID}
		for _, r := range run {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.CurrentLeaderEpoch = r.Index, r.epoch
			p.FetchOffset, p.PartitionMaxBytes = f.cursors[r.Partition].Offset, f.maxBytes
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// answerBuffers are reused because chunks copy what they keep.
var answerBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (f *fetch) run(ctx context.Context) (map[Partition]fetched, error) {
	leader := f.routes[0].leader
	var buffer *[]byte
	answer, err := leader.requestInto(ctx, f.request(), func() *[]byte {
		buffer = answerBuffers.Get().(*[]byte)
		return buffer
	})
	if err != nil {
		return nil, err
	}
	defer answerBuffers.Put(buffer)
	response := answer.(*kmsg.FetchResponse)
	if err := partitionError(f.routes[0].Partition, response.ErrorCode); err != nil {
		return nil, err
	}
	empty := !slices.ContainsFunc(response.Topics, func(t kmsg.FetchResponseTopic) bool {
		return slices.ContainsFunc(t.Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return len(p.RecordBatches) > 0 })
	})
	if response.Version < firstFetchByID && !empty {
		if err := f.confirmTopics(ctx); err != nil {
			return nil, err
		}
	}

	results := make(map[Partition]fetched, len(f.routes))
	for cur, answer := range f.answers(response) {
		if len(f.routes) > 1 && mayHideAborts(response, answer) {
			alone, err := newFetch([]*cursor{&cur}, len(answer.RecordBatches)).run(ctx)
			if err != nil {
				return nil, err
			}
			maps.Copy(results, alone)
			continue
		}
		// A broker owes a batch, whatever its size, only to the first partition that has one.
		hadRoom := empty || cur.Partition == f.routes[0].Partition
		results[cur.Partition] = interpret(ctx, cur, answer, hadRoom)
	}
	if empty {
		// A broker that enforces a quota answers at once, and then ignores us for this long.
		sleep(ctx, time.Duration(response.ThrottleMillis)*time.Millisecond)
	}
	return results, nil
}

// mayHideAborts reports whether a partition has to be fetched again on its own.
// Kafka always sends the list of aborts, if only an empty one. kfake drops it
// from the partition at which a response reaches MaxBytes, which the response
// to a lone partition never does.
func mayHideAborts(response *kmsg.FetchResponse, answer *kmsg.FetchResponseTopicPartition) bool {
	endsWithAnswer := func(t kmsg.FetchResponseTopic) bool {
		return len(t.Partitions) > 0 && answer == &t.Partitions[len(t.Partitions)-1]
	}
	return answer.AbortedTransactions == nil && slices.ContainsFunc(response.Topics, endsWithAnswer) && transactional(answer.RecordBatches)
}

// answers pairs the partitions of a response with their cursors.
func (f *fetch) answers(response *kmsg.FetchResponse) iter.Seq2[cursor, *kmsg.FetchResponseTopicPartition] {
	return func(yield func(cursor, *kmsg.FetchResponseTopicPartition) bool) {
		names := map[uuid.UUID]string{}
		for first := range byTopic(f.routes) {
			names[first.topicID] = first.Topic
		}
		for _, t := range response.Topics {
			if response.Version >= firstFetchByID {
				t.Topic = names[t.TopicID]
			}
			for i, p := range t.Partitions {
				if cur, ok := f.cursors[Partition{t.Topic, p.Partition}]; ok && !yield(cur, &t.Partitions[i]) {
					return
				}
			}
		}
	}
}

// confirmTopics checks that records fetched by name came from the topics meant.
func (f *fetch) confirmTopics(ctx context.Context) error {
	var topics []string
	for first := range byTopic(f.routes) {
		topics = append(topics, first.Topic)
	}
	found, err := f.routes[0].leader.client.layout(ctx, topics)
	if err != nil {
		return err
	}
	for first := range byTopic(f.routes) {
		if found[first.Topic][0].topicID != first.topicID {
			return fmt.Errorf("topic %s has a new id", first.Topic)
		}
	}
	return nil
}

// interpret reads one partition's answer. Every error code, an offset out of
// range included, sends the cursor to be located and verified again, which
// tells lost history from a leader that is not ready.
func interpret(ctx context.Context, cur cursor, answer *kmsg.FetchResponseTopicPartition, hadRoom bool) fetched {
	if err := partitionError(cur.Partition, answer.ErrorCode); err != nil {
		return fetched{err: err}
	}
	result := fetched{tail: tail{known: true, end: answer.LastStableOffset}}
	result.chunks, result.err = scan(cur.Range, answer)
	if len(result.chunks) > 0 || result.err != nil {
		return result
	}
	if cur.Offset >= result.tail.end {
		result.stuck = cur.Until != Forever
		return result
	}
	if result.tail.end == cur.tail.end {
		result.tail.misses = cur.tail.misses
	}
	if !hadRoom {
		return result
	}
	result.stuck = true
	if result.tail.misses++; result.tail.misses < missesBeforeEmpty || len(answer.RecordBatches) > 0 {
		return result
	}

	// Compaction can leave nothing at all between here and the end. But a broker
	// that is waiting for tiered storage answers in the same way, so the offsets
	// are passed over only on a compacted topic, which cannot be tiered.
	policies, err := cur.route.leader.policies(ctx, cur.Topic)
	if err != nil || !policies[cur.Topic].compacted {
		result.err = err
		return result
	}
	hole := &Chunk{From: cur.Position, End: result.tail.end, Holes: true}
	hole.Next = hole.PositionAt(min(cur.Until, result.tail.end))
	return fetched{chunks: []*Chunk{hole}, tail: tail{known: true, end: result.tail.end}}
}
