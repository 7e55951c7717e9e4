// Package projector is the service that keeps projections in step with Kafka.
//
// Declare projections with package schema, make a [Projector] and run it:
//
//	p, err := projector.New(projector.Config{Brokers: brokers, DatabaseURL: url}, customers)
//	if err != nil {
//		return err
//	}
//	defer p.Close()
//	return p.Run(ctx)
//
// Any number of instances may run at once. [Projector.Projection] leads to
// rebuilds, dead letters and repairs, and [WaitFor] lets a caller read its own
// writes. Package cmd puts all of it on a command line.
package projector

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/replay"
	"github.com/ratchet/ratchet/schema"
)

// DeclarationError lists every fault in the declarations. It also reports a
// model that changed without a higher revision.
type DeclarationError = model.DeclarationError

// Projector runs projections on shared connections and a shared memory budget.
// It is safe for concurrent use.
type Projector struct {
	config      Config
	store       *store.Store
	source      *source.Client
	projections []*Projection
	metrics     *metrics
	// news wakes the heartbeat when a projection's state changes.
	news chan struct{}
}

// Projection is one of a Projector's projections.
type Projection struct {
	*replay.Rebuilder
	steward   replay.Steward
	projector *Projector
	engine    *pipeline.Engine
	activity  activity
}

// New checks the declarations and the configuration. It does not connect.
func New(config Config, declarations ...schema.Declaration) (*Projector, error) {
	if len(declarations) == 0 {
		return nil, errors.New("no projection is declared")
	}
	models, err := model.Compile(declarations...)
	if err != nil {
		return nil, err
	}
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}
	p := &Projector{config: config, news: make(chan struct{}, 1)}
	if p.store, err = store.Open(config.DatabaseURL, config.MaxConnections); err != nil {
		return nil, err
	}
	p.source = source.New(source.Config{
		Brokers: config.Brokers, TLS: config.TLS, SASL: config.SASL, Logger: config.Logger, SessionTimeout: config.SessionTimeout,
	})
	leaders := semaphore.NewWeighted(int64(p.leaders()))
	for _, m := range models {
		projection := &Projection{projector: p}
		projection.engine = &pipeline.Engine{
			Model: m, Store: p.store, Source: p.source, Logger: config.Logger.With("projection", m.Name),
			MaxEventBytes: config.MaxEventBytes, MaxDeadLetters: config.MaxDeadLetters, Leaders: leaders, Retried: projection.retried,
		}
		projection.steward = replay.NewSteward(projection.engine, config.ReplayMemory, config.KeepPrevious)
		projection.Rebuilder = projection.steward.Rebuilder
		p.projections = append(p.projections, projection)
	}
	if p.metrics, err = newMetrics(p); err != nil {
		p.store.Close()
		p.source.Close()
		return nil, err
	}
	return p, nil
}

// leaders is how many projections may be rebuilt at once.
func (p *Projector) leaders() int { return max(p.config.MaxConnections/5, 1) }

// Close closes the connections. Call it after everything else has returned.
func (p *Projector) Close() {
	p.metrics.close()
	p.source.Close()
	p.store.Close()
}

// Projection finds a projection by its name.
func (p *Projector) Projection(name string) (*Projection, error) {
	var names []string
	for _, projection := range p.projections {
		if projection.Name() == name {
			return projection, nil
		}
		names = append(names, projection.Name())
	}
	return nil, fmt.Errorf("no projection is named %q; there are: %s", name, strings.Join(names, ", "))
}

// Name is the projection's name, which is also its view's.
func (p *Projection) Name() string { return p.engine.Model.Name }

// explain names the projection in its error, and adds the way out where there is one.
func (p *Projection) explain(err error) error {
	if lost, ok := errors.AsType[*source.HistoryError](err); ok {
		if lost.Cause == source.Compacted {
			return fmt.Errorf("%s: %w. Recover with `replay %[1]s --trust-log`", p.Name(), err)
		}
		return fmt.Errorf("%s: %w. Recover with `replay %[1]s --keep-newer`, or with --trust-log to drop the rows that the log no longer gives", p.Name(), err)
	}
	if _, ok := errors.AsType[*model.HaltError](err); ok {
		return fmt.Errorf("%s: stopped %w. `exclude %[1]s` steps over events", p.Name(), err)
	}
	if _, ok := errors.AsType[*DeclarationError](err); ok || err == nil {
		return err
	}
	return fmt.Errorf("%s: %w", p.Name(), err)
}
