package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// follow writes this instance's share of the partitions for as long as its revision is served.
func (p *Projection) follow(ctx context.Context, state *store.Projection) error {
	logs, err := p.engine.Source.Describe(ctx, p.engine.Model.Topics)
	if err != nil {
		return err
	}
	crew, err := p.open(ctx, state, logs)
	if err != nil {
		return err
	}
	group, err := p.group(ctx)
	if err != nil {
		return err
	}
	p.setState(running, nil)
	return p.engine.Source.Join(ctx, group, p.engine.Model.Topics, func(ctx context.Context, member *source.Membership) error {
		p.engine.Logger.Info("assigned", "partitions", fmt.Sprint(member.Partitions))
		f := &follower{Projection: p, member: member, crew: crew, offsets: offsets{news: make(chan struct{}, 1)}}
		ctx, stop := context.WithCancel(ctx)
		var publishing sync.WaitGroup
		defer publishing.Wait()
		defer stop()
		publishing.Go(func() { f.offsets.keepPublished(ctx, p.engine.Logger, member.Commit) })
		return f.run(ctx)
	})
}

// follower is a projection's work for one assignment. Faults, pauses and
// cutovers do not end it, so they cause no rebalance.
type follower struct {
	*Projection
	member  *source.Membership
	crew    *pipeline.Crew
	offsets offsets
}

func (f *follower) run(ctx context.Context) error {
	for served := true; served; {
		err := f.engine.Retry(ctx, func() (err error) {
			if served, err = f.findServed(ctx); err != nil || !served {
				return err
			}
			return f.write(ctx)
		})
		if _, full := errors.AsType[*pipeline.PausedError](err); full {
			f.setState(paused, err)
			err = f.awaitRoom(ctx)
		}
		if err != nil && !errors.Is(err, pipeline.ErrSuperseded) {
			return err
		}
	}
	return pipeline.ErrSuperseded
}

// findServed moves the crew to the served generation, if that is of its revision.
func (f *follower) findServed(ctx context.Context) (bool, error) {
	state, err := f.engine.Store.Projection(ctx, f.Name())
	if err != nil {
		return true, err
	}
	served := state.In(store.Served)
	if served == nil || !served.BuiltFrom(f.engine.Model) {
		return false, nil
	}
	if !served.CreatedAt.Equal(f.crew.Generation.CreatedAt) {
		f.crew = f.newCrew(served)
	}
	return true, nil
}

func (f *follower) write(ctx context.Context) error {
	if len(f.member.Partitions) == 0 {
		f.setState(running, nil)
		return pipeline.Sleep(ctx, store.HeartbeatInterval)
	}
	logs, err := f.engine.Source.Describe(ctx, f.engine.Model.Topics)
	if err != nil {
		return err
	}
	logs = slices.DeleteFunc(logs, func(log source.Log) bool { return !slices.Contains(f.member.Partitions, log.Partition) })
	if len(logs) < len(f.member.Partitions) {
		return errors.New("an assigned partition is not in the topic's metadata")
	}
	return f.crew.Advance(ctx, pipeline.Goals(logs, pipeline.Forever), func(c pipeline.Commit) {
		f.setState(running, nil)
		f.committed(c)
		f.offsets.note(c.Positions)
	})
}

func (f *follower) awaitRoom(ctx context.Context) error {
	for {
		if err := pipeline.Sleep(ctx, watchInterval); err != nil {
			return err
		}
		if held, err := store.CountLetters(ctx, f.engine.Store, f.crew.Generation); err != nil || held < f.engine.MaxDeadLetters {
			return nil //nolint:nilerr // the next write meets the same fault, and reports it
		}
	}
}
