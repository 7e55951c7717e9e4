package source

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// hedgeDelay is how long one broker may keep us waiting before another is asked too.
const hedgeDelay = 250 * time.Millisecond

// route says where a partition is served.
type route struct {
	Partition
	topicID uuid.UUID
	leader  *broker // nil while there is none
	epoch   int32   // the leader's, which it checks so that we notice a change
}

// layout is the partitions of some topics, each in order of index.
type layout map[string][]route

// find returns the route to p, which has a leader unless there is an error.
func (l layout) find(p Partition) (route, error) {
	routes := l[p.Topic]
	i, found := slices.BinarySearchFunc(routes, p, route.compare)
	switch {
	case !found:
		return route{}, fmt.Errorf("topic %s has no partition %d", p.Topic, p.Index)
	case routes[i].leader == nil:
		return route{}, fmt.Errorf("partition %s has no leader", p)
	}
	return routes[i], nil
}

// layout asks the cluster where topics are. It never creates one.
func (c *Client) layout(ctx context.Context, topics []string) (layout, error) {
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	response, err := askAny(ctx, c, func(ctx context.Context, b *broker) (*kmsg.MetadataResponse, error) {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
		for i := range topics {
			request.Topics[i].Topic = &topics[i]
		}
		return request.RequestWith(ctx, b)
	})
	if err != nil {
		return nil, err
	}

	brokers := map[int32]*broker{}
	var advertised []string
	for _, b := range response.Brokers {
		address := joinAddress(b.Host, b.Port)
		brokers[b.NodeID] = c.broker(address)
		advertised = append(advertised, address)
	}
	c.mu.Lock()
	c.advertised = advertised
	c.mu.Unlock()

	found := layout{}
	for _, t := range response.Topics {
		if t.Topic == nil {
			continue
		}
		name := *t.Topic
		if err := topicError(name, t.ErrorCode); err != nil {
			return nil, err
		}
		for _, p := range t.Partitions {
			found[name] = append(found[name], route{Partition{name, p.Partition}, t.TopicID, brokers[p.Leader], p.LeaderEpoch})
		}
		slices.SortFunc(found[name], func(a, b route) int { return a.compare(b.Partition) })
	}
	for _, topic := range topics {
		if len(found[topic]) == 0 {
			return nil, topicError(topic, int16(kafka.UnknownTopicOrPartition))
		}
	}
	return found, nil
}

func topicError(topic string, code int16) error {
	switch err := kafka.Error(code); {
	case code == 0:
		return nil
	case errors.Is(err, kafka.UnknownTopicOrPartition):
		return setupErrorf(err, "Kafka topic %q does not exist", topic)
	case errors.Is(err, kafka.InvalidTopic):
		return setupErrorf(err, "%q is not a valid name for a Kafka topic", topic)
	case errors.Is(err, kafka.TopicAuthorizationFailed):
		return setupErrorf(err, "not authorised to read Kafka topic %q", topic)
	default:
		return fmt.Errorf("topic %s: %w", topic, err)
	}
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// askAny returns the first answer that any broker gives.
func askAny[T any](ctx context.Context, c *Client, ask func(context.Context, *broker) (T, error)) (T, error) {
	type outcome struct {
		address string
		answer  T
		err     error
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	addresses := c.candidates()
	outcomes := make(chan outcome, len(addresses))
	var failures []error
	for asked := 0; len(failures) < len(addresses) && ctx.Err() == nil; {
		var hedge <-chan time.Time
		if asked < len(addresses) {
			address := addresses[asked]
			go func() {
				answer, err := ask(asking, c.broker(address))
				outcomes <- outcome{address, answer, err}
			}()
			asked++
			hedge = time.After(hedgeDelay)
		}
		select {
		case <-hedge:
		case o := <-outcomes:
			if o.err == nil {
				c.mu.Lock()
				c.informant = o.address
				c.mu.Unlock()
				return o.answer, nil
			}
			failures = append(failures, o.err)
		}
	}

	var none T
	switch i := slices.IndexFunc(failures, final); {
	case ctx.Err() != nil:
		return none, ctx.Err()
	case i >= 0:
		return none, failures[i]
	case len(failures) == 0:
		return none, setupErrorf(nil, "no Kafka broker address is set")
	}
	return none, setupErrorf(errors.Join(errUnreachable, failures[0]), "%v: %v", errUnreachable, failures[0])
}

// candidates lists every known address, the last one to answer first.
func (c *Client) candidates() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := slices.Concat(c.config.Brokers, c.advertised)
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	if i := slices.Index(addresses, c.informant); i > 0 {
		addresses[0], addresses[i] = addresses[i], addresses[0]
	}
	return addresses
}

// distrustMetadata lets another broker be asked next: one that is cut off from
// its cluster keeps giving the same stale answer.
func (c *Client) distrustMetadata() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.informant = ""
}

// byTopic yields each run of routes that share a topic, after its first route.
func byTopic(routes []route) iter.Seq2[route, []route] {
	return func(yield func(route, []route) bool) {
		for rest := routes; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].Topic == rest[0].Topic {
				n++
			}
			if !yield(rest[0], rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
