package projector

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// Ping reports, within seconds and in one line, why the database or a topic cannot be reached.
func (p *Projector) Ping(ctx context.Context) error {
	_, err := p.describe(ctx)
	return err
}

// PingDatabase is Ping for the database alone.
func (p *Projector) PingDatabase(ctx context.Context) error { return p.store.Ping(ctx) }

// describe pings both servers, and gives the logs of all topics.
func (p *Projector) describe(ctx context.Context) (logs []source.Log, err error) {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return p.store.Ping(ctx) })
	both.Go(func() (err error) {
		logs, err = p.source.Describe(ctx, p.topics())
		return err
	})
	err = both.Wait()
	return logs, err
}

func (p *Projector) topics() (topics []string) {
	for _, projection := range p.projections {
		topics = append(topics, projection.engine.Model.Topics...)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// own picks the projection's logs from those of all topics.
func (p *Projection) own(logs []source.Log) []source.Log {
	return slices.DeleteFunc(slices.Clone(logs), func(log source.Log) bool { return !slices.Contains(p.engine.Model.Topics, log.Topic) })
}

// start fails on what is wrong with the settings or the declarations. Once it
// has passed, the same failures count as outages and are retried.
func (p *Projector) start(ctx context.Context) ([]source.Log, error) {
	logs, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.store.Install(ctx); err != nil {
		return nil, err
	}
	var faults []error
	for _, projection := range p.projections {
		state, err := p.store.Projection(ctx, projection.Name())
		if err != nil {
			return nil, err
		}
		faults = append(faults, state.CheckModel(projection.engine.Model))
	}
	return logs, errors.Join(faults...)
}

// Run keeps every projection in step until the context ends, and then returns
// nil. It builds what is not built yet, and shares partitions with other instances.
//
// It returns an error only for what is wrong at its start. Afterwards it retries
// the surroundings' faults, and a projection that cannot go on waits for a
// repair while the others do; see [Projector.Status].
func (p *Projector) Run(ctx context.Context) error {
	err := p.run(ctx)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // whatever was cut short is safe to do again
	}
	return err
}

func (p *Projector) run(ctx context.Context) error {
	if _, err := p.start(ctx); err != nil {
		return err
	}
	for _, projection := range p.projections {
		if err := projection.checkName(ctx); err != nil {
			return projection.explain(err)
		}
		projection.setState(starting, nil)
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { p.heartbeat(ctx); return nil })
	for _, projection := range p.projections {
		running.Go(func() error { return projection.serve(ctx) })
		running.Go(func() error { projection.keepTidy(ctx); return nil })
	}
	return running.Wait()
}

func (p *Projection) checkName(ctx context.Context) error {
	state, err := p.engine.Store.Projection(ctx, p.Name())
	if err != nil {
		return err
	}
	view, err := store.ReadView(ctx, p.engine.Store, state)
	if err != nil {
		return err
	}
	return view.CheckOurs(state)
}

// CatchUp brings every projection to the committed end that its topics have
// now, and returns. It reads every partition, whatever else is running. Parked
// events are no error, and one projection's error does not stop the others.
func (p *Projector) CatchUp(ctx context.Context) error {
	logs, err := p.start(ctx)
	if err != nil {
		return err
	}
	errs := make([]error, len(p.projections))
	var running sync.WaitGroup
	for i, projection := range p.projections {
		running.Go(func() { errs[i] = projection.explain(projection.catchUp(ctx, projection.own(logs))) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// Migrate does all the DDL that these declarations need, so that Run can work
// under a role that may do none. If writer is not empty, it grants that role what Run needs.
func (p *Projector) Migrate(ctx context.Context, writer string) error {
	if err := p.store.Ping(ctx); err != nil {
		return err
	}
	for _, projection := range p.projections {
		if err := projection.steward.Migrate(ctx); err != nil {
			return projection.explain(err)
		}
	}
	if writer == "" {
		return nil
	}
	return p.store.Run(ctx, store.GrantScript(writer))
}

// MigrationSQL gives what Migrate would run, as one transaction for psql, and changes nothing.
func (p *Projector) MigrationSQL(ctx context.Context, writer string) (string, error) {
	if err := p.store.Ping(ctx); err != nil {
		return "", err
	}
	install, err := store.InstallScript(ctx, p.store)
	if err != nil {
		return "", err
	}
	sql := "BEGIN;\n" + install.String()
	for _, projection := range p.projections {
		statements, err := projection.steward.MigrationSQL(ctx)
		if err != nil {
			return "", projection.explain(err)
		}
		sql += statements
	}
	if writer != "" {
		sql += store.GrantScript(writer).String()
	}
	return sql + "COMMIT;\n", nil
}
