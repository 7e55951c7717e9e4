package projector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/replay"
)

const (
	// watchInterval is how often a projection that is not writing looks for a reason to.
	watchInterval = time.Second
	// obstacleInterval is how often it tries again what a person may have mended unseen.
	obstacleInterval = 30 * time.Second
	tidyInterval     = time.Minute
)

// serve builds, follows or stands by, as the database's state requires.
func (p *Projection) serve(ctx context.Context) error {
	for ctx.Err() == nil {
		var state *store.Projection
		err := p.engine.Retry(ctx, func() (err error) {
			if state, err = p.engine.Store.Projection(ctx, p.Name()); err != nil {
				return err
			}
			return p.act(ctx, state)
		})
		_, undeclarable := errors.AsType[*DeclarationError](err)
		switch {
		case ctx.Err() != nil, err == nil, errors.Is(err, pipeline.ErrSuperseded):
		case undeclarable && !p.activity.isReady():
			return err
		default:
			p.setState(stopped, p.explain(err))
			p.awaitChange(ctx, state, patienceWith(err))
		}
	}
	return nil
}

// patienceWith is how long to wait for a rebuild or an amendment before trying again.
func patienceWith(err error) time.Duration {
	if _, refused := errors.AsType[*replay.RefusedError](err); refused {
		return 24 * time.Hour // trying again means another whole build
	}
	return obstacleInterval
}

func (p *Projection) act(ctx context.Context, state *store.Projection) error {
	revision := p.engine.Model.Revision
	if state.Awaits(revision) {
		p.setState(building, nil)
		return p.upgrade(ctx, true)
	}
	if served := state.In(store.Served); served.Revision != revision {
		p.setState(standby, fmt.Errorf("revision %d is served; `rollback` or `replay` from this binary returns to revision %d", served.Revision, revision))
		p.awaitChange(ctx, state, obstacleInterval)
		return nil
	}
	return p.follow(ctx, state)
}

// upgrade builds the declared revision, or gives way to the process that is doing so.
func (p *Projection) upgrade(ctx context.Context, willWrite bool) error {
	config := p.projector.config
	// Few projections are built at a time, so each can have more than its share.
	memory := max(p.memory(), config.Memory/2/p.projector.leaders())
	err := replay.NewSteward(p.engine, memory, config.KeepPrevious).Upgrade(ctx, willWrite, p.committed)
	if errors.Is(err, replay.ErrBusy) {
		return pipeline.Sleep(ctx, watchInterval/4)
	}
	return err
}

// memory is a fixed share, so that a stuck projection cannot starve the others.
func (p *Projection) memory() int { return p.projector.config.Memory / len(p.projector.projections) }

// awaitChange waits until another generation is served or the projection is amended.
func (p *Projection) awaitChange(ctx context.Context, before *store.Projection, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	served := func(p *store.Projection) int {
		if g := p.In(store.Served); g != nil {
			return g.Number
		}
		return 0
	}
	for pipeline.Sleep(ctx, watchInterval) == nil {
		now, err := p.engine.Store.Projection(ctx, p.Name())
		if err == nil && (served(now) != served(before) || now.Amendments != before.Amendments) {
			return
		}
	}
}

// newCrew gives a projection a second writer where the pool has room for that.
func (p *Projection) newCrew(served *store.Generation) *pipeline.Crew {
	return p.engine.Crew(served, p.memory(), min(p.projector.config.MaxConnections/2/len(p.projector.projections), 2))
}

// open makes ready to write the served generation, and restores its view if that was dropped.
func (p *Projection) open(ctx context.Context, state *store.Projection, logs []source.Log) (*pipeline.Crew, error) {
	served, err := state.ServedTo(p.engine.Model)
	if err != nil {
		return nil, err
	}
	view, err := store.ReadView(ctx, p.engine.Store, state)
	if err == nil {
		err = view.CheckOurs(state)
	}
	if err == nil && !view.Exists {
		err = p.engine.Store.Straighten(ctx, state)
	}
	crew := p.newCrew(served)
	if err == nil {
		err = crew.Start(ctx, logs)
	}
	return crew, err
}

// group is the consumer group. Two databases fed from one topic must not share one.
func (p *Projection) group(ctx context.Context) (string, error) {
	identity, err := p.engine.Store.Identity(ctx)
	return fmt.Sprintf("ratchet.%s.r%d.%s", p.Name(), p.engine.Model.Revision, identity), err
}

func (p *Projection) catchUp(ctx context.Context, logs []source.Log) error {
	var offsets offsets
	for done := false; !done; {
		err := p.engine.Retry(ctx, func() error {
			state, err := p.engine.Store.Projection(ctx, p.Name())
			if err != nil {
				return err
			}
			if state.Awaits(p.engine.Model.Revision) {
				return p.upgrade(ctx, false)
			}
			crew, err := p.open(ctx, state, logs)
			if err != nil {
				return err
			}
			err = crew.Advance(ctx, pipeline.Goals(logs, pipeline.End), func(c pipeline.Commit) { p.committed(c); offsets.note(c.Positions) })
			done = err == nil
			return err
		})
		if err != nil && !errors.Is(err, pipeline.ErrSuperseded) {
			return err
		}
	}
	if group, err := p.group(ctx); err == nil {
		offsets.publish(ctx, p.engine.Logger, func(ctx context.Context, positions []source.Position) error {
			return p.engine.Source.Commit(ctx, group, positions)
		})
	}
	p.steward.Tidy(ctx)
	return nil
}

func (p *Projection) keepTidy(ctx context.Context) {
	for delay := watchInterval; pipeline.Sleep(ctx, delay) == nil; delay = tidyInterval {
		p.steward.Tidy(ctx)
	}
}
