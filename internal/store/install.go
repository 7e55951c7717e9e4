package store

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/zeebo/xxh3"
)

//go:embed migrations/001.sql
var format1 string

// migrations[n] takes the bookkeeping from format n to n+1. A released one never changes.
var migrations = []string{format1}

// Install brings the bookkeeping schema to this binary's format. It needs no
// privilege to change anything when the format is already right.
func (s *Store) Install(ctx context.Context) error {
	if script, err := InstallScript(ctx, s); err != nil || len(script) == 0 {
		return err
	}
	err := s.Transact(ctx, func(tx *Tx) error {
		tx.queue("SELECT pg_advisory_xact_lock($1)", lockKey("install", ""))
		script, err := InstallScript(ctx, tx)
		if err != nil {
			return err
		}
		return tx.Run(ctx, script)
	})
	return needsOwner(err)
}

// Run runs a script that changes the schema, as one transaction.
func (s *Store) Run(ctx context.Context, script Script) error {
	return needsOwner(s.Transact(ctx, func(tx *Tx) error { return tx.Run(ctx, script) }))
}

// InstallScript gives the statements that Install would run.
func InstallScript(ctx context.Context, q Querier) (Script, error) {
	format := 0
	installed, err := value[bool](ctx, q, "SELECT true FROM pg_tables WHERE schemaname = '_ratchet' AND tablename = 'installation'")
	if installed {
		format, err = value[int](ctx, q, "SELECT format FROM _ratchet.installation")
	}
	switch {
	case err != nil || format == len(migrations):
		return nil, err
	case format > len(migrations):
		return nil, obstacle("the database is in format %d and this binary knows formats up to %d: use a newer Ratchet", format, len(migrations))
	}
	script := append(Script{}, migrations[format:]...)
	return append(script, fmt.Sprintf("UPDATE _ratchet.installation SET format = %d", len(migrations))), nil
}

// GrantScript lets a role run the service without any right to DDL.
func GrantScript(role string) Script {
	const rows = "SELECT, INSERT, UPDATE, DELETE"
	to := " TO " + quote(role)
	return Script{
		"GRANT USAGE ON SCHEMA _ratchet" + to,
		"GRANT " + rows + " ON ALL TABLES IN SCHEMA _ratchet" + to,
		"ALTER DEFAULT PRIVILEGES IN SCHEMA _ratchet GRANT " + rows + " ON TABLES" + to,
		"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA _ratchet" + to,
		"ALTER DEFAULT PRIVILEGES IN SCHEMA _ratchet GRANT EXECUTE ON FUNCTIONS" + to,
	}
}

func needsOwner(err error) error {
	if IsDenied(err) {
		return obstacle("%s: this takes the owner's role; for a service, run `migrate` under that role first", rejection(err))
	}
	return err
}

// Identity tells this database from others, copies restored elsewhere included.
func (s *Store) Identity(ctx context.Context) (string, error) {
	parts, err := value[string](ctx, s,
		"SELECT concat_ws(' ', id, current_database(), system_identifier) FROM _ratchet.installation, pg_control_system()")
	return fmt.Sprintf("%016x", xxh3.HashString(parts)), err
}
