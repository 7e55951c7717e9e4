package pipeline

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// Crew is several writers that split a generation's partitions, as instances
// would. One backend keeping up a table's indexes is slower than decoding.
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
// for one batch at a time, with the lag of the whole crew.
func (c *Crew) Advance(ctx context.Context, goals []Goal, onCommit func(Commit)) error {
	size := min(c.size, len(goals))
	if len(c.writers) != size {
		c.writers = make([]*Writer, size)
		for i := range c.writers {
			c.writers[i] = c.engine.Writer(c.Generation, c.memory/size)
		}
	}
	var reporting sync.Mutex
	lags := make([]int64, size)
	all, ctx := errgroup.WithContext(ctx)
	for i, w := range c.writers {
		w.OnCommit = func(commit Commit) {
			reporting.Lock()
			defer reporting.Unlock()
			lags[i], commit.Lag = commit.Lag, 0
			for _, lag := range lags {
				commit.Lag += lag
			}
			onCommit(commit)
		}
		all.Go(func() error { return w.Advance(ctx, goals[i*len(goals)/size:(i+1)*len(goals)/size]) })
	}
	return all.Wait()
}
