package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// probesPerSecond is how many of a stream's events are watched for. Watching all would load the database.
const probesPerSecond = 500

// A probe is a customer event on its way to becoming a row.
type probe struct {
	snapshot
	published, visible time.Time
}

// stream continues the history at a steady rate for as long as during runs, and
// returns probes in the order in which they showed in the table.
func (d *dataset) stream(ctx context.Context, table string, perSecond int, during func(context.Context) error) ([]probe, error) {
	p, err := d.newPublisher(kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	probes := make(chan probe, 600*probesPerSecond)
	group.Go(func() error {
		defer close(finished)
		return during(groupCtx)
	})
	group.Go(func() error {
		defer close(probes)
		start, sent := time.Now(), 0
		for tick := time.Tick(time.Millisecond); ; {
			select {
			case <-finished:
				return p.close()
			case <-tick:
			}
			for due := int(time.Since(start).Seconds() * float64(perSecond)); sent < due; sent++ {
				now := time.Now()
				if s, fresh := p.publishNext(ctx); fresh && sent%(perSecond/probesPerSecond) == 0 {
					probes <- probe{snapshot: s, published: now}
				}
			}
		}
	})
	var seen []probe
	group.Go(func() (err error) {
		seen, err = d.watch(groupCtx, table, probes)
		return err
	})
	err = group.Wait()
	return seen, err
}

// watch reads the table every millisecond until all the probes have shown in it.
func (d *dataset) watch(ctx context.Context, table string, probes <-chan probe) (seen []probe, err error) {
	conn, err := pgx.Connect(ctx, d.url)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	var pending []probe
	for tick := time.Tick(time.Millisecond); ; <-tick {
		for len(pending) == 0 || len(probes) > 0 {
			p, open := <-probes
			if !open {
				return seen, nil
			}
			pending = append(pending, p)
		}
		if time.Since(pending[0].published) > patience {
			return nil, errors.New("an event never showed in " + table)
		}
		ids := make([]string, len(pending))
		for i, p := range pending {
			ids[i] = p.id()
		}
		var id string
		var version int64
		versions := map[string]int64{}
		rows, _ := conn.Query(ctx, "SELECT customer_id, version FROM "+table+" WHERE customer_id = ANY($1)", ids) // ForEachRow reports the error
		if _, err := pgx.ForEachRow(rows, []any{&id, &version}, func() error { versions[id] = version; return nil }); err != nil {
			return nil, err
		}
		now := time.Now()
		pending = slices.DeleteFunc(pending, func(p probe) bool {
			if versions[p.id()] < p.version {
				return false
			}
			p.visible = now
			seen = append(seen, p)
			return true
		})
	}
}

// serve keeps a consumer running during measure. Before and after, it waits until
// the table has caught up with the topic and equals the oracle.
func (d *dataset) serve(ctx context.Context, table string, consume, measure func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(ctx)
	group.Go(func() error {
		if err := consume(serving); serving.Err() == nil {
			return errors.Join(errors.New("the consumer stopped by itself"), err)
		}
		return nil
	})
	caughtUp := func(ctx context.Context) error {
		return await(ctx, table+" to equal the oracle", func() (bool, error) {
			wrong, err := d.wrongRows(ctx, table)
			return wrong == 0, err
		})
	}
	group.Go(func() error {
		defer stop()
		for _, step := range []func(context.Context) error{caughtUp, d.settle, measure, d.writeOracle, caughtUp} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}
