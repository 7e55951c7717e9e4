package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	latencyRate   = 10_000 // events a second
	brokerWarmUps = 2      // runs whose figures are thrown away
)

// lingers are tried for the batched consumer: too short, and it pays a commit for every few events.
var lingers = []time.Duration{time.Millisecond, 3 * time.Millisecond, 10 * time.Millisecond}

func latency(ctx context.Context, r *rig) error {
	trials := []trial{{ratchetLive, func(ctx context.Context) (result, error) {
		return measureLatency(ctx, r, view, (*dataset).migrate, (*dataset).service)
	}}}
	if !r.ratchetOnly {
		for _, linger := range lingers {
			follow := func(d *dataset, ctx context.Context) error {
				_, err := consumer{batch: batched.batch, linger: linger, follow: true}.run(ctx, d)
				return err
			}
			trials = append(trials, trial{fmt.Sprintf("%s, linger %v", handBatched, linger), func(ctx context.Context) (result, error) {
				return measureLatency(ctx, r, peerTable, (*dataset).createPeerTable, follow)
			}})
		}
	}
	// Until its JVM has compiled the path of small requests, the broker is most of the latency.
	for range brokerWarmUps {
		if _, err := trials[0].run(ctx); err != nil {
			return err
		}
	}
	results, err := r.interleave(ctx, trials...)
	if err != nil {
		return err
	}
	r.table("From publishing to a visible row, at "+count(latencyRate)+" events a second", "contender", "p50", "p99")
	for _, t := range trials {
		r.row(t.name, millis(results[t.name].p50), millis(results[t.name].p99))
	}
	return nil
}

// measureLatency streams the mixed workload to a consumer that has caught up on its first tenth.
func measureLatency(ctx context.Context, r *rig, table string, prepare, consume func(*dataset, context.Context) error) (got result, err error) {
	w := mixed(r.events)
	w.events /= 10
	err = r.withDataset(ctx, w, func(d *dataset) error {
		if err := prepare(d, ctx); err != nil {
			return err
		}
		return d.serve(ctx, table, func(ctx context.Context) error { return consume(d, ctx) }, func(ctx context.Context) error {
			warmUp := r.streamFor / 5
			start := time.Now().Add(warmUp)
			probes, err := d.stream(ctx, table, latencyRate, func(ctx context.Context) error { return sleep(ctx, warmUp+r.streamFor) })
			if err != nil {
				return err
			}
			var delays []time.Duration
			for _, p := range probes {
				if p.published.After(start) {
					delays = append(delays, p.visible.Sub(p.published))
				}
			}
			if len(delays) == 0 {
				return errors.New("-stream is too short for a single probe")
			}
			slices.Sort(delays)
			got = result{elapsed: time.Since(start), p50: delays[len(delays)/2], p99: delays[len(delays)*99/100]}
			return nil
		})
	})
	return got, err
}
