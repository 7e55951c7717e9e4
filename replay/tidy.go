package replay

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/store"
)

// tidyPatience is how long tidying waits for old snapshots before it leaves the bridge for next time.
const tidyPatience = 2 * time.Second

// tidy only logs, as nothing depends on when it succeeds.
func (r *Rebuilder) tidy(ctx context.Context) {
	if err := r.tryTidying(ctx); err != nil && ctx.Err() == nil {
		r.engine.Logger.Debug("tidying is left for later", "error", err)
	}
}

func (r *Rebuilder) tryTidying(ctx context.Context) error {
	p, err := r.engine.Store.Projection(ctx, r.engine.Model.Name)
	if err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, tidyPatience)
	defer cancel()
	if err := r.endBridge(patient, p); err != nil {
		return err
	}
	for _, g := range p.Generations {
		if g.IsDue() {
			if err := r.remove(ctx, g); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Rebuilder) endBridge(ctx context.Context, p *store.Projection) error {
	if p.BridgedAt == nil {
		return nil
	}
	if err := r.waitOutSnapshots(ctx); err != nil {
		return err
	}
	if err := r.engine.Store.Straighten(ctx, p); !store.IsSuperseded(err) {
		return err
	}
	return pipeline.ErrSuperseded
}

// waitOutSnapshots waits until every snapshot that is open now has ended.
func (r *Rebuilder) waitOutSnapshots(ctx context.Context) error {
	const poll, tellAfter = 10 * time.Millisecond, 8
	open, err := r.engine.Store.OpenSnapshots(ctx)
	for round := 0; err == nil; round++ {
		var waiting bool
		if waiting, err = r.engine.Store.StillOpen(ctx, open); err != nil || !waiting {
			break
		}
		if round == tellAfter {
			r.engine.Logger.Info("waiting for transactions whose snapshots are older than the new generation")
		}
		err = pipeline.Sleep(ctx, poll<<min(round, 6))
	}
	return err
}

func (r *Rebuilder) remove(ctx context.Context, g *store.Generation) error {
	if err := r.engine.Store.Expire(ctx, g); err != nil {
		return err
	}
	return r.engine.Store.Drop(ctx, g)
}

// Abandon drops the generation that an interrupted rebuild left, and returns
// its number, or 0 if there was none.
func (r *Rebuilder) Abandon(ctx context.Context) (int, error) { return r.drop(ctx, store.Building) }

// DropPrevious drops the generation kept for a rollback without waiting for it
// to expire, and returns its number, or 0 if there was none.
func (r *Rebuilder) DropPrevious(ctx context.Context) (int, error) {
	return r.drop(ctx, store.Previous)
}

func (r *Rebuilder) drop(ctx context.Context, state store.State) (number int, err error) {
	err = r.engine.Lead(ctx, func(ctx context.Context, p *store.Projection) error {
		if g := p.In(state); g != nil {
			number = g.Number
		}
		if state == store.Previous {
			if err := r.endBridge(ctx, p); err != nil {
				return err
			}
		}
		for _, g := range p.Generations {
			if g.Number == number {
				return r.remove(ctx, g)
			}
		}
		return nil
	})
	return number, err
}
