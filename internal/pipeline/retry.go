package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// IsSurroundings reports that an error is the surroundings' fault: the broker,
// the database or a registry. Such an error is retried.
func IsSurroundings(err error) bool {
	return err != nil && !errors.Is(err, ErrSuperseded) && !errors.Is(err, store.ErrBusy) &&
		!is[*source.HistoryError](err) && !is[*IncompleteError](err) && !is[*PausedError](err) && !is[*store.ObstacleError](err) &&
		!is[*model.HaltError](err) && !is[*model.DeclarationError](err) && !is[*model.Fault](err)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Retry runs work until it ends in something other than the surroundings'
// fault, backing off and saying so each time.
func (e *Engine) Retry(ctx context.Context, work func() error) error {
	const longest = 3 * time.Second
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 50*time.Millisecond, longest
	for {
		began := time.Now()
		err := work()
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !IsSurroundings(err) {
			return err
		}
		if time.Since(began) > longest {
			delays.Reset()
		}
		delay := delays.NextBackOff()
		e.Logger.Warn("retrying", "in", delay.Round(time.Millisecond), "error", err)
		if e.Retried != nil {
			e.Retried(err)
		}
		if store.IsLockTimeout(err) {
			e.EndFrozenWriters(ctx)
		}
		if err := Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// Lead runs work under the projection's lease, with the projection as it then
// stands, and again after each of the surroundings' faults.
func (e *Engine) Lead(ctx context.Context, work func(context.Context, *store.Projection) error) error {
	led := false
	return e.Retry(ctx, func() error {
		if err := e.Leaders.Acquire(ctx, 1); err != nil {
			return err
		}
		defer e.Leaders.Release(1)
		if err := e.Store.Install(ctx); err != nil {
			return err
		}
		err := e.Store.WithLease(ctx, e.Model.Name, func(ctx context.Context) error {
			led = true
			p, err := e.Store.Projection(ctx, e.Model.Name)
			if err != nil {
				return err
			}
			return work(ctx, p)
		})
		if led && errors.Is(err, store.ErrBusy) {
			return errors.New("the lease is still held, perhaps by the connection that was lost")
		}
		return err
	})
}

// EndFrozenWriters clears the way after a lock was not granted.
func (e *Engine) EndFrozenWriters(ctx context.Context) {
	if ended, err := e.Store.EndFrozenWriters(ctx, e.Model.Name); err != nil {
		e.Logger.Warn("cannot end the backend of a frozen writer", "error", err)
	} else if ended > 0 {
		e.Logger.Warn("ended the backend of a frozen writer", "backends", ended)
	}
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
