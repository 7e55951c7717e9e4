//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratchet/ratchet/internal/sandbox"
)

const databaseName = "ratchet"

// database is PostgreSQL with fsync on, and the ways to harm it.
type database struct {
	*sandbox.Postgres
	pool *pgxpool.Pool // not through any link
	disk disk
}

// disk holds the database's tables.
type disk interface {
	setFull(ctx context.Context, full bool) error
	method() string
}

func (r *rig) startDatabase(ctx context.Context, settings ...string) error {
	server, err := sandbox.StartPostgres(ctx, settings...)
	if err != nil {
		return err
	}
	r.onStop(server.Stop)
	d := &database{Postgres: server}
	if d.pool, err = pgxpool.New(ctx, server.URL(databaseName)); err != nil {
		return err
	}
	r.onStop(func() error { d.pool.Close(); return nil })
	r.database = d
	return nil
}

// startSmallDatabase puts the database on a disk that can be filled.
func (r *rig) startSmallDatabase(ctx context.Context) error {
	// A short write-ahead log keeps copies of the server small.
	if err := r.startDatabase(ctx, "max_wal_size=48MB", "min_wal_size=32MB"); err != nil {
		return err
	}
	d := r.database
	small := tmpfs(d.beside("small"))
	if err := os.Mkdir(string(small), 0o755); err != nil {
		return err
	}
	d.disk = refusingTrigger{d.pool}
	if shell("mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", string(small)) == nil {
		d.disk = small
		r.onStop(func() error { return shell("umount", "--lazy", string(small)) })
	}
	if err := errors.Join(os.Mkdir(small.tables(), 0o700), shell("chown", "--reference", d.DataDir(), small.tables())); err != nil {
		return err
	}
	return d.administer(ctx, "CREATE TABLESPACE small LOCATION '"+small.tables()+"'", "CREATE DATABASE "+databaseName+" TABLESPACE small")
}

func (d *database) beside(name string) string { return filepath.Join(filepath.Dir(d.DataDir()), name) }

func (d *database) administer(ctx context.Context, statements ...string) error {
	admin, err := pgxpool.New(ctx, d.URL("postgres"))
	if err != nil {
		return err
	}
	defer admin.Close()
	for _, statement := range statements {
		if _, err := admin.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) setReadOnly(ctx context.Context, on bool) error {
	return d.administer(ctx, fmt.Sprint("ALTER SYSTEM SET default_transaction_read_only = ", on), "SELECT pg_reload_conf()")
}

// whileHalted crashes the server, does work and starts the server again.
func (d *database) whileHalted(work func() error) error {
	if err := d.Halt(); err != nil {
		return err
	}
	d.pool.Reset()
	return errors.Join(work(), d.Start())
}

func (d *database) backUp() error {
	return errors.Join(replace(d.beside("data.copy"), d.DataDir()), replace(d.beside("tables.copy"), tmpfs(d.beside("small")).tables()))
}

func (d *database) restore() error {
	return errors.Join(replace(d.DataDir(), d.beside("data.copy")), replace(tmpfs(d.beside("small")).tables(), d.beside("tables.copy")))
}

func replace(dir, with string) error {
	return errors.Join(os.RemoveAll(dir), shell("cp", "-a", with, dir))
}

func shell(program string, args ...string) error {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// tmpfs is a small file system that really fills up. Only root can mount one.
type tmpfs string

func (t tmpfs) tables() string { return filepath.Join(string(t), "tables") }
func (tmpfs) method() string   { return "a full tmpfs under the tables" }

func (t tmpfs) setFull(_ context.Context, full bool) error {
	path := filepath.Join(string(t), "ballast")
	if !full {
		return os.Remove(path)
	}
	ballast, err := os.Create(path)
	if err != nil {
		return err
	}
	defer ballast.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = ballast.Write(zeros)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

// refusingTrigger fails each batch with a full disk's error.
type refusingTrigger struct{ pool *pgxpool.Pool }

func (refusingTrigger) method() string { return "a trigger that raises SQLSTATE 53100" }

func (r refusingTrigger) setFull(ctx context.Context, full bool) error {
	sql := "DROP FUNCTION refuse CASCADE"
	if full {
		sql = `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
			CREATE TRIGGER refuse BEFORE UPDATE ON _ratchet.checkpoints EXECUTE FUNCTION refuse()`
	}
	_, err := r.pool.Exec(ctx, sql)
	return err
}
