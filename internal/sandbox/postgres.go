package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const postgresStartTimeout = 2 * time.Minute

// Postgres is a PostgreSQL server whose data lasts until Stop.
type Postgres struct {
	dir, bin string
	account  *syscall.SysProcAttr
	port     int
	password string
	settings []string
	server   *Process // nil while halted
}

// StartPostgres starts an empty UTF8 server on a free loopback port. Each
// setting is "name=value". It runs the programs in RATCHET_TEST_POSTGRES_BIN, or
// else the machine's own, or else a build that it downloads.
func StartPostgres(ctx context.Context, settings ...string) (*Postgres, error) {
	dir, account, err := serverAccount()
	if err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	p := &Postgres{dir: dir, account: account, password: rand.Text(), settings: settings}
	if err = p.create(ctx); err == nil {
		err = p.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start PostgreSQL: %w", err), p.Stop())
	}
	return p, nil
}

// URL connects to a database as the superuser. The database "postgres" exists from the start.
func (p *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", p.password, p.Addr(), url.PathEscape(database))
}

// Addr is the server's host and port.
func (p *Postgres) Addr() string { return "127.0.0.1:" + strconv.Itoa(p.port) }

// DataDir is the server's data directory.
func (p *Postgres) DataDir() string { return filepath.Join(p.dir, "data") }

// Halt stops the server as a crash would, without a checkpoint, and keeps its data.
func (p *Postgres) Halt() error {
	if p.server == nil {
		return nil
	}
	if err := p.run(context.Background(), "pg_ctl", "stop", "--mode=immediate", "--no-wait"); err != nil {
		select {
		case <-p.server.Exited():
		default:
			return err
		}
	}
	<-p.server.Exited()
	p.server = nil
	return nil
}

// Start brings a halted server back on the same port.
func (p *Postgres) Start() error { return p.start(context.Background()) }

// Stop ends the server and deletes its data.
func (p *Postgres) Stop() error { return errors.Join(p.Halt(), os.RemoveAll(p.dir)) }

func (p *Postgres) create(ctx context.Context) (err error) {
	if p.bin, err = postgresBinaries(p.dir); err != nil {
		return err
	}
	passwordFile := filepath.Join(p.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(p.password), 0o644); err != nil { // the directory is private
		return err
	}
	err = p.run(ctx, "initdb", "--username=postgres", "--pwfile="+passwordFile, "--auth=scram-sha-256",
		"--encoding=UTF8", "--locale=C", "--no-sync")
	if err != nil {
		return err
	}
	p.port, err = FreePort()
	return err
}

func (p *Postgres) start(ctx context.Context) error {
	if p.server != nil {
		return errors.New("PostgreSQL is running already")
	}
	args := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(p.port), "-c", "unix_socket_directories="}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(filepath.Join(p.dir, "postgres.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command(context.Background(), "postgres", args...)
	cmd.Stdout, cmd.Stderr = log, log
	if p.server, err = Spawn(cmd); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, postgresStartTimeout)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, p.URL("postgres"))
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			p.server.Kill() // pg_ctl cannot stop a server that has not written its pid yet
			p.server = nil
			return errors.Join(ctx.Err(), err)
		case <-p.server.Exited():
			p.server = nil
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("postgres exited: %s", output)
		}
	}
}

func (p *Postgres) run(ctx context.Context, program string, args ...string) error {
	if output, err := p.command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

func (p *Postgres) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "PGDATA="+p.DataDir(), "LC_ALL=C")
	cmd.SysProcAttr = new(*p.account)
	return cmd
}
