package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	lockTimeout = 3 * time.Second
	// idleTimeout ends the transaction of a process that froze between statements.
	idleTimeout = time.Minute
)

var binaryFormat = []int16{pgx.BinaryFormatCode}

// Isolation is a transaction's isolation level.
type Isolation string

// The isolation levels in use.
const (
	ReadCommitted Isolation = "READ COMMITTED"
	Snapshot      Isolation = "REPEATABLE READ"
)

// Tx is a transaction. Statements without results are queued and travel with
// the next one that has some, so a small batch costs two round trips. It takes
// a connection only when it first sends.
type Tx struct {
	store  *Store
	conn   *pgxpool.Conn
	queued *pgconn.Batch
	count  int

	isolation   Isolation
	scansBarred bool
}

// Begin starts a transaction. Call Rollback when done, also after Commit.
func (s *Store) Begin(isolation Isolation) *Tx {
	tx := &Tx{store: s, queued: &pgconn.Batch{}, isolation: isolation}
	tx.queue("BEGIN ISOLATION LEVEL " + string(isolation))
	// With row_security off, a policy that would hide rows from Ratchet is an error.
	tx.set("lock_timeout", millis(lockTimeout), "idle_in_transaction_session_timeout", millis(idleTimeout),
		"statement_timeout", "0", "row_security", "off", "jit", "off", "work_mem", "64MB")
	return tx
}

// Transact runs work in a transaction and commits it.
func (s *Store) Transact(ctx context.Context, work func(tx *Tx) error) error {
	tx := s.Begin(ReadCommitted)
	defer tx.Rollback(ctx)
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Commit sends what is queued and commits.
func (tx *Tx) Commit(ctx context.Context) error {
	tx.queue("COMMIT")
	return tx.Send(ctx)
}

// Rollback undoes whatever is not committed and returns the connection.
func (tx *Tx) Rollback(ctx context.Context) {
	if tx.conn == nil {
		return
	}
	if conn := tx.conn.Conn().PgConn(); conn.TxStatus() != 'I' && !conn.IsClosed() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout)
		defer cancel()
		_ = conn.Exec(ctx, "ROLLBACK").Close() // the pool destroys a connection left in a transaction
	}
	tx.conn.Release()
	tx.conn = nil
}

// Send sends what is queued.
func (tx *Tx) Send(ctx context.Context) error { return tx.send(ctx, nil) }

// set queues settings, given as name and value, for the rest of the transaction.
func (tx *Tx) set(settings ...string) {
	calls := make([]string, 0, len(settings)/2)
	for i := 0; i < len(settings); i += 2 {
		calls = append(calls, "set_config('"+settings[i]+"', '"+settings[i+1]+"', true)")
	}
	tx.queue("SELECT " + strings.Join(calls, ", "))
}

func millis(d time.Duration) string { return fmt.Sprint(d.Milliseconds()) }

// queue adds a statement whose arguments are strings, numbers or booleans.
func (tx *Tx) queue(sql string, args ...any) {
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = fmt.Append([]byte{}, arg)
	}
	tx.queued.ExecParams(sql, params, nil, nil, nil)
	tx.count++
}

// queueBinary adds a statement whose arguments and results are in binary format.
func (tx *Tx) queueBinary(sql string, params ...[]byte) {
	tx.queued.ExecParams(sql, params, nil, binaryFormat, binaryFormat)
	tx.count++
}

// send makes one round trip, and hands each row of the last statement to read.
func (tx *Tx) send(ctx context.Context, read func(values [][]byte)) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	if tx.conn == nil {
		conn, err := tx.store.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		tx.conn = conn
	}
	batch, count := tx.queued, tx.count
	if count == 0 {
		return nil
	}
	tx.queued, tx.count = &pgconn.Batch{}, 0
	results := tx.conn.Conn().PgConn().ExecBatch(ctx, batch)
	for results.NextResult() {
		count--
		rows := results.ResultReader()
		for count == 0 && read != nil && rows.NextRow() {
			read(rows.Values())
		}
		_, _ = rows.Close() // results.Close reports the error
	}
	return tx.failed(results.Close())
}

// failed drops the pool's other connections when they are likely to be as bad
// as this one: silent, or left on a server that is no longer the primary.
func (tx *Tx) failed(err error) error {
	if hasCode(err, codeReadOnly) || IsSilent(err) {
		tx.store.pool.Reset()
	}
	if IsSilent(err) {
		return fmt.Errorf("PostgreSQL did not answer in time: %w", err)
	}
	return withoutValues(err)
}

func (tx *Tx) query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := tx.Send(ctx); err != nil {
		return nil, err
	}
	return tx.conn.Query(ctx, sql, args...)
}

// exec runs statements for as long as they take, and returns the rows affected.
func (tx *Tx) exec(ctx context.Context, sql string, args ...any) (int64, error) {
	if err := tx.Send(ctx); err != nil {
		return 0, err
	}
	tag, err := tx.conn.Exec(ctx, sql, args...)
	return tag.RowsAffected(), tx.failed(err)
}

// Script is a list of statements without parameters, to run or to print.
type Script []string

// String gives the script as psql would take it.
func (s Script) String() string {
	return join(s, "", func(statement string) string {
		statement = strings.TrimRight(statement, "; \t\n")
		if strings.Contains(statement[strings.LastIndex(statement, "\n")+1:], "--") {
			statement += "\n"
		}
		return statement + ";\n"
	})
}

// Run runs a script for as long as it takes.
func (tx *Tx) Run(ctx context.Context, script Script) error {
	_, err := tx.exec(ctx, script.String())
	return err
}
