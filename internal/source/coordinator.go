package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Membership is a member's share of one generation of a group.
type Membership struct {
	Partitions []Partition // sorted; there may be none

	coordinator *broker
	group       string
	memberID    string
	generation  int32
}

func newMembership(coordinator *broker, g *kafka.Generation) *Membership {
	m := &Membership{coordinator: coordinator, group: g.GroupID, memberID: g.MemberID, generation: g.ID}
	for topic, assigned := range g.Assignments {
		for _, p := range assigned {
			m.Partitions = append(m.Partitions, Partition{topic, int32(p.ID)})
		}
	}
	slices.SortFunc(m.Partitions, Partition.compare)
	return m
}

// Commit publishes positions as the group's offsets, for lag tools. It works
// until work returns, also once work's context has ended.
func (m *Membership) Commit(ctx context.Context, positions []Position) error {
	if len(positions) == 0 {
		return nil
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = m.group, m.memberID, m.generation
	for _, at := range positions {
		i := slices.IndexFunc(request.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.Topic == at.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: at.Topic})
		}
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch = at.Index, at.Offset, at.Epoch
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, p)
	}
	response, err := request.RequestWith(ctx, m.coordinator)
	if err != nil {
		return groupError(m.group, err)
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := partitionError(Partition{t.Topic, p.Partition}, p.ErrorCode); err != nil {
				return groupError(m.group, err)
			}
		}
	}
	return nil
}

// Commit publishes positions as the offsets of group, for lag tools. It does
// nothing while the group has members: Kafka then takes offsets only from them.
func (c *Client) Commit(ctx context.Context, group string, positions []Position) error {
	if len(positions) == 0 {
		return nil
	}
	return c.retry(ctx, func() error {
		coordinator, err := c.coordinator(ctx, group)
		if err != nil {
			return groupError(group, err)
		}
		outsider := Membership{coordinator: coordinator, group: group, generation: -1}
		err = outsider.Commit(ctx, positions)
		if errors.Is(err, kafka.UnknownMemberId) || errors.Is(err, kafka.RebalanceInProgress) {
			return nil
		}
		return err
	})
}

func (c *Client) coordinator(ctx context.Context, group string) (*broker, error) {
	response, err := askAny(ctx, c, func(ctx context.Context, b *broker) (*kmsg.FindCoordinatorResponse, error) {
		return (&kmsg.FindCoordinatorRequest{CoordinatorKey: group}).RequestWith(ctx, b)
	})
	if err != nil {
		return nil, err
	}
	if response.ErrorCode != 0 {
		return nil, kafka.Error(response.ErrorCode)
	}
	return c.broker(joinAddress(response.Host, response.Port)), nil
}

// leave takes the members with the given client id out of group. It asks for
// their member ids, since a member learns its own only when its join completes.
func (b *broker) leave(ctx context.Context, group, name string) error {
	described, err := (&kmsg.DescribeGroupsRequest{Groups: []string{group}}).RequestWith(ctx, b)
	if err != nil {
		return err
	}
	for _, g := range described.Groups {
		for _, m := range g.Members {
			if m.ClientID == name {
				if _, err := (&kmsg.LeaveGroupRequest{Group: group, MemberID: m.MemberID}).RequestWith(ctx, b); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func groupError(group string, err error) error {
	switch _, explained := errors.AsType[*SetupError](err); {
	case explained:
		return err
	case errors.Is(err, kafka.GroupAuthorizationFailed):
		return setupErrorf(err, "not authorised to use Kafka consumer group %q", group)
	case errors.Is(err, kafka.InvalidSessionTimeout):
		return setupErrorf(err, "the session timeout is outside Kafka's group.min.session.timeout.ms and group.max.session.timeout.ms")
	case errors.Is(err, kafka.InvalidGroupId), errors.Is(err, kafka.InconsistentGroupProtocol):
		return setupErrorf(err, "Kafka refuses consumer group %q: %v", group, err)
	}
	return fmt.Errorf("consumer group %s: %w", group, err)
}
