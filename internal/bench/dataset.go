package main

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox"
)

// A dataset is a workload made real: a filled topic, and the oracle's table of the same name.
type dataset struct {
	*rig
	workload   workload
	history    *history
	topic      string
	otherTopic string  // if set, Ratchet reads it instead
	ends       []int64 // by partition
	columns    []string
	keys       []string // the columns of the business key
	url        string   // the contenders' way to the database
}

// each calls measure with a dataset for every workload that -workloads selects.
func (r *rig) each(ctx context.Context, workloads []workload, measure func(*dataset) error) error {
	for _, w := range workloads {
		if r.workloads.MatchString(w.name) {
			if err := r.withDataset(ctx, w, measure); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rig) withDataset(ctx context.Context, w workload, measure func(*dataset) error) (err error) {
	r.log.Info("publishing", "workload", w.name, "events", w.events)
	d := &dataset{rig: r, workload: w, topic: r.newName("events"), ends: make([]int64, w.partitions), url: r.postgres.URL(database)}
	if w.delay > 0 {
		proxy, err := sandbox.StartProxy(r.postgres.Addr(), w.delay)
		if err != nil {
			return err
		}
		defer proxy.Close()
		d.url = strings.Replace(d.url, r.postgres.Addr(), proxy.Addr(), 1)
	}
	if _, err := r.admin.CreateTopic(ctx, int32(w.partitions), 1, map[string]*string{"retention.ms": new("-1")}, d.topic); err != nil {
		return err
	}
	if err := d.publishHistory(ctx); err != nil {
		return err
	}
	if w.twice {
		if err := d.publishHistory(ctx); err != nil {
			return err
		}
	}
	if err := d.writeOracle(ctx); err != nil {
		return err
	}
	if err := measure(d); err != nil {
		return err
	}
	_, err = r.admin.DeleteTopic(ctx, d.topic)
	return errors.Join(err, r.exec(ctx, "DROP TABLE "+d.oracle()))
}

// size is the number of events on the topic.
func (d *dataset) size() (events int) {
	for _, end := range d.ends {
		events += int(end)
	}
	return events
}

func (d *dataset) publishHistory(ctx context.Context) error {
	d.history = newHistory(d.workload)
	p, err := d.newPublisher()
	if err != nil {
		return err
	}
	for i := 0; i < d.workload.events && ctx.Err() == nil; i++ {
		p.publishNext(ctx)
	}
	return p.close()
}

// A publisher continues a dataset's history.
type publisher struct {
	*dataset
	client  *kgo.Client
	results *kgo.FirstErrPromise
}

func (d *dataset) newPublisher(options ...kgo.Opt) (*publisher, error) {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(d.brokers...), kgo.DefaultProduceTopic(d.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()))...)
	if err != nil {
		return nil, err
	}
	return &publisher{d, client, kgo.AbortingFirstErrPromise(client)}, nil
}

func (p *publisher) publishNext(ctx context.Context) (s snapshot, fresh bool) {
	s, fresh = p.history.next()
	record := p.workload.shape.encode(s)
	if s.flaw == malformed {
		record.Value = record.Value[:len(record.Value)/2]
	}
	record.Partition = p.history.partition(s)
	p.ends[record.Partition]++
	p.client.Produce(ctx, record, p.results.Promise())
	return s, fresh
}

// close waits until the broker has everything.
func (p *publisher) close() error {
	defer p.client.Close()
	return p.results.Err()
}
