package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	// frozenAfter is how long a lock's holder may keep PostgreSQL waiting before
	// those behind it end its backend.
	frozenAfter   = 8 * time.Second
	leaseInterval = 2 * time.Second
	leaseTimeout  = 20 * time.Second
)

// Advisory locks queue fairly, so a fence is not starved by a run of writers.
func lockKey(kind, name string) int64 { return int64(xxh3.HashString("ratchet " + kind + " " + name)) }

// holders lists the backends that hold the advisory lock $1.
const holders = `SELECT pid FROM pg_locks
	WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// Enter joins a generation's writers for the rest of the transaction, alone if
// exclusive. The transaction fails unless the generation's state and the
// projection's amendments are still what the caller read.
func (tx *Tx) Enter(g *Generation, amendments int64, exclusive bool) {
	lock := "pg_advisory_xact_lock_shared"
	if exclusive {
		lock = "pg_advisory_xact_lock"
	}
	tx.queue("SELECT pg_advisory_xact_lock_shared($1), "+lock+"($2)", lockKey("projection", g.Projection), lockKey("generation", g.Table))
	latest := ""
	if tx.isolation == Snapshot {
		latest = " FOR SHARE" // fails if the row has changed since the snapshot
	}
	tx.queue(`SELECT _ratchet.expect(
		(SELECT state = $3 AND revision = $4 FROM _ratchet.generations WHERE projection = $1 AND number = $2)
		AND (SELECT amendments = $5 FROM _ratchet.projections WHERE name = $1`+latest+`), '`+codeSuperseded+`')`,
		g.Projection, g.Number, g.State, g.Revision, amendments)
}

// amend waits out a projection's writers, and makes each read its amendments again.
func (tx *Tx) amend(projection string) {
	tx.queue("SELECT pg_advisory_xact_lock($1)", lockKey("projection", projection))
	tx.queue("UPDATE _ratchet.projections SET amendments = amendments + 1 WHERE name = $1", projection)
}

// EndFrozenWriters ends the backends of writers that froze while holding a
// projection's locks. No server timeout ends one that froze in the middle of a COPY.
func (s *Store) EndFrozenWriters(ctx context.Context, projection string) (ended int, err error) {
	return value[int](ctx, s, `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE pid IN (`+holders+`) AND wait_event_type = 'Client' AND state_change < now() - $2::interval`,
		lockKey("projection", projection), frozenAfter)
}

// ErrBusy means that another process holds the projection's lease.
var ErrBusy = errors.New("another replay, rollback, import or retry is at work on it; wait for that to end")

// WithLease runs work as the only one that rebuilds or repairs a projection.
// The lease is a lock in an open transaction, so it ends with its process.
func (s *Store) WithLease(ctx context.Context, projection string, work func(ctx context.Context) error) error {
	tx := s.Begin(ReadCommitted)
	defer tx.Rollback(ctx)
	tx.set("idle_in_transaction_session_timeout", millis(leaseTimeout))
	granted, err := value[bool](ctx, tx, "SELECT pg_try_advisory_xact_lock($1)", lockKey("lease", projection))
	if err != nil {
		return err
	}
	if !granted {
		return ErrBusy
	}
	// A simple query also closes the last portal, whose snapshot would hold back vacuum.
	renew := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), replyTimeout)
		defer cancel()
		return tx.Run(ctx, Script{"SELECT"})
	}
	if err := renew(); err != nil {
		return err
	}
	leased, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer end(nil)
	renewing.Go(func() {
		for leased.Err() == nil {
			select {
			case <-leased.Done():
			case <-time.After(leaseInterval):
				if err := renew(); err != nil {
					end(fmt.Errorf("lost the lease: %w", err))
				}
			}
		}
	})
	if err = work(leased); err != nil && leased.Err() != nil {
		return context.Cause(leased)
	}
	return err
}

// Leased reports whether some process holds a projection's lease.
func (s *Store) Leased(ctx context.Context, projection string) (bool, error) {
	return value[bool](ctx, s, "SELECT EXISTS ("+holders+")", lockKey("lease", projection))
}
