//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/projections"
)

const (
	loadInterval  = 200 * time.Millisecond
	eventsPerTick = 20
	busyKeys      = 500
)

// snapshot is one event. Its content follows from its key and version.
type snapshot struct {
	key       string
	partition int32
	version   int64
	deleted   bool
}

func (s snapshot) line1() string { return fmt.Sprintf("%d %s Lane", s.version, s.key) }

func (s snapshot) record() *kgo.Record {
	kind, address := projections.CustomerDeletedType, ""
	if !s.deleted {
		kind = projections.ShippingProfileUpdatedType
		address = fmt.Sprintf(`, "shippingAddress": {"line1": %q, "city": "York", "postalCode": "YO%d", "country": "GB"}`, s.line1(), s.version)
	}
	value := fmt.Appendf(nil, `{"id": "%s-%d", "source": "urn:faults", "type": %q, "data": {"customerId": %[1]q, "version": %[2]d%[4]s}}`,
		s.key, s.version, kind, address)
	return &kgo.Record{Topic: topic, Partition: s.partition, Key: []byte(s.key), Value: value}
}

// load publishes events, and is the oracle: it knows each key's newest snapshot.
type load struct {
	client *kgo.Client
	random *rand.Rand

	mu     sync.Mutex
	newest map[string]snapshot
	broken []*kgo.Record // what ought to be parked
	events int
	err    error
}

func (l *load) run(ctx context.Context) {
	var busy []snapshot // recent events of the busy keys
	versions := map[int]int64{}
	for n, tick := 0, time.Tick(loadInterval); ctx.Err() == nil; <-tick {
		for range eventsPerTick {
			n++
			switch dice := l.random.IntN(1000); {
			case dice < 1:
				l.publishBroken(int32(n % partitions))
			case dice < 400: // written once, so that no later event can hide a loss
				l.publish(snapshot{key: fmt.Sprint("once-", n), partition: int32(n % partitions), version: 1})
			case dice < 600 && len(busy) > 0: // a duplicate, or else late
				l.publish(busy[l.random.IntN(len(busy))])
			default:
				key := l.random.IntN(busyKeys)
				versions[key]++
				s := snapshot{fmt.Sprint("busy-", key), int32(key % partitions), versions[key], l.random.IntN(8) == 0}
				if busy = append(busy[max(len(busy)-busyKeys, 0):], s); l.random.IntN(5) > 0 {
					l.publish(s)
				}
			}
		}
	}
}

func (l *load) publish(s snapshot) {
	l.mu.Lock()
	if s.version > l.newest[s.key].version {
		l.newest[s.key] = s
	}
	l.mu.Unlock()
	l.send(s.record())
}

func (l *load) publishBroken(partition int32) {
	record := &kgo.Record{Topic: topic, Partition: partition, Key: []byte("broken"), Value: []byte(`{"data": `)}
	l.mu.Lock()
	l.broken = append(l.broken, record)
	l.mu.Unlock()
	l.send(record)
}

// send retries for ever, and the producer is idempotent, so the log gets each record once.
func (l *load) send(record *kgo.Record) {
	l.client.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.events, l.err = l.events+1, errors.Join(l.err, err)
	})
}
