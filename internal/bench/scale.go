package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
)

const ratchetCutover = "Ratchet, cutover"

func scale(ctx context.Context, r *rig) error {
	var workloads []workload
	for _, w := range []workload{
		mixed(r.events),
		unique(r.events),
		// Twice as many events as keys, so that no partition's keys can be finished alone.
		mixed(r.events).with("spread", func(w *workload) { w.spread, w.keys = true, w.events/2 }),
	} {
		large := w
		large.events *= 10
		if w.spread {
			large.keys *= 10
		}
		workloads = append(workloads, w, large)
	}

	var pauses [][]string
	perEventBefore := map[string]float64{}
	r.table("Scale", "workload", "events", "command", "time", "per event", "against the smaller", "peak memory")
	err := r.each(ctx, workloads, func(d *dataset) error {
		results, err := r.interleave(ctx, d.live(), d.replay(), d.verify())
		if err != nil {
			return err
		}
		name, events := d.workload.name, humanize.Comma(int64(d.size()))
		for _, command := range []string{ratchetLive, ratchetReplay, ratchetVerify} {
			got := results[command]
			micros := 1e6 / got.rate
			r.row(name, events, command, seconds(got.elapsed), fmt.Sprintf("%.2f µs", micros),
				ratio(micros, perEventBefore[name+command]), mebibytes(got.peakMemory))
			perEventBefore[name+command] = micros
		}
		if d.workload.spread {
			return nil
		}
		return d.serve(ctx, view, d.service, func(ctx context.Context) error {
			results, err := r.interleave(ctx, trial{ratchetCutover, d.cutover})
			got := results[ratchetCutover]
			pauses = append(pauses, []string{name, events, millis(got.cutoverGap), millis(got.longestGap)})
			return err
		})
	})
	if err != nil {
		return err
	}
	r.table("The writers' pause: the longest time in which no new row showed",
		"workload", "events", "within a second of the cutover", "during the whole replay")
	for _, row := range pauses {
		r.row(row...)
	}
	return nil
}

// cutover replays while the service writes a steady stream of probes.
func (d *dataset) cutover(ctx context.Context) (got result, err error) {
	const margin = time.Second
	var switched time.Time
	probes, err := d.stream(ctx, view, probesPerSecond, func(ctx context.Context) error {
		if err := sleep(ctx, margin); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			switched, err = d.awaitSwitch(ctx)
			return err
		})
		group.Go(func() (err error) {
			got, _, err = d.ratchet(ctx, "replay", view)
			return errors.Join(err, sleep(ctx, margin))
		})
		return group.Wait()
	})
	for i := 1; i < len(probes); i++ {
		from, to := probes[i-1].visible, probes[i].visible
		got.longestGap = max(got.longestGap, to.Sub(from))
		if to.After(switched.Add(-margin)) && from.Before(switched.Add(margin)) {
			got.cutoverGap = max(got.cutoverGap, to.Sub(from))
		}
	}
	return got, err
}

// awaitSwitch returns when the view's definition has changed.
func (d *dataset) awaitSwitch(ctx context.Context) (time.Time, error) {
	var first string
	err := await(ctx, "the cutover", func() (bool, error) {
		var current string
		err := d.db.QueryRow(ctx, "SELECT pg_get_viewdef($1)", view).Scan(&current)
		first = cmp.Or(first, current)
		return current != first, err
	})
	return time.Now(), err
}
