package replay

import (
	"context"
	"errors"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

func (j *job) rebuild(ctx context.Context, p *store.Projection) error {
	if j.start(p) {
		return j.finish(ctx)
	}
	if err := p.CheckModel(j.Model); err != nil || j.onlyUpgrade && !p.Awaits(j.Model.Revision) {
		return err
	}
	if err := j.prepare(ctx, p.NextGeneration(j.Model)); err != nil {
		return err
	}
	if err := j.checkFirstBuild(ctx); err != nil {
		return err
	}
	if err := j.resumeOrCreate(ctx); err != nil {
		return err
	}
	err := j.build(ctx)
	if err == nil {
		err = j.serve(ctx)
	}
	if _, full := errors.AsType[*pipeline.PausedError](err); full {
		j.discard(ctx, j.next)
		return refuse("the rebuild would park more than %d events: mend the mapper or exclude the events, or raise --max-dead-letters", j.MaxDeadLetters)
	}
	_, lost := errors.AsType[*source.HistoryError](err)
	if refused, _ := errors.AsType[*RefusedError](err); lost || refused != nil && len(refused.Losses) > 0 || j.seed != nil && err != nil {
		// Resuming it would bring back the work of a mapper, or of a log, that has been mended since.
		j.discard(ctx, j.next)
	}
	if lost && j.served != nil {
		return errors.New("the log changed during the rebuild, which starts over")
	}
	return err
}

func (j *job) checkFirstBuild(ctx context.Context) error {
	if j.served != nil {
		if checkpoints, err := store.Checkpoints(ctx, j.Store, j.served); err != nil || len(checkpoints) > 0 {
			return err
		}
	}
	if j.Policy == TrustLog || j.seed != nil {
		return nil
	}
	return j.CheckWhole(j.logs)
}

func (j *job) resumeOrCreate(ctx context.Context) error {
	if building := j.projection.In(store.Building); building != nil {
		resumable, err := j.canResume(ctx, building)
		if err != nil {
			return err
		}
		if resumable {
			j.Logger.Info("resuming", "generation", building.Number)
			j.write(building)
			return nil
		}
		j.discard(ctx, building)
	}
	return j.create(ctx)
}

func (j *job) canResume(ctx context.Context, building *store.Generation) (bool, error) {
	if !building.BuiltFrom(j.Model) || building.CarriedUnder != "" && building.CarriedUnder != j.carryPolicy() {
		return false, nil
	}
	checkpoints, err := store.Checkpoints(ctx, j.Store, building)
	for _, log := range j.logs {
		if c, ok := checkpoints[log.Partition]; ok && pipeline.LostHistory(c, log) != nil {
			return false, nil
		}
	}
	return true, err
}

func (j *job) create(ctx context.Context) error {
	next := j.projection.NextGeneration(j.Model)
	if err := j.Store.Create(ctx, j.projection, next, j.Model); err != nil {
		return err
	}
	j.projection.LastGeneration = next.Number
	j.Logger.Info("building", "generation", next.Number, "revision", next.Revision)
	j.write(next)
	return nil
}

func (j *job) build(ctx context.Context) error {
	if err := j.fill(ctx); err != nil {
		return err
	}
	j.Progress(Progress{Stage: Indexing})
	if !j.next.Indexed {
		err := j.Store.Index(ctx, j.next)
		if store.IsRejected(err) {
			err = j.fillIndexed(ctx)
		}
		if err != nil {
			return err
		}
		j.write(j.next) // a writer that knows of the indexes
	}
	return j.Store.Analyze(ctx, j.next)
}

func (j *job) fill(ctx context.Context) error {
	if err := j.load(ctx); err != nil || j.seed == nil {
		return err
	}
	j.Progress(Progress{Stage: Importing})
	return j.seed(ctx, j.writer)
}

// fillIndexed starts over with the indexes in place, after one of them could
// not take some row. The writer then finds the events at fault and parks them.
func (j *job) fillIndexed(ctx context.Context) error {
	j.Logger.Warn("an index rejects some rows; loading again with the indexes in place")
	j.discard(ctx, j.next)
	j.result = Result{}
	if err := j.create(ctx); err != nil {
		return err
	}
	if err := j.Store.Index(ctx, j.next); err != nil {
		return err
	}
	return j.fill(ctx)
}

// discard gives a generation up. If it cannot be dropped now, tidying drops it later.
func (j *job) discard(ctx context.Context, g *store.Generation) {
	if err := j.remove(ctx, g); err != nil {
		j.Logger.Debug("cannot drop a generation yet", "generation", g.Number, "error", err)
	}
}
