package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Describe returns the present state of every partition of topics, sorted by
// topic and index. It takes two round trips, and never creates a topic.
func (c *Client) Describe(ctx context.Context, topics []string) (logs []Log, err error) {
	err = c.retry(ctx, func() error {
		logs, err = c.describe(ctx, topics)
		return err
	})
	return logs, err
}

func (c *Client) describe(ctx context.Context, topics []string) ([]Log, error) {
	found, err := c.layout(ctx, topics)
	if err != nil || len(topics) == 0 {
		return nil, err
	}
	topics = slices.Sorted(maps.Keys(found))
	var logs []Log
	led := map[*broker][]route{}
	for _, topic := range topics {
		for _, r := range found[topic] {
			if _, err := found.find(r.Partition); err != nil {
				return nil, err
			}
			logs = append(logs, Log{Partition: r.Partition, TopicID: r.topicID})
			led[r.leader] = append(led[r.leader], r)
		}
	}

	// Each request fills in its own fields of logs.
	requests, ctx := errgroup.WithContext(ctx)
	list := func(routes []route, which int64, set func(*Log, int64)) {
		requests.Go(func() error {
			offsets, err := listOffsets(ctx, routes, which)
			for i := range logs {
				if offset, ok := offsets[logs[i].Partition]; ok {
					set(&logs[i], offset)
				}
			}
			return err
		})
	}
	for _, routes := range led {
		list(routes, logStart, func(l *Log, offset int64) { l.Start = offset })
		list(routes, logEnd, func(l *Log, offset int64) { l.End = offset })
	}
	var policies map[string]policy
	requests.Go(func() (err error) {
		policies, err = found[topics[0]][0].leader.policies(ctx, topics...)
		return err
	})
	if err := requests.Wait(); err != nil {
		return nil, err
	}
	for i := range logs {
		l, p := &logs[i], policies[logs[i].Topic]
		l.Compacted, l.Expires, l.DeleteRetention = p.compacted, p.expires, p.deleteRetention
		l.End = max(l.Start, l.End) // they were not read at one instant
	}
	return logs, nil
}

// The timestamps that stand for the two ends of a log in ListOffsets.
const (
	logStart = -2
	logEnd   = -1
)

const readCommitted = 1

// listOffsets returns one end of each log. The routes share a leader.
func listOffsets(ctx context.Context, routes []route, which int64) (map[Partition]int64, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = readCommitted
	for first, run := range byTopic(routes) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: first.Topic}
		for _, r := range run {
			topic.Partitions = append(topic.Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: r.Index, CurrentLeaderEpoch: r.epoch, Timestamp: which})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, routes[0].leader)
	if err != nil {
		return nil, fmt.Errorf("asking the advertised leader of %s for offsets: %w", routes[0].Partition, err)
	}
	offsets := make(map[Partition]int64, len(routes))
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			partition := Partition{t.Topic, p.Partition}
			if err := partitionError(partition, p.ErrorCode); err != nil {
				return nil, err
			}
			offsets[partition] = p.Offset
		}
	}
	for _, r := range routes {
		if offset, ok := offsets[r.Partition]; !ok || offset < 0 {
			return nil, fmt.Errorf("partition %s: its leader gave no offset", r.Partition)
		}
	}
	return offsets, nil
}

// policy is how a topic sheds old records.
type policy struct {
	compacted, expires bool
	deleteRetention    time.Duration
}

func (b *broker) policies(ctx context.Context, topics ...string) (map[string]policy, error) {
	const cleanupPolicy, deleteRetention = "cleanup.policy", "delete.retention.ms"
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{cleanupPolicy, deleteRetention},
		})
	}
	response, err := request.RequestWith(ctx, b)
	if err != nil {
		return nil, fmt.Errorf("asking the advertised leader of topic %s for its settings: %w", topics[0], err)
	}
	policies := map[string]policy{}
	for _, topic := range response.Resources {
		if err := topicError(topic.ResourceName, topic.ErrorCode); errors.Is(err, kafka.TopicAuthorizationFailed) {
			return nil, setupErrorf(err, "not authorised to see the settings of Kafka topic %q: grant DescribeConfigs on it", topic.ResourceName)
		} else if err != nil {
			return nil, err
		}
		p := policy{deleteRetention: 24 * time.Hour} // Kafka's default
		for _, setting := range topic.Configs {
			switch {
			case setting.Value == nil:
			case setting.Name == cleanupPolicy:
				p.compacted, p.expires = strings.Contains(*setting.Value, "compact"), strings.Contains(*setting.Value, "delete")
			case setting.Name == deleteRetention:
				ms, err := strconv.ParseInt(*setting.Value, 10, 64)
				if err != nil {
					return nil, fmt.Errorf("topic %s: %s: %w", topic.ResourceName, deleteRetention, err)
				}
				// "For ever" is usually written as more milliseconds than a Duration holds.
				p.deleteRetention = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
			}
		}
		policies[topic.ResourceName] = p
	}
	return policies, nil
}
