package replay

import (
	"context"

	"github.com/ratchet/ratchet/internal/store"
)

func (j *job) rollback(ctx context.Context, p *store.Projection) error {
	if j.start(p) {
		return j.finish(ctx)
	}
	previous := p.In(store.Previous)
	switch {
	case previous == nil:
		return obstacle("there is no previous generation to return to; `replay %s`, from a binary of the revision that you want, builds one", p.Name)
	case !previous.BuiltFrom(j.Model):
		return obstacle("the previous generation is of revision %d, and only a binary of that revision can catch it up; this one declares revision %d",
			previous.Revision, j.Model.Revision)
	}
	if err := j.prepare(ctx, previous); err != nil {
		return err
	}
	if err := j.checkExcluded(ctx, previous); err != nil {
		return err
	}
	if building := p.In(store.Building); building != nil {
		j.discard(ctx, building) // it may hold rows carried over from the generation now being left
	}
	j.write(previous)
	if err := j.load(ctx); err != nil {
		return err
	}
	return j.serve(ctx)
}

// checkExcluded refuses a generation that excluded events wrote to. Their
// versions are higher, so the guard would let them through.
func (j *job) checkExcluded(ctx context.Context, g *store.Generation) error {
	amendments, err := store.ReadAmendments(ctx, j.Store, j.Model.Name, nil)
	if err != nil || len(amendments.Exclusions) == 0 {
		return err
	}
	count, err := j.Store.CountExcluded(ctx, g)
	if count > 0 {
		return refuse("excluded events wrote %d rows of the previous generation, which would come back. Run `replay %s` instead", count, j.Model.Name)
	}
	return err
}
