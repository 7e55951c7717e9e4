//go:build unix

package projector_test

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
	"github.com/ratchet/ratchet/schema"
)

type waitRow struct {
	ID      string `gorm:"primaryKey"`
	Version int64  `ratchet:"version"`
	Gone    bool
}

var waitRows = schema.Projection[waitRow]{Name: "awaited", Topic: "awaited", Events: []schema.Handler[waitRow]{
	schema.OnAny(func(row waitRow, _ schema.Record) (schema.Change[waitRow], error) {
		if row.Gone {
			return schema.Delete(row), nil
		}
		return schema.Upsert(row), nil
	}),
}}

// waitScene is a projection that moves only when told to, and a reader of it.
type waitScene[Row any] struct {
	*exampletest.Servers
	t           testing.TB
	declaration schema.Projection[Row]
	db          *gorm.DB
}

func newWaitScene[Row any](t testing.TB, declaration schema.Projection[Row]) *waitScene[Row] {
	s := &waitScene[Row]{Servers: exampletest.Start(t, declaration.Topic), t: t, declaration: declaration}
	s.readFrom(s.DatabaseURL)
	return s
}

func (s *waitScene[Row]) readFrom(databaseURL string) {
	var err error
	s.db, err = gorm.Open(postgres.Open(databaseURL), &gorm.Config{Logger: logger.Discard})
	require.NoError(s.t, err)
	pool, err := s.db.DB()
	require.NoError(s.t, err)
	s.t.Cleanup(func() { pool.Close() })
}

func (s *waitScene[Row]) projector() *projector.Projector {
	p, err := projector.New(s.Config(), s.declaration)
	require.NoError(s.t, err)
	s.t.Cleanup(p.Close)
	return p
}

func (s *waitScene[Row]) project(events ...string) {
	s.Publish(s.declaration.Topic, events...)
	require.NoError(s.t, s.projector().CatchUp(s.t.Context()))
}

func (s *waitScene[Row]) replay(events ...string) {
	s.Publish(s.declaration.Topic, events...)
	projection, err := s.projector().Projection(s.declaration.Name)
	require.NoError(s.t, err)
	_, err = projection.Replay(s.t.Context(), replay.Options{})
	require.NoError(s.t, err)
}

func (s *waitScene[Row]) wait(row Row, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	return projector.WaitFor(ctx, s.db, s.declaration, row)
}

func (s *waitScene[Row]) reached(row Row) {
	s.t.Helper()
	require.NoError(s.t, s.wait(row, time.Minute))
}

func (s *waitScene[Row]) notReached(row Row) {
	s.t.Helper()
	require.ErrorIs(s.t, s.wait(row, 150*time.Millisecond), context.DeadlineExceeded)
}

// reachedOnlyAfter requires that one call wait until change has begun, and then return.
func (s *waitScene[Row]) reachedOnlyAfter(row Row, change func()) {
	s.t.Helper()
	result := make(chan error, 1)
	go func() { result <- s.wait(row, time.Minute) }()
	s.notReached(row)
	require.Empty(s.t, result)
	change()
	require.NoError(s.t, <-result)
}

func TestWaitForAVersionOrAHigherOne(t *testing.T) {
	t.Parallel()
	s := newWaitScene(t, waitRows)
	s.reachedOnlyAfter(waitRow{ID: "a"}, func() { s.project(`{"id": "a", "version": 0}`) }) // from before the first build
	s.reachedOnlyAfter(waitRow{ID: "a", Version: 255}, func() { s.project(`{"id": "a", "version": 256}`) })
	s.reached(waitRow{ID: "a", Version: 256})
	s.reached(waitRow{ID: "a", Version: -1})
	s.notReached(waitRow{ID: "a", Version: 257})
	s.notReached(waitRow{ID: "b"})
}

func TestWaitForCountsADelete(t *testing.T) {
	t.Parallel()
	s := newWaitScene(t, waitRows)
	s.project(`{"id": "a", "version": 1}`, `{"id": "b", "version": 1}`)
	s.reachedOnlyAfter(waitRow{ID: "a", Version: 2}, func() { s.project(`{"id": "a", "version": 2, "gone": true}`) })
	s.notReached(waitRow{ID: "a", Version: 3})

	s.Broker.Produce(&kgo.Record{Topic: "awaited", Key: []byte("b")}, &kgo.Record{Topic: "awaited", Key: []byte("unseen")})
	s.project()
	assert.Empty(t, s.Query("TABLE awaited"))
	s.reached(waitRow{ID: "b", Version: 1}) // a tombstone keeps the version that it found
	s.notReached(waitRow{ID: "b", Version: 2})
	s.notReached(waitRow{ID: "unseen"})
}

func TestWaitForCompositeKeysAndNanoseconds(t *testing.T) {
	t.Parallel()
	type row struct {
		Tenant uuid.UUID `gorm:"primaryKey;type:uuid"`
		Shard  int16     `gorm:"primaryKey"`
		Day    time.Time `gorm:"primaryKey"`
		Blob   []byte    `gorm:"primaryKey"`
		User   string    `gorm:"primaryKey"`
		At     time.Time `ratchet:"version"`
	}
	s := newWaitScene(t, schema.Projection[row]{Name: "awaited", Topic: "awaited"})
	day := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	written := row{uuid.New(), -7, day.In(time.FixedZone("", 3600)), []byte{0, 255}, `o'? @x $1 \`, day.Add(500)}
	s.project(`{"tenant": "` + written.Tenant.String() + `", "shard": -7, "day": "2030-01-01T00:00:00Z", "blob": "AP8=",
		"user": "o'? @x $1 \\", "at": "2030-01-01T00:00:00.0000005Z"}`)
	s.reached(written)

	later, other := written, written
	later.At, other.Shard = written.At.Add(time.Nanosecond), 7
	s.notReached(later)
	s.notReached(other)
}

func TestWaitForHonoursItsContextAndRefusesBadRows(t *testing.T) {
	t.Parallel()
	s := newWaitScene(t, waitRows)
	s.project(`{"id": "a", "version": 1}`)
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	err := projector.WaitFor(ctx, s.db, waitRows, waitRow{ID: "a", Version: 2})
	require.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "awaited to reach version 2")

	lock := s.db.Begin()
	defer lock.Rollback()
	require.NoError(t, lock.Exec("LOCK _ratchet.generations").Error)
	s.notReached(waitRow{ID: "a", Version: 1}) // the deadline also ends a blocked query

	assert.ErrorContains(t, s.wait(waitRow{}, time.Minute), "column id is absent")
	var invalid *projector.DeclarationError
	assert.ErrorAs(t, projector.WaitFor(t.Context(), s.db, schema.Projection[waitRow]{}, waitRow{ID: "a"}), &invalid)
}

func TestWaitForAcrossACutoverAsAReader(t *testing.T) {
	t.Parallel()
	role := "reader_" + strings.ToLower(rand.Text())
	declaration := waitRows
	declaration.SQL = []string{"GRANT SELECT ON {{table}} TO " + role}
	s := newWaitScene(t, declaration)
	s.Query("CREATE ROLE " + role + " LOGIN PASSWORD 'reader'")
	t.Cleanup(func() { s.Query("DROP OWNED BY " + role + "; DROP ROLE " + role) })
	s.project(`{"id": "a", "version": 1}`)
	reader, err := url.Parse(s.DatabaseURL)
	require.NoError(t, err)
	reader.User = url.UserPassword(role, "reader")
	s.readFrom(reader.String())

	for _, grant := range []string{"USAGE ON SCHEMA _ratchet", "SELECT ON _ratchet.generations"} {
		require.ErrorContains(t, s.wait(waitRow{ID: "a", Version: 1}, time.Minute), "permission denied")
		s.Query("GRANT " + grant + " TO " + role)
	}
	s.reached(waitRow{ID: "a", Version: 1})
	// No service is running, so only the new generation ever gets version 2.
	s.reachedOnlyAfter(waitRow{ID: "a", Version: 2}, func() { s.replay(`{"id": "a", "version": 2}`) })

	s.declaration.Revision, s.declaration.SQL = 2, nil // the grant is copied forward
	s.reachedOnlyAfter(waitRow{ID: "a", Version: 3}, func() { s.project(`{"id": "a", "version": 3}`) })
}

func TestWaitForWaitsForItsReplica(t *testing.T) {
	t.Parallel()
	primary, replica := waitStartPair(t)
	s := newWaitScene(t, waitRows)
	s.DatabaseURL = primary
	s.readFrom(replica)
	s.project(`{"id": "a", "version": 1}`)
	s.reached(waitRow{ID: "a", Version: 1})

	testenv.Query(t, replica, "SELECT pg_wal_replay_pause()")
	for testenv.Query(t, replica, "SELECT pg_get_wal_replay_pause_state()")[0] != "paused" {
		time.Sleep(5 * time.Millisecond)
	}
	s.replay(`{"id": "a", "version": 2}`)
	require.Equal(t, []string{"2"}, s.Query("SELECT version FROM awaited"))
	s.reachedOnlyAfter(waitRow{ID: "a", Version: 2}, func() { testenv.Query(t, replica, "SELECT pg_wal_replay_resume()") })
	assert.Equal(t, []string{"2"}, testenv.Query(t, replica, "SELECT version FROM awaited"))
}

// waitStartPair starts a server and a streaming replica made from a copy of its files.
func waitStartPair(t *testing.T) (primaryURL, replicaURL string) {
	start := func(settings ...string) *sandbox.Postgres {
		server, err := sandbox.StartPostgres(t.Context(), append(settings, "fsync=off")...)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, server.Stop()) })
		require.NoError(t, server.Halt())
		return server
	}
	primary := start()
	replica := start("primary_conninfo=" + primary.URL("postgres"))
	require.NoError(t, os.RemoveAll(replica.DataDir()))
	exampletest.Output(t, exec.Command("cp", "-Rp", primary.DataDir(), replica.DataDir()))
	require.NoError(t, os.WriteFile(filepath.Join(replica.DataDir(), "standby.signal"), nil, 0o644))
	exampletest.Output(t, exec.Command("chmod", "a+rw", filepath.Join(replica.DataDir(), "standby.signal")))
	// The copy has the primary's password, and not the one in the replica's URL.
	require.NoError(t, os.WriteFile(filepath.Join(replica.DataDir(), "pg_hba.conf"), []byte("host all all 127.0.0.1/32 trust\n"), 0o600))
	require.NoError(t, primary.Start())
	require.NoError(t, replica.Start())
	return primary.URL("postgres"), replica.URL("postgres")
}

func BenchmarkWaitFor(b *testing.B) {
	s := newWaitScene(b, waitRows)
	s.project(`{"id": "a", "version": 1}`)
	b.Run("reached", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			require.NoError(b, projector.WaitFor(b.Context(), s.db, waitRows, waitRow{ID: "a", Version: 1}))
		}
	})
	b.Run("a GORM read, for scale", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			require.NoError(b, s.db.WithContext(b.Context()).Table("awaited").Take(&waitRow{ID: "a"}).Error)
		}
	})
}
