// Package store holds all of Ratchet's SQL: bookkeeping, generations, their
// rows and the views over them.
//
// It keeps nothing in a session (no prepared statements, session locks or
// session settings), so it works behind a pooler in transaction mode.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

const (
	connectTimeout = 5 * time.Second
	pingTimeout    = 2 * time.Second
	// replyTimeout bounds a statement whose work is bounded, so that a
	// connection gone silent is noticed.
	replyTimeout = 15 * time.Second
)

// Store is a pool of connections to one database.
type Store struct {
	pool *pgxpool.Pool
	orm  *gorm.DB
}

// Open prepares a pool. It does not connect.
func Open(url string, connections int) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx cannot mask a password in text that it could not parse.
		return nil, errors.New("the database URL is not a valid PostgreSQL connection string, or names a file that cannot be read")
	}
	config.MaxConns = int32(connections)
	config.PingTimeout = pingTimeout
	conn := config.ConnConfig
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn.RuntimeParams["client_encoding"], conn.RuntimeParams["DateStyle"] = "UTF8", "ISO"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "ratchet"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	orm, err := gorm.Open(postgres.New(postgres.Config{Conn: stdlib.OpenDBFromPool(pool)}), &gorm.Config{
		Logger: logger.Discard, DisableAutomaticPing: true, SkipDefaultTransaction: true,
	})
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &Store{pool: pool, orm: orm}, nil
}

// Close closes every connection.
func (s *Store) Close() {
	if db, err := s.orm.DB(); err == nil {
		_ = db.Close() // it only borrows from the pool
	}
	s.pool.Close()
}

// Ping reports in one line why the database cannot be reached.
func (s *Store) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	if err := s.pool.Ping(ctx); err != nil {
		return fmt.Errorf("cannot reach PostgreSQL: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}

// with runs one short piece of bookkeeping.
func (s *Store) with(ctx context.Context, work func(db *gorm.DB) *gorm.DB) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	return work(s.orm.WithContext(ctx)).Error
}

// Querier is the store or one of its transactions, for reads that both need.
type Querier interface {
	query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func (s *Store) query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return s.pool.Query(ctx, sql, args...)
}

// collect runs a short query and scans each of its rows.
func collect[T any](ctx context.Context, q Querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	return collectSlowly(ctx, q, scan, sql, args...)
}

// collectSlowly is collect for a query whose time grows with a table.
func collectSlowly[T any](ctx context.Context, q Querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, err := q.query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, scan)
}

// value runs a short query for one value, which is zero if there is no row.
func value[T any](ctx context.Context, q Querier, sql string, args ...any) (first T, err error) {
	values, err := collect(ctx, q, pgx.RowTo[T], sql, args...)
	if len(values) > 0 {
		first = values[0]
	}
	return first, err
}
