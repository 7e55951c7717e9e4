package sandbox

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is an in-process broker that speaks the Kafka protocol and keeps its log in memory.
type Broker struct{ *kfake.Cluster }

// StartBroker starts a broker on a free loopback port, with the given topics and
// their numbers of partitions.
func StartBroker(topics map[string]int32, options ...kfake.Opt) (*Broker, error) {
	all := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100 * time.Millisecond)}
	for topic, partitions := range topics {
		all = append(all, kfake.SeedTopics(partitions, topic))
	}
	cluster, err := kfake.NewCluster(append(all, options...)...)
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	return &Broker{cluster}, nil
}

// Addrs are the addresses to give a client.
func (b *Broker) Addrs() []string { return b.ListenAddrs() }
