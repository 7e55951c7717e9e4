package replay

import (
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// Verification is how the view compares with the log.
type Verification struct {
	Missing   int64 `json:"missing"`   // rows that the log gives and the view lacks
	Extra     int64 `json:"extra"`     // rows that the view has and the log does not give
	Different int64 `json:"different"` // rows in both, with other values

	// The log cannot vouch for these, so they are not differences.
	Imported     int64 `json:"imported"`
	OlderThanLog int64 `json:"older_than_log"` // only under PartialHistory

	// Differences holds the first of them, in key order.
	Differences []Difference `json:"differences"`
}

// Difference is one key on which the view and the log disagree.
type Difference struct {
	Kind    string   `json:"kind"` // missing, extra or different
	Key     []string `json:"key"`
	Columns []string `json:"columns,omitempty"` // those that differ
}

// Count counts the differences.
func (v Verification) Count() int64 { return v.Missing + v.Extra + v.Different }

// VerifyOptions tune one verification.
type VerifyOptions struct {
	// Limit is the most differences to list. All are counted. Default: 100.
	Limit    int
	Progress func(Progress)
}

// Verify compares one snapshot of the view with the log up to that snapshot's
// checkpoints. It changes nothing, and is exact while services write.
func (r *Rebuilder) Verify(ctx context.Context, options VerifyOptions) (Verification, error) {
	v := verifier{job: r.newJob(Options{Progress: options.Progress}), limit: options.Limit}
	if v.limit <= 0 {
		v.limit = 100
	}
	err := v.Retry(ctx, func() error {
		p, err := v.Store.Projection(ctx, v.Model.Name)
		if err != nil {
			return err
		}
		if v.served, err = p.ServedTo(v.Model); err != nil {
			return err
		}
		v.writer = v.Writer(v.served, v.memory)
		v.writer.OnRead = func(done, total int64) { v.Progress(Progress{Loading, done, total}) }
		return v.writer.Persevere(ctx, func() error { return v.verify(ctx) })
	})
	return v.found, err
}

type verifier struct {
	*job
	limit int
	found Verification
}

func (v *verifier) verify(ctx context.Context) error {
	tx := v.Store.Begin(store.Snapshot)
	defer tx.Rollback(ctx)
	checkpoints, err := store.Checkpoints(ctx, tx, v.served)
	if err != nil {
		return err
	}
	if err := v.describe(ctx); err != nil {
		return err
	}
	logs := slices.DeleteFunc(v.logs, func(log source.Log) bool { return checkpoints[log.Partition].Stream == 0 })
	for _, log := range logs {
		if lost := pipeline.LostHistory(checkpoints[log.Partition], log); lost != nil {
			return lost
		}
	}
	scratch, err := v.writer.UseScratch(ctx, tx)
	if err != nil {
		return err
	}
	compareAt := func(until func(source.Log) int64) error {
		if err := v.writer.AdvanceIn(ctx, tx, pipeline.Goals(logs, until)); err != nil {
			return err
		}
		v.Progress(Progress{Stage: Comparing})
		v.found = Verification{Differences: []Difference{}}
		return tx.Compare(ctx, v.served, scratch, v.starts(checkpoints), v.note)
	}
	if err := compareAt(func(log source.Log) int64 { return checkpoints[log.Partition].Offset }); err != nil {
		return err
	}
	if v.found.Count() == 0 || !slices.ContainsFunc(logs, func(log source.Log) bool { return log.Compacted }) {
		return nil
	}
	// Compaction may have removed a row's event for the sake of one past the checkpoints.
	ends, err := v.Source.Describe(ctx, v.Model.Topics)
	if err != nil {
		return err
	}
	return compareAt(func(log source.Log) int64 {
		return ends[slices.IndexFunc(ends, func(end source.Log) bool { return end.Partition == log.Partition })].End
	})
}

// starts gives the first offset that was read of each stream, if rows from
// before it are to be counted apart.
func (v *verifier) starts(checkpoints map[source.Partition]store.Checkpoint) map[int32]int64 {
	if !v.Model.PartialHistory {
		return nil
	}
	starts := map[int32]int64{}
	for partition, start := range v.writer.Starts() {
		starts[checkpoints[partition].Stream] = start
	}
	return starts
}

func (v *verifier) note(d store.Difference) {
	found := &v.found
	counts := map[string]*int64{
		"missing": &found.Missing, "extra": &found.Extra, "different": &found.Different, "imported": &found.Imported, "older": &found.OlderThanLog,
	}
	before := found.Count()
	if *counts[d.Kind]++; found.Count() > before && len(found.Differences) < v.limit {
		found.Differences = append(found.Differences, Difference(d))
	}
}
