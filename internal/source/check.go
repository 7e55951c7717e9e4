package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Check returns a *HistoryError if reading cannot go on from at: retention has
// passed it, the topic is a new one, or the log has lost what came before it.
func (c *Client) Check(ctx context.Context, at Position) error {
	return verdict(c.retry(ctx, func() error {
		found, err := c.layout(ctx, []string{at.Topic})
		if err != nil {
			return err
		}
		r, err := found.follow(at)
		if err != nil {
			return err
		}
		return verify(ctx, []route{r}, map[Partition]Position{at.Partition: at})
	}))
}

// follow is find for a position, whose topic may have been replaced by one
// with fewer partitions.
func (l layout) follow(at Position) (route, error) {
	if routes := l[at.Topic]; int(at.Index) >= len(routes) && routes[0].replaces(at) {
		return route{}, &HistoryError{Position: at, Cause: Recreated}
	}
	return l.find(at.Partition)
}

func (r route) replaces(at Position) bool {
	return at.TopicID != uuid.Nil && r.topicID != uuid.Nil && at.TopicID != r.topicID
}

// suspicion is a loss of history that a broker with stale metadata would also
// report. It is believed only if it lasts.
type suspicion struct{ loss *HistoryError }

func (s suspicion) Error() string { return s.loss.Error() }

// verdict turns the error that ended a run of failures into the one to report.
func verdict(err error) error {
	if s, ok := errors.AsType[suspicion](err); ok {
		return s.loss
	}
	return err
}

// verify checks that each log still leads up to its position. The routes share
// a leader.
//
// It goes by where the position's epoch ends in the leader's log, not by the
// high watermark: a new leader's watermark can lag behind what was read from
// the old one although nothing is lost.
func verify(ctx context.Context, routes []route, positions map[Partition]Position) error {
	routes = slices.SortedFunc(slices.Values(routes), func(a, b route) int { return a.compare(b.Partition) })
	ends, err := epochEnds(ctx, routes, func(r route) int32 {
		if at := positions[r.Partition]; at.Epoch >= 0 && at.Offset > 0 {
			return at.Epoch
		}
		return r.epoch
	})
	if err != nil {
		return err
	}
	starts, err := listOffsets(ctx, routes, logStart)
	if err != nil {
		return err
	}
	for _, r := range routes {
		at, start := positions[r.Partition], starts[r.Partition]
		cause, err := judge(ctx, r, at, start, ends[r.Partition])
		if err != nil {
			return err
		}
		if cause == 0 {
			continue
		}
		end, err := listOffsets(ctx, []route{r}, logEnd)
		if err != nil {
			return err
		}
		loss := &HistoryError{Position: at, Cause: cause, Start: start, End: end[r.Partition]}
		if cause == Truncated && at.Epoch > r.epoch {
			return suspicion{loss}
		}
		return loss
	}
	return nil
}

// judge returns how the history before at was lost, or 0 if it was not.
func judge(ctx context.Context, r route, at Position, start int64, end epochEnd) (Cause, error) {
	switch {
	case r.replaces(at):
		return Recreated, nil
	case at.Offset < start:
		return Expired, nil
	case at.Offset == 0:
		return 0, nil
	case r.epoch >= 0 && at.Epoch > r.epoch:
		return Truncated, nil
	case end.EndOffset < 0:
		// The leader has no record of that epoch, which leaves the end of its log to go by.
		ends, err := epochEnds(ctx, []route{r}, func(r route) int32 { return r.epoch })
		if offset := ends[r.Partition].EndOffset; err != nil || offset < 0 || at.Offset <= offset {
			return 0, err
		}
		return Truncated, nil
	case at.Offset > max(start, end.EndOffset):
		return Truncated, nil
	case end.LeaderEpoch < at.Epoch:
		// The log is long enough but skips the epoch that was read. Compaction
		// can take a whole epoch away; nothing else does so harmlessly.
		policies, err := r.leader.policies(ctx, r.Topic)
		if err != nil || policies[r.Topic].compacted {
			return 0, err
		}
		return Truncated, nil
	}
	return 0, nil
}

// epochEnd is the latest epoch of a log that is not after the one asked for,
// and the offset at which it ends.
type epochEnd = kmsg.OffsetForLeaderEpochResponseTopicPartition

func epochEnds(ctx context.Context, routes []route, epoch func(route) int32) (map[Partition]epochEnd, error) {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1 // a consumer
	for first, run := range byTopic(routes) {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: first.Topic}
		for _, r := range run {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: r.Index, CurrentLeaderEpoch: r.epoch, LeaderEpoch: epoch(r)})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, routes[0].leader)
	if err != nil {
		return nil, err
	}
	ends := make(map[Partition]epochEnd, len(routes))
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			partition := Partition{t.Topic, p.Partition}
			if err := partitionError(partition, p.ErrorCode); err != nil {
				return nil, err
			}
			ends[partition] = p
		}
	}
	for _, r := range routes {
		if _, ok := ends[r.Partition]; !ok {
			return nil, fmt.Errorf("partition %s: its leader did not say where an epoch ends", r.Partition)
		}
	}
	return ends, nil
}
