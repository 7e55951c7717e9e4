package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
)

// The contenders, as the tables name them.
const (
	ratchetLive   = "Ratchet, live"
	ratchetReplay = "Ratchet, replay"
	ratchetVerify = "Ratchet, verify"
	ratchetImport = "Ratchet, import"
	handPerEvent  = "hand-written, per event"
	handBatched   = "hand-written, batched"
	jdbcSink      = "Debezium JDBC sink"
	copyFloor     = "floor: COPY and indexes"
)

// sampleShare is the part of a workload, one in so many, that the slow per-event consumer is timed on.
const sampleShare = 25

func headline(ctx context.Context, r *rig) (err error) {
	var connect *worker
	if r.jdbc && !r.kfake && !r.ratchetOnly {
		if connect, err = r.startWorker(ctx); err != nil {
			return err
		}
		defer connect.Kill()
	}
	var panels []panel
	err = r.each(ctx, []workload{mixed(r.events), unique(r.events)}, func(d *dataset) error {
		results, note, err := race(ctx, d, connect)
		if err != nil {
			return err
		}
		title := fmt.Sprintf("%s, %s events", d.workload.name, humanize.Comma(int64(d.size())))
		chart := panel{title: title + ": events a second"}
		fastestPeer := max(results[handPerEvent].rate, results[handBatched].rate, results[jdbcSink].rate)
		r.table("Headline: "+title, "contender", "events a second", "over the fastest peer", "wrong rows")
		for _, name := range []string{handPerEvent, jdbcSink, handBatched, ratchetLive, ratchetReplay, copyFloor} {
			got, ran := results[name]
			if !ran {
				continue
			}
			r.row(name, count(got.rate), ratio(got.rate, fastestPeer), humanize.Comma(int64(got.wrongRows)))
			if name != copyFloor { // it reads no events, and would dwarf the rest
				chart.bars = append(chart.bars, bar{name, got.rate, slices.Contains([]string{ratchetLive, ratchetReplay}, name)})
			}
		}
		fmt.Fprint(r.out, note)
		panels = append(panels, chart)
		return nil
	})
	if err != nil || r.chart == "" {
		return err
	}
	return writeChart(r.chart, panels)
}

// race runs every contender on one dataset. The note says how the peers were set up.
func race(ctx context.Context, d *dataset, connect *worker) (results map[string]result, note string, err error) {
	trials := []trial{d.live(), d.replay()}
	if d.ratchetOnly {
		results, err = d.interleave(ctx, trials...)
		return results, "", err
	}
	sample := d.workload
	sample.events /= sampleShare
	note = fmt.Sprintf("\nThe per-event consumer ran on the first %s events.\n", humanize.Comma(int64(sample.events)))
	if connect != nil {
		best, err := connect.bestSink(ctx, d)
		if err != nil {
			return nil, "", err
		}
		note += fmt.Sprintf("The JDBC sink was fastest with %d tasks and batches of %d. "+
			"Its clock starts once each task has decoded its first batch.\n", best.tasks, best.batch)
		trials = append(trials, trial{jdbcSink, func(ctx context.Context) (result, error) { return connect.sink(ctx, d, best) }})
	}
	err = d.withDataset(ctx, sample, func(sample *dataset) (err error) {
		trials = append(trials, d.catchUp(handBatched, batched), sample.catchUp(handPerEvent, perEvent), d.floor(copyFloor))
		results, err = d.interleave(ctx, trials...)
		return err
	})
	return results, note, err
}
