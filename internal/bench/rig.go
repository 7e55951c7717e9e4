package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox"
)

const database = "bench"

// postgresSettings leave durability as it ships: fsync and synchronous commit are on.
var postgresSettings = []string{"shared_buffers=2GB", "max_wal_size=8GB", "maintenance_work_mem=512MB"}

// kafkaOptions undo the script's economies. The delay, Kafka's own default, lets
// the JDBC sink's tasks join their group together.
var kafkaOptions = []string{"-Xms1g", "-Xmx1g", "group.initial.rebalance.delay.ms=3000"}

// rig is the servers that all contenders share, and the benchmark's own connections to them.
type rig struct {
	options
	out io.Writer
	log hclog.Logger

	postgres *sandbox.Postgres
	kafka    *sandbox.Kafka // nil with -kfake
	brokers  []string
	db       *pgx.Conn
	admin    *kadm.Client
	stops    []func() error
	serial   int
	registry string // its URL, while one runs
}

func (r *rig) start(ctx context.Context) error {
	if err := r.startPostgres(ctx); err != nil {
		return err
	}
	broker, err := r.startKafka(ctx)
	if err != nil {
		return err
	}
	if r.admin, err = kadm.NewOptClient(kgo.SeedBrokers(r.brokers...)); err != nil {
		return err
	}
	r.onStop(r.admin.Close)
	_, err = fmt.Fprintf(r.out, "%s, PostgreSQL %s and the contender share %d cores (%s/%s, %s). Medians of %d.\n",
		broker, r.db.PgConn().ParameterStatus("server_version"), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), r.runs)
	return err
}

func (r *rig) startPostgres(ctx context.Context) (err error) {
	if r.postgres, err = sandbox.StartPostgres(ctx, postgresSettings...); err != nil {
		return err
	}
	r.stops = append(r.stops, r.postgres.Stop)
	first, err := pgx.Connect(ctx, r.postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer first.Close(ctx)
	if _, err := first.Exec(ctx, "CREATE DATABASE "+database+" TEMPLATE template0 LOCALE 'C.UTF-8'"); err != nil {
		return err
	}
	// Tables come and go under the same names, so this connection caches no statements.
	if r.db, err = pgx.Connect(ctx, r.postgres.URL(database)+"&default_query_exec_mode=describe_exec&work_mem=1GB"); err != nil {
		return err
	}
	r.stops = append(r.stops, func() error { return r.db.Close(context.Background()) })
	return r.exec(ctx, "CREATE SCHEMA oracle")
}

func (r *rig) startKafka(ctx context.Context) (name string, err error) {
	if r.kfake {
		fake, err := sandbox.StartBroker(nil)
		if err != nil {
			return "", err
		}
		r.onStop(fake.Close)
		r.brokers = fake.Addrs()
		return "kfake", nil
	}
	if r.kafka, err = sandbox.StartKafka(ctx, 1, kafkaOptions...); err != nil {
		return "", err
	}
	r.stops = append(r.stops, r.kafka.Stop)
	r.brokers = r.kafka.Addrs()
	return "Apache Kafka", nil
}

func (r *rig) onStop(stop func()) {
	r.stops = append(r.stops, func() error { stop(); return nil })
}

func (r *rig) stop() (err error) {
	for _, stop := range slices.Backward(r.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

// newName returns a name for a topic, table or connector that no earlier one had.
func (r *rig) newName(prefix string) string {
	r.serial++
	return fmt.Sprintf("%s_%d", prefix, r.serial)
}

// exec runs each statement in a transaction of its own.
func (r *rig) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := r.db.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// settle keeps one run's leftovers, such as dirty pages and garbage, out of the next one's time.
func (r *rig) settle(ctx context.Context) error {
	runtime.GC()
	return r.exec(ctx, "CHECKPOINT")
}
