package main

import (
	"context"
	"time"
)

// shapes varies the mixed workload one way at a time.
func shapes(ctx context.Context, r *rig) error {
	base := mixed(r.events)
	workloads := []workload{
		mixed(r.events/5).with("60 columns", func(w *workload) { w.shape = wideShape }),
		mixed(r.events/50).with("20 KB jsonb", func(w *workload) { w.shape = documentShape }),
		base.with("uuid key", func(w *workload) { w.shape = uuidShape }),
		base.with("composite key", func(w *workload) { w.shape = compositeShape }),
		base.with("90% on 10 hot keys", func(w *workload) { w.hot = 0.9 }),
		base.with("delivered twice", func(w *workload) { w.twice = true }),
		base.with("30% deletes", func(w *workload) { w.shape, w.deletes = deletableShape, 0.3 }),
		base.with("1 partition", func(w *workload) { w.partitions = 1 }),
		base.with("64 partitions", func(w *workload) { w.partitions = 64 }),
		base.with("2 ms to the database", func(w *workload) { w.delay = 2 * time.Millisecond }),
	}
	r.table("Other shapes, in events a second", "shape", "events", handBatched, ratchetLive, "ratio", ratchetReplay, "ratio")
	return r.each(ctx, workloads, func(d *dataset) error {
		trials := []trial{d.live(), d.replay()}
		if !r.ratchetOnly {
			trials = append(trials, d.catchUp(handBatched, batched))
		}
		results, err := r.interleave(ctx, trials...)
		if err != nil {
			return err
		}
		peer, live, replay := results[handBatched].rate, results[ratchetLive].rate, results[ratchetReplay].rate
		r.row(d.workload.name, count(float64(d.size())), count(peer), count(live), ratio(live, peer), count(replay), ratio(replay, peer))
		return nil
	})
}
