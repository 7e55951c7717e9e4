package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// viewLockTimeout is the longest that readers queue behind a cutover's request for the view.
const viewLockTimeout = 500 * time.Millisecond

// TakeView replaces the view, which keeps readers waiting until the
// transaction ends. They then see whichever generation it left served.
func (tx *Tx) TakeView(ctx context.Context, c Cutover) error {
	return tx.changeView(ctx, c, c.Script(), true)
}

func (tx *Tx) changeView(ctx context.Context, c Cutover, script Script, cutover bool) error {
	g := c.Next
	owner, err := value[bool](ctx, tx, "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::regclass", g.Relation())
	if err != nil {
		return err
	}
	if !owner {
		script = Script{fmt.Sprintf("SELECT %s(%t, %t)", g.serveFunction(), cutover, c.Bridged)}
	}
	tx.set("lock_timeout", millis(viewLockTimeout), "idle_in_transaction_session_timeout", millis(lockTimeout))
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	err = tx.Run(ctx, script)
	switch {
	case !owner && hasCode(err, codeUndefinedFunction):
		return obstacle("this role does not own %s; run `migrate` under the owner's role first", g.Relation())
	case hasCode(err, codeDependents) || strings.HasPrefix(sqlState(err), "42"):
		return obstacle("cannot replace the view: %s", rejection(err))
	}
	return err
}

// Fence waits for the served generation's writers and keeps them out for the
// rest of the transaction.
func (tx *Tx) Fence(served *Generation, amendments int64, patience time.Duration) {
	tx.set("lock_timeout", millis(patience))
	tx.Enter(served, amendments, true)
}

// ServeScript records the cutover. The generation that it replaces is kept for a time.
func (c Cutover) ServeScript(keep time.Duration) Script {
	name := literal(c.Projection.Name)
	held, bridgedAt := c.Projection.HeldRevision, "NULL"
	if served := c.Projection.In(Served); served != nil && c.Next.Revision < served.Revision {
		held = max(held, served.Revision)
	} else if c.Next.Revision >= held {
		held = 0
	}
	if c.Bridged {
		bridgedAt = "pg_current_xact_id()"
	}
	return Script{
		"UPDATE _ratchet.generations SET state = 'expired' WHERE state = 'previous' AND projection = " + name,
		fmt.Sprintf("UPDATE _ratchet.generations SET state = 'previous', expires_at = now() + interval '%d ms' WHERE state = 'served' AND projection = %s",
			keep.Milliseconds(), name),
		"UPDATE _ratchet.generations SET state = 'served', expires_at = NULL WHERE " + c.Next.where(),
		fmt.Sprintf("UPDATE _ratchet.projections SET held_revision = %d, bridged_at = %s WHERE name = %s", held, bridgedAt, name),
	}
}

// Queue adds a script of single statements to the transaction's next round trip.
func (tx *Tx) Queue(script Script) {
	for _, statement := range script {
		tx.queue(statement)
	}
}

// Straighten points the view at the served generation alone. That ends a
// bridge, and restores a view that was dropped.
func (s *Store) Straighten(ctx context.Context, p *Projection) error {
	return s.Transact(ctx, func(tx *Tx) error {
		view, err := ReadView(ctx, tx, p)
		if err != nil {
			return err
		}
		c := Cutover{Projection: p, View: view, Next: p.In(Served)}
		script := Script{c.replaceView()}
		if !view.Exists {
			script = c.Script()
		}
		if err := tx.changeView(ctx, c, script, false); err != nil {
			return err
		}
		// With the view locked, no other cutover can come between this check and the commit.
		bridgedAt := ""
		if p.BridgedAt != nil {
			bridgedAt = *p.BridgedAt
		}
		tx.queue(`SELECT _ratchet.expect(_ratchet.serves(name, $2) AND coalesce(bridged_at::text, $3) = $3, $4)
			FROM _ratchet.projections WHERE name = $1`, p.Name, c.Next.Number, bridgedAt, codeSuperseded)
		tx.queue("UPDATE _ratchet.projections SET bridged_at = NULL WHERE name = $1", p.Name)
		return nil
	})
}

// Snapshots are those that were open, here or on a replica that reports them, at one moment.
type Snapshots struct {
	horizon string
	holders []string
}

// OpenSnapshots notes the snapshots that cannot see all that has been committed so far.
func (s *Store) OpenSnapshots(ctx context.Context) (*Snapshots, error) {
	horizon, err := value[string](ctx, s, "SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text")
	if err != nil {
		return nil, err
	}
	open := &Snapshots{horizon: horizon}
	open.holders, err = s.snapshotHolders(ctx, horizon)
	return open, err
}

// StillOpen reports whether any of the snapshots is left.
func (s *Store) StillOpen(ctx context.Context, open *Snapshots) (bool, error) {
	if len(open.holders) == 0 {
		return false, nil
	}
	holders, err := s.snapshotHolders(ctx, open.horizon)
	open.holders = slices.DeleteFunc(open.holders, func(holder string) bool { return err == nil && !slices.Contains(holders, holder) })
	return len(open.holders) > 0, err
}

func (s *Store) snapshotHolders(ctx context.Context, horizon string) ([]string, error) {
	// Autovacuum has no user, and a replica's sender has no database.
	return collect(ctx, s, pgx.RowTo[string], `SELECT concat_ws(' ', a.pid, l.virtualxid)
		FROM pg_stat_activity a LEFT JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock'
		WHERE age(backend_xmin) > age($1::xid) AND a.pid <> pg_backend_pid() AND usesysid IS NOT NULL
			AND coalesce(datname = current_database(), true)
		UNION ALL SELECT slot_name::text FROM pg_replication_slots WHERE active AND age(xmin) > age($1::xid)`, horizon)
}

// RowSecurity is the line that Policies lists for a table with it enabled.
const RowSecurity = "ROW LEVEL SECURITY"

// Policies lists a generation's row-level security.
func Policies(ctx context.Context, q Querier, g *Generation) ([]string, error) {
	return collect(ctx, q, pgx.RowTo[string], "SELECT jsonb_array_elements_text(_ratchet.policies($1::regclass))", g.Relation())
}
