package replay

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/pipeline"
)

// Steward does the rebuilding that a service needs for itself. Only package
// projector can make one.
type Steward struct{ *Rebuilder }

// NewSteward makes a Steward that works within a memory budget, in bytes.
func NewSteward(engine *pipeline.Engine, memory int, keepPrevious time.Duration) Steward {
	return Steward{&Rebuilder{engine, memory, keepPrevious}}
}

// Upgrade is the Replay that a service makes by itself: only if its revision is
// the first or a higher one, and was not rolled back from. A caller that will
// not go on writing says so, and then cannot take the view from one that does.
func (s Steward) Upgrade(ctx context.Context, willWrite bool, onCommit func(pipeline.Commit)) error {
	j := s.newJob(Options{})
	j.onlyUpgrade, j.willWrite, j.onCommit = true, willWrite, onCommit
	return s.engine.Lead(ctx, j.rebuild)
}

// Tidy does what earlier cutovers left for later: it ends the bridge for old
// snapshots, and drops generations that have expired.
func (s Steward) Tidy(ctx context.Context) { s.tidy(ctx) }
