//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/sandbox"
)

const (
	topic      = "customers"
	partitions = 6
	brokers    = 3
	instances  = 3
)

// rig is the servers, the instances and the load.
type rig struct {
	random *rand.Rand
	logs   string // a directory
	stops  []func() error

	kafka     *sandbox.Kafka
	client    *kgo.Client
	admin     *kadm.Client
	database  *database
	instances []*instance
	load      *load
	stopLoad  func()
	probes    int
}

func (r *rig) onStop(stop func() error) { r.stops = append(r.stops, stop) }

func (r *rig) stop() (err error) {
	for _, stop := range slices.Backward(r.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

func (r *rig) startKafka(ctx context.Context, brokers int, partitions int32) (err error) {
	if r.kafka, err = sandbox.StartKafka(ctx, brokers); err != nil {
		return err
	}
	r.onStop(r.kafka.Stop)
	// This client's own delays count towards every recovery, so they are short.
	r.client, err = kgo.NewClient(kgo.SeedBrokers(r.kafka.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.UnknownTopicRetries(-1))
	if err != nil {
		return err
	}
	r.onStop(func() error { r.client.Close(); return nil })
	r.admin = kadm.NewClient(r.client)
	r.load = &load{client: r.client, newest: map[string]snapshot{}}
	_, err = r.admin.CreateTopic(ctx, partitions, -1, nil, topic)
	return err
}

func (r *rig) start(ctx context.Context, seed uint64) error {
	if err := r.startKafka(ctx, brokers, partitions); err != nil {
		return err
	}
	if err := r.startSmallDatabase(ctx); err != nil {
		return err
	}
	for n := range instances {
		i, err := newInstance(filepath.Join(r.logs, fmt.Sprint(n+1, ".log")), r.kafka, r.database.Postgres)
		if err == nil {
			err = i.start()
		}
		if err != nil {
			return err
		}
		r.onStop(i.stop)
		r.instances = append(r.instances, i)
	}
	r.load.random = rand.New(rand.NewPCG(seed, 1))
	loading, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { r.load.run(loading) })
	r.stopLoad = func() { cancel(); running.Wait() }
	r.onStop(func() error { r.stopLoad(); return nil })

	ctx, cancelStart := context.WithTimeout(ctx, 2*time.Minute)
	defer cancelStart()
	return r.settle(ctx)
}

// await polls until check passes.
func await(ctx context.Context, what string, check func() error) error {
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		if pipeline.Sleep(ctx, min(10*time.Millisecond+time.Since(began)/10, 200*time.Millisecond)) != nil {
			return fmt.Errorf("waiting for %s: %w (%w)", what, err, context.Cause(ctx))
		}
	}
}

// probe publishes a new key to every partition, and times how long they take to show.
func (r *rig) probe(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	r.probes++
	var keys []string
	for partition := range int32(partitions) {
		keys = append(keys, fmt.Sprintf("probe-%d-%d", r.probes, partition))
		r.load.publish(snapshot{key: keys[partition], partition: partition, version: 1})
	}
	err := await(ctx, "the probes", func() error {
		var seen []string
		err := r.database.pool.QueryRow(ctx, "SELECT array_agg(customer_id) FROM customer_shipping_profiles WHERE customer_id = ANY($1)", keys).Scan(&seen)
		if err == nil && len(seen) < len(keys) {
			err = fmt.Errorf("the view has only %v", seen)
		}
		return err
	})
	return time.Since(began), err
}

func (r *rig) partitions(ctx context.Context) (kadm.PartitionDetails, error) {
	topics, err := r.admin.ListTopics(ctx, topic)
	return topics[topic].Partitions, errors.Join(err, topics.Error())
}

// settle waits until every replica is in sync and every instance is back at work.
func (r *rig) settle(ctx context.Context) error {
	for _, i := range r.instances {
		if err := i.checkAlive(); err != nil {
			return err
		}
	}
	err := await(ctx, "the fleet to settle", func() error {
		details, err := r.partitions(ctx)
		for id, p := range details {
			if len(p.ISR) < brokers {
				return fmt.Errorf("partition %d is in sync only on %v", id, p.ISR)
			}
		}
		return errors.Join(err, r.checkGroup(ctx))
	})
	if err == nil {
		_, err = r.probe(ctx)
	}
	return err
}

func (r *rig) checkGroup(ctx context.Context) error {
	groups, err := r.admin.DescribeGroups(ctx)
	if err != nil || len(groups) != 1 {
		return errors.Join(err, fmt.Errorf("the groups are %v", groups.Names()))
	}
	if g := groups.Sorted()[0]; g.State != "Stable" || len(g.Members) != instances {
		return fmt.Errorf("the group is %s, with %d members", g.State, len(g.Members))
	}
	return nil
}

// complaints counts a text in the instances' logs.
func (r *rig) complaints(text string) (count int) {
	for _, i := range r.instances {
		log, _ := os.ReadFile(i.log) // an unreadable log shows as a wait that never ends
		count += strings.Count(string(log), text)
	}
	return count
}

// judge ends the load, and compares the view and the dead letters with the oracle.
func (r *rig) judge(ctx context.Context) (verdict string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	r.stopLoad()
	if _, err := r.probe(ctx); err != nil {
		return "", err
	}
	if err := errors.Join(r.client.Flush(ctx), r.load.err); err != nil {
		return "", fmt.Errorf("publishing: %w", err)
	}
	var rows, letters []string
	for s := range maps.Values(r.load.newest) {
		if !s.deleted {
			rows = append(rows, fmt.Sprintf("%s %d %s York YO%[2]d GB", s.key, s.version, s.line1()))
		}
	}
	for _, record := range r.load.broken {
		letters = append(letters, fmt.Sprint(record.Partition, " ", record.Offset))
	}
	err = errors.Join(
		r.expect(ctx, rows, "SELECT concat_ws(' ', customer_id, version, line1, city, postal_code, country) FROM customer_shipping_profiles"),
		r.expect(ctx, letters, "SELECT concat_ws(' ', partition, record_offset) FROM _ratchet.dead_letters JOIN _ratchet.streams ON id = stream"))
	return fmt.Sprintf("After %d events all %d rows are right, the dead letters are the %d broken events, and no instance needed a restart.",
		r.load.events, len(rows), len(letters)), err
}

func (r *rig) expect(ctx context.Context, want []string, query string) error {
	rows, _ := r.database.pool.Query(ctx, query) // CollectRows reports the error
	got, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(want, got) {
		return fmt.Errorf("%s (-want +got):\n%s", query, cmp.Diff(want, got))
	}
	return nil
}
