package projector

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
)

const (
	publishInterval = time.Second
	publishTimeout  = 2 * time.Second
)

// offsets copies checkpoints to Kafka, after the database has them. They are
// for lag tools only: Ratchet never reads them, so losing one loses nothing.
type offsets struct {
	news chan struct{} // nil unless keepPublished runs

	mu        sync.Mutex
	positions map[source.Partition]source.Position
}

type commitFunc func(context.Context, []source.Position) error

func (o *offsets) note(positions []source.Position) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.positions == nil {
		o.positions = map[source.Partition]source.Position{}
	}
	for _, position := range positions {
		if o.positions[position.Partition] != position {
			o.positions[position.Partition] = position
			wake(o.news)
		}
	}
}

func wake(news chan<- struct{}) {
	select {
	case news <- struct{}{}:
	default:
	}
}

// publish works also once the context has ended.
func (o *offsets) publish(ctx context.Context, logger hclog.Logger, commit commitFunc) {
	o.mu.Lock()
	positions := slices.Collect(maps.Values(o.positions))
	o.mu.Unlock()
	if len(positions) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	if err := commit(ctx, positions); err != nil {
		logger.Debug("cannot commit offsets to Kafka", "error", err)
		wake(o.news)
	}
}

func (o *offsets) keepPublished(ctx context.Context, logger hclog.Logger, commit commitFunc) {
	for ctx.Err() == nil {
		select {
		case <-o.news:
			_ = pipeline.Sleep(ctx, publishInterval) // an early end only publishes sooner
		case <-ctx.Done():
		}
		o.publish(ctx, logger, commit)
	}
}
