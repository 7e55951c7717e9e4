package source

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

// joined is a Join in the background.
type joined struct {
	generations chan *Membership
	done        chan error
	leave       context.CancelFunc
}

func join(t *testing.T, c *Client, group string, topics ...string) *joined {
	ctx, cancel := context.WithCancel(testContext(t))
	j := &joined{make(chan *Membership, 100), make(chan error, 1), cancel}
	var working atomic.Bool
	go func() {
		j.done <- c.Join(ctx, group, topics, func(ctx context.Context, m *Membership) error {
			assert.False(t, working.Swap(true), "generations overlap")
			defer working.Store(false)
			j.generations <- m
			<-ctx.Done()
			return ctx.Err()
		})
	}()
	return j
}

// given waits for a generation in which the member has n partitions.
func (j *joined) given(t *testing.T, n int) *Membership {
	t.Helper()
	for {
		select {
		case m := <-j.generations:
			if len(m.Partitions) == n {
				return m
			}
		case err := <-j.done:
			require.FailNow(t, "Join returned", "%v", err)
		}
	}
}

func membersOf(t *testing.T, b *testenv.Broker, group string) []kadm.DescribedGroupMember {
	groups, err := b.Admin.DescribeGroups(testContext(t), group)
	require.NoError(t, err)
	return groups[group].Members
}

func lagOf(t *testing.T, b *testenv.Broker, group string) int64 {
	lags, err := b.Admin.Lag(testContext(t), group)
	require.NoError(t, errors.Join(err, lags.Error()))
	return lags[group].Lag.Total()
}

func TestMembersSharePartitions(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(4)
	all := []Partition{{topic, 0}, {topic, 1}, {topic, 2}, {topic, 3}}
	first := join(t, c, topic, topic)
	assert.Equal(t, all, first.given(t, 4).Partitions)
	second := join(t, c, topic, topic)
	assert.ElementsMatch(t, all, slices.Concat(first.given(t, 2).Partitions, second.given(t, 2).Partitions))

	first.leave()
	assert.Equal(t, context.Canceled, receive(t, first.done))
	assert.Len(t, membersOf(t, b, topic), 1)
	assert.Equal(t, all, second.given(t, 4).Partitions)
}

func TestNewPartitionsAreSharedOut(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(2)
	c.timing.watch = 100 * time.Millisecond
	first, second := join(t, c, topic, topic), join(t, c, topic, topic)
	first.given(t, 1)
	second.given(t, 1)
	b.Grow(topic, 6)
	first.given(t, 3)
	second.given(t, 3)
}

func TestLeavingDuringAJoinLeavesNoMemberBehind(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	// This member keeps the next one's join pending.
	working, ctx := make(chan struct{}, 1), testContext(t)
	go func() {
		_ = c.Join(ctx, topic, []string{topic}, func(context.Context, *Membership) error {
			working <- struct{}{}
			<-ctx.Done()
			return nil
		})
	}()
	receive(t, working)
	pending := join(t, c, topic, topic)
	for len(membersOf(t, b, topic)) < 2 {
		time.Sleep(10 * time.Millisecond)
	}
	pending.leave()
	assert.Equal(t, context.Canceled, receive(t, pending.done))
	assert.Empty(t, pending.generations)
	assert.Len(t, membersOf(t, b, topic), 1)
}

func TestAMemberThatWasCutOffRemovesItsOldSelfBeforeRejoining(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t)
	topic := b.Topic(1)
	member := join(t, c, topic, topic)
	before := member.given(t, 1)

	// The cut lasts from a heartbeat until the member, having failed to leave, starts afresh.
	var cut, tried, mended bool // kfake runs controls one at a time
	var left atomic.Value
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		switch request := request.(type) {
		case *kmsg.HeartbeatRequest:
			cut = true
		case *kmsg.DescribeGroupsRequest:
			tried = true
		case *kmsg.LeaveGroupRequest:
			if mended {
				left.Store(request.MemberID)
			}
		case *kmsg.FindCoordinatorRequest:
			mended = tried
			return nil, nil, false
		case *kmsg.MetadataRequest, *kmsg.ApiVersionsRequest:
			return nil, nil, false
		}
		if cut && !mended {
			return nil, errors.New("cut"), true
		}
		return nil, nil, false
	})
	member.given(t, 1)
	assert.Equal(t, before.memberID, left.Load())
}

func TestCommitsShowAsLag(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic, outer := b.Topic(1), testContext(t)
	b.Produce(numbered(topic, 0, 10)...)
	at := func(offset int64) []Position {
		return []Position{{Partition: Partition{topic, 0}, Offset: offset, Epoch: unknownEpoch}}
	}
	require.NoError(t, c.Commit(outer, topic, at(1)))
	assert.EqualValues(t, 9, lagOf(t, b, topic))

	ctx, stop := context.WithCancel(outer)
	assert.Equal(t, context.Canceled, c.Join(ctx, topic, []string{topic}, func(ctx context.Context, m *Membership) error {
		defer stop()
		assert.NoError(t, m.Commit(ctx, at(4)))
		assert.NoError(t, c.Commit(ctx, topic, at(5)), "an outsider gives way")
		assert.EqualValues(t, 6, lagOf(t, b, topic))
		stop()
		return m.Commit(outer, at(7))
	}))
	assert.EqualValues(t, 3, lagOf(t, b, topic))
	require.NoError(t, c.Commit(outer, topic, at(8)))
	assert.EqualValues(t, 2, lagOf(t, b, topic))
}

func TestJoinReturnsWorksErrorAndLeaves(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic, failure := b.Topic(1), errors.New("failure")
	assert.Equal(t, failure, c.Join(testContext(t), topic, []string{topic}, func(context.Context, *Membership) error { return failure }))
	assert.Empty(t, membersOf(t, b, topic))
}

func TestAnExpelledMemberRejoins(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	topic := b.Topic(1)
	j := join(t, c, topic, topic)
	expelled := j.given(t, 1)
	require.NoError(t, expelled.coordinator.leave(testContext(t), topic, membersOf(t, b, topic)[0].ClientID))
	assert.NotEqual(t, expelled.memberID, j.given(t, 1).memberID)
	assert.Error(t, expelled.Commit(testContext(t), []Position{{Partition: Partition{topic, 0}}}))
}

func TestAMemberOutlastsItsCoordinator(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t, kfake.NumBrokers(3))
	topic := b.Topic(2)
	j := join(t, c, "g", topic)
	j.given(t, 2)
	require.NoError(t, fake.RemoveNode(fake.CoordinatorFor("g")))
	assert.NoError(t, j.given(t, 2).Commit(testContext(t), []Position{{Partition: Partition{topic, 0}}}))
}

func TestARebalanceDoesNotRecreateADeletedTopic(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t, kfake.AllowAutoTopicCreation())
	topic := b.Topic(1)
	j := join(t, hurry(c), "g", topic)
	j.given(t, 1)
	require.NoError(t, fake.DeleteTopic(topic))
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}})
	requireSetupError(t, receive(t, j.done), "does not exist")
	assert.Nil(t, fake.TopicInfo(topic))
}

func TestSinglePartitionTopicsAreSpreadOverProcesses(t *testing.T) {
	t.Parallel()
	_, b, c := onFake(t)
	topic := b.Topic(1)
	var members [2][]*joined
	for process := range members {
		for group := range 24 {
			members[process] = append(members[process], join(t, c, string(rune('a'+group)), topic))
			if process == 0 {
				members[0][group].given(t, 1)
			}
		}
	}
	taken := 0
	for _, j := range members[1] {
		taken += len(receive(t, j.generations).Partitions)
	}
	assert.NotContains(t, []int{0, 24}, taken)
}
