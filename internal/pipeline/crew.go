package pipeline

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// A crew splits up at a lag of splitAt offsets, and joins again below joinAt.
const splitAt, joinAt = 20_000, 1_000

var errResize = errors.New("the crew changes size")

// Crew is several writers that split a generation's partitions, as instances
// would. One backend keeping up a table's indexes is slower than decoding.
// They do so only under a backlog: at the log's end, one writer's few larger
// transactions cost less and show sooner.
type Crew struct {
	Generation *store.Generation

	engine  *Engine
	memory  int
	size    int
	writers []*Writer
}

// Crew makes a crew of up to size writers, which share a memory budget in bytes.
func (e *Engine) Crew(g *store.Generation, memory, size int) *Crew {
	const leastMemory = 32 << 20
	return &Crew{Generation: g, engine: e, memory: memory, size: max(min(size, memory/leastMemory), 1)}
}

// Start gives the generation a checkpoint on each log that has none.
func (c *Crew) Start(ctx context.Context, logs []source.Log) error {
	_, err := c.engine.Writer(c.Generation, c.memory).checkpoints(ctx, nil, logs)
	return err
}

// Advance is [Writer.Advance], for logs that Start has seen. It calls onCommit
// for one batch at a time, with the lag of the whole crew. When following, it
// returns nil to be called again with a fresh description of the logs.
func (c *Crew) Advance(ctx context.Context, goals []Goal, onCommit func(Commit)) error {
	for {
		if err := c.advance(ctx, goals, onCommit); !errors.Is(err, errResize) {
			return err
		}
		if goals[0].Until == source.Forever {
			return nil
		}
	}
}

func (c *Crew) advance(ctx context.Context, goals []Goal, onCommit func(Commit)) error {
	checkpoints, err := store.Checkpoints(ctx, c.engine.Store, c.Generation)
	if err != nil {
		return err
	}
	lagOf := func(goals []Goal) (lag int64) {
		for _, goal := range goals {
			lag += max(goal.End-checkpoints[goal.Partition].Offset, 0)
		}
		return lag
	}
	most, lag := min(c.size, len(goals)), lagOf(goals)
	size := most
	if lag < splitAt {
		size = min(most, 1)
	}
	c.resize(size)

	var reporting sync.Mutex
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	all, working := errgroup.WithContext(ctx)
	for i, w := range c.writers {
		own := goals[i*len(goals)/size : (i+1)*len(goals)/size]
		ownLag := lagOf(own)
		w.OnCommit = func(commit Commit) {
			reporting.Lock()
			defer reporting.Unlock()
			lag, ownLag = lag-ownLag+commit.Lag, commit.Lag
			commit.Lag = lag
			onCommit(commit)
			if size > 1 && !w.aloneUntil.IsZero() {
				c.size = 1 // keys are spread over partitions, so the writers only get in each other's way
				end(errResize)
			}
			if own[0].Until == source.Forever && (size < most && lag >= splitAt || size > 1 && lag < joinAt) {
				end(errResize)
			}
		}
		all.Go(func() error { return w.Advance(working, own) })
	}
	if err := all.Wait(); !errors.Is(context.Cause(ctx), errResize) {
		return err
	}
	return errResize
}

func (c *Crew) resize(size int) {
	if len(c.writers) == size {
		return
	}
	c.writers = make([]*Writer, size)
	for i := range c.writers {
		c.writers[i] = c.engine.Writer(c.Generation, c.memory/size)
	}
}
