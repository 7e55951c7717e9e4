package replay

import (
	"context"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/store"
)

// ImportOptions tune one import.
type ImportOptions struct {
	// TakeOver lets a first import rename a table that has the projection's
	// name, in the moment that the view appears. The view gets its grants.
	TakeOver bool
	Progress func(Progress)
}

// Imported is what became of a query's rows.
type Imported struct {
	Applied   int64
	Unchanged int64 // the projection has the row at that version or a later one, or has erased it
	Conflicts int64 // the projection has that version with other content, which stays
}

// Import loads the rows of a query, whose columns are named as the model's,
// through the ordering rule. It builds the projection if need be, also from a
// log that has lost its start. Imported rows survive a Replay.
func (r *Rebuilder) Import(ctx context.Context, query string, options ImportOptions) (Imported, error) {
	var counts pipeline.Counts
	j := r.newJob(Options{Progress: options.Progress})
	j.takeOver = options.TakeOver
	j.seed = func(ctx context.Context, w *pipeline.Writer) (err error) {
		counts, err = w.Import(ctx, query)
		return err
	}
	err := j.Lead(ctx, func(ctx context.Context, p *store.Projection) error {
		if j.start(p) || j.served == nil {
			return j.rebuild(ctx, p)
		}
		return j.importServed(ctx)
	})
	return Imported{counts.Applied, counts.Duplicate + counts.Stale + counts.Ignored, counts.Conflict}, err
}

// importServed catches up first: a tombstone that it read later would delete
// an imported row that is newer than the tombstone.
func (j *job) importServed(ctx context.Context) error {
	served, err := j.projection.ServedTo(j.Model)
	if err != nil {
		return err
	}
	checkpoints, err := store.Checkpoints(ctx, j.Store, served)
	if err != nil {
		return err
	}
	if err := j.describe(ctx); err != nil {
		return err
	}
	w := j.Writer(served, j.memory)
	w.SkipLost = len(checkpoints) == 0
	if err := w.Advance(ctx, pipeline.Goals(j.logs, pipeline.End)); err != nil {
		return err
	}
	j.Progress(Progress{Stage: Importing})
	return j.seed(ctx, w)
}
