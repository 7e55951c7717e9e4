package replay

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// A cutover that cannot finish within its allowance lets readers and writers
	// go on, and tries again with twice as much.
	firstAllowance = 200 * time.Millisecond
	lastAllowance  = 10 * time.Second
	// cutoverInterval leaves readers the view for most of the time between attempts.
	cutoverInterval = time.Second
	// longestBatch is how long a writer with a backlog may take to reach the fence.
	longestBatch = 5 * time.Second
)

func (j *job) planCutover(ctx context.Context, next *store.Generation) (store.Cutover, error) {
	view, err := store.ReadView(ctx, j.Store, j.projection)
	if err != nil {
		return store.Cutover{}, err
	}
	cutover := store.Cutover{Projection: j.projection, View: view, Next: next, TakeOver: j.takeOver}
	return cutover, cutover.Check()
}

// cutOver follows the log's tail until a cutover gets through.
func (j *job) cutOver(ctx context.Context) error {
	bridged, err := j.provideForOldSnapshots(ctx)
	if err != nil {
		return err
	}
	for next := (attempt{allowance: firstAllowance}); ; {
		if err := j.followTail(ctx); err != nil {
			return err
		}
		if next.Cutover, err = j.planCutover(ctx, j.next); err != nil {
			return err
		}
		if err := j.checkWriters(ctx); err != nil {
			return err
		}
		next.Bridged = bridged
		// Publishing ahead of the fence leaves only the last batch's letters for inside it.
		if err := j.Store.Transact(ctx, func(tx *store.Tx) error { tx.Publish(j.next); return nil }); err != nil {
			return err
		}
		err = j.writer.Persevere(ctx, func() error { return j.swap(ctx, &next) })
		if ctx.Err() != nil || !store.IsLockTimeout(err) && !store.IsSilent(err) {
			return err
		}
		if err := pipeline.Sleep(ctx, j.learn(ctx, &next, err)); err != nil {
			return err
		}
	}
}

// attempt is one try at the cutover's transaction.
type attempt struct {
	store.Cutover
	allowance time.Duration
	// fenceFirst waits for busy writers before it takes the view, so that readers
	// do not wait for them too. Otherwise the view comes first, for the writers' sake.
	fenceFirst bool
	tookView   bool
}

// learn adjusts the next attempt to what held up the last, and says how long to wait.
func (j *job) learn(ctx context.Context, a *attempt, err error) time.Duration {
	j.EndFrozenWriters(ctx)
	switch {
	case !a.tookView:
		j.Logger.Info("the cutover waits for a long transaction")
		a.fenceFirst = false
		return cutoverInterval
	case store.IsLockTimeout(err):
		a.fenceFirst = true
	default:
		a.allowance = min(2*a.allowance, lastAllowance)
	}
	j.Logger.Debug("the cutover took too long; trying again", "allowance", a.allowance)
	return a.allowance
}

// provideForOldSnapshots sees to readers whose snapshots are older than the
// load, and would find the next generation empty. A bridge shows them the
// served generation. Where there can be none, it waits for them to end.
func (j *job) provideForOldSnapshots(ctx context.Context) (bridged bool, err error) {
	cutover, err := j.planCutover(ctx, j.next)
	if err != nil || !cutover.View.Exists {
		return false, err
	}
	secured := func(g *store.Generation) bool {
		var policies []string
		if err == nil {
			policies, err = store.Policies(ctx, j.Store, g)
		}
		return slices.Contains(policies, store.RowSecurity)
	}
	if j.served == nil && cutover.View.Secured && !secured(j.next) && err == nil {
		return false, refuse("%s has row-level security and the declaration has none: add its policies to the declaration's SQL", j.projection.View())
	}
	// A bridge to a table without policies would let tenants round them.
	bridged = j.served != nil && secured(j.served) == secured(j.next)
	// A rollback bridges the same two generations as the cutover that it undoes.
	if err != nil || bridged && (j.projection.BridgedAt == nil || j.next.State == store.Previous) {
		return bridged, err
	}
	return bridged, j.waitOutSnapshots(ctx)
}

// followTail reads to the log's end until little is left over.
func (j *job) followTail(ctx context.Context) error {
	for last := time.Duration(1<<63 - 1); ; {
		began := time.Now()
		if err := j.describe(ctx); err != nil {
			return err
		}
		if err := j.advance(ctx, pipeline.Goals(j.logs, pipeline.End)); err != nil {
			return err
		}
		took := time.Since(began)
		if took < firstAllowance/4 || took >= last {
			return nil
		}
		last = took
	}
}

// swap is the cutover's one transaction.
func (j *job) swap(ctx context.Context, a *attempt) error {
	tx := j.Store.Begin(store.ReadCommitted)
	defer tx.Rollback(ctx)
	if a.fenceFirst && j.served != nil {
		tx.Fence(j.served, j.writer.Amendments(), longestBatch)
	}
	err := tx.TakeView(ctx, a.Cutover)
	if a.tookView = err == nil; err != nil {
		return err
	}
	began := time.Now()
	fenced, cancel := context.WithTimeout(ctx, a.allowance)
	defer cancel()
	if j.served == nil {
		tx.Enter(j.next, j.writer.Amendments(), false)
	} else if err := j.lastBatch(fenced, tx, a.allowance); err != nil {
		return err
	}
	tx.Publish(j.next)
	tx.Queue(a.ServeScript(j.keepPrevious))
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	j.result.Pause = time.Since(began)
	return nil
}

func (j *job) lastBatch(ctx context.Context, tx *store.Tx, allowance time.Duration) error {
	tx.Fence(j.served, j.writer.Amendments(), allowance/2)
	goals, err := j.servedGoals(ctx, tx)
	if err != nil {
		return err
	}
	if err := j.writer.AdvanceIn(ctx, tx, goals); err != nil {
		return err
	}
	return j.checkPolicies(ctx, tx)
}
