package source

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
)

const leaveTimeout = 2 * time.Second

// Join makes this process a member of group, and calls work once for each of
// the group's generations. work's context ends with the generation, and the
// group waits for work to return before it shares the partitions out again.
//
// Join leaves the group and returns when ctx ends, when work fails other than
// during a rebalance, or with a *SetupError, as when no broker has answered for
// some seconds. It outlasts other failures.
func (c *Client) Join(ctx context.Context, group string, topics []string, work func(ctx context.Context, m *Membership) error) error {
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	// Members are assigned partitions in the order of their names. With a new
	// name for each group, one process does not get every single-partition topic.
	m := &member{client: c, group: group, topics: topics, name: clientID + "-" + rand.Text()[:10], work: work}
	if err := c.retry(ctx, func() error { return m.checkTopics(ctx) }); err != nil {
		return err
	}
	var reported time.Time
	for {
		err := m.attend(ctx)
		if failed, ok := errors.AsType[workError](err); ok {
			return failed.error
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = groupError(group, err)
		lasting := m.failing.outlasts(c.timing.patience)
		if _, setup := errors.AsType[*SetupError](err); final(err) || setup && lasting {
			return err
		}
		if lasting && time.Since(reported) > 30*time.Second {
			c.config.Logger.Warn("cannot join the consumer group; still trying", "group", group, "error", err)
			reported = time.Now()
		}
		c.distrustMetadata()
		sleep(ctx, 4*m.failing.pause())
	}
}

type workError struct{ error }

// member is the state of one Join.
type member struct {
	client  *Client
	group   string
	topics  []string
	name    string // the client id, which the member id starts with
	work    func(context.Context, *Membership) error
	failing trouble
	lingers bool // it could not leave, so the group may still count it
}

// checkTopics comes before every join, in which kafka-go would create a missing
// topic or quietly assign nothing.
func (m *member) checkTopics(ctx context.Context) error {
	_, err := m.client.layout(ctx, m.topics)
	return err
}

// attend takes part in the group through one coordinator until something fails.
func (m *member) attend(ctx context.Context) error {
	c := m.client
	if err := m.checkTopics(ctx); err != nil {
		return err
	}
	coordinator, err := c.coordinator(ctx, m.group)
	if err != nil {
		return err
	}
	if m.lingers { // the join would otherwise wait out the old membership's session
		m.leave(ctx, coordinator)
	}
	// Closing a ConsumerGroup waits for a pending join, and may even start
	// another. So its connections are cut first, and the leaving is done for it.
	connected, disconnect := context.WithCancel(c.open)
	defer disconnect()
	assignor := new(assignor)
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID:      m.group,
		Topics:  m.topics,
		Brokers: []string{coordinator.address},
		Dialer: &kafka.Dialer{
			ClientID: m.name, DialFunc: c.dialer(connected), Timeout: c.timing.connect, SASLMechanism: c.config.SASL,
		},
		GroupBalancers:    []kafka.GroupBalancer{assignor},
		SessionTimeout:    c.config.SessionTimeout,
		HeartbeatInterval: c.config.SessionTimeout / 3,
		Timeout:           c.timing.answer,
	})
	if err != nil {
		return setupErrorf(err, "consumer group %q: %v", m.group, err)
	}
	defer func() {
		disconnect()
		_ = group.Close()
		m.leave(ctx, coordinator)
	}()

	for {
		generation, err := group.Next(ctx)
		if errors.Is(err, kafka.RebalanceInProgress) {
			continue
		} else if err != nil {
			return err
		}
		m.failing = trouble{}
		served := make(chan error)
		// The group rejoins as soon as this function returns.
		generation.Start(func(current context.Context) {
			err := m.serve(ctx, current, newMembership(coordinator, generation), assignor.shared.Load())
			if err == nil {
				err = m.checkTopics(ctx)
			}
			if err != nil {
				disconnect()
			}
			served <- err
		})
		if err := <-served; err != nil {
			return err
		}
	}
}

// leave works also once ctx has ended.
func (m *member) leave(ctx context.Context, coordinator *broker) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	err := coordinator.leave(ctx, m.group, m.name)
	if m.lingers = err != nil; m.lingers {
		m.client.config.Logger.Debug("could not leave the consumer group", "group", m.group, "error", err)
	}
}

// serve runs work for one generation, and returns nil if the group is to go on.
func (m *member) serve(ctx, generation context.Context, membership *Membership, shared *partitionCounts) error {
	working, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		defer stop()
		m.watch(working, generation, shared)
	})

	m.client.config.Logger.Debug("joined the consumer group", "group", m.group, "partitions", fmt.Sprint(membership.Partitions))
	err := m.work(working, membership)
	if rebalanced := working.Err() != nil && ctx.Err() == nil; err != nil && !rebalanced {
		return workError{err}
	}
	<-working.Done()
	return ctx.Err()
}

// watch returns when the generation ends, or ought to because the topics no
// longer have the partitions that this member shared out. Only the member that
// did so looks: the rejoining of any other starts no rebalance.
func (m *member) watch(ctx, generation context.Context, shared *partitionCounts) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(generation, cancel)()
	for {
		var look <-chan time.Time
		if shared != nil {
			look = time.After(UntilBeat(m.client.timing.watch))
		}
		select {
		case <-ctx.Done():
			return
		case <-look:
		}
		found, err := m.client.layout(ctx, m.topics)
		if err == nil && !maps.EqualFunc(found, *shared, func(routes []route, count int) bool { return len(routes) == count }) {
			return
		}
	}
}

type partitionCounts map[string]int

// assignor is Kafka's range assignment, and remembers what it shared out.
type assignor struct {
	kafka.RangeGroupBalancer
	shared atomic.Pointer[partitionCounts] // nil if another member did the sharing
}

// UserData is called at the start of every join.
func (a *assignor) UserData() ([]byte, error) {
	a.shared.Store(nil)
	return nil, nil
}

func (a *assignor) AssignGroups(members []kafka.GroupMember, partitions []kafka.Partition) kafka.GroupMemberAssignments {
	counts := partitionCounts{}
	for _, p := range partitions {
		counts[p.Topic]++
	}
	a.shared.Store(&counts)
	// Brokers list partitions in any order, and a stable one moves fewer of them.
	slices.SortStableFunc(partitions, func(a, b kafka.Partition) int { return a.ID - b.ID })
	return a.RangeGroupBalancer.AssignGroups(members, partitions)
}
