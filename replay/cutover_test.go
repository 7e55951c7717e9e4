package replay_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/projector"
)

// publishUntil publishes versions 2, 3 and so on, and returns the last.
func publishUntil(done <-chan struct{}, publish func(version int64)) int64 {
	for version := int64(2); ; version++ {
		publish(version)
		select {
		case <-done:
			return version
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// watch reads the view until stopped, in every way that readers do. It fails
// the test on an error, a number of rows other than keys, or a step back.
func watch(w *world.World, keys int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var readers sync.WaitGroup
	for _, isolation := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead} {
		conn := w.Connect()
		readers.Go(func() {
			highest, reads := map[string]int64{}, 0
			for ; ctx.Err() == nil || reads == 0; reads++ {
				err := pgx.BeginTxFunc(context.Background(), conn, pgx.TxOptions{IsoLevel: isolation}, func(tx pgx.Tx) error {
					// The snapshot is taken some time before the view is first touched.
					if _, err := tx.Exec(context.Background(), "SELECT pg_sleep(0.02)"); err != nil {
						return err
					}
					return readForward(tx, keys, highest)
				})
				if !assert.NoError(w.T, err, isolation) {
					return
				}
			}
		})
	}
	stop = func() { cancel(); readers.Wait() }
	w.T.Cleanup(stop)
	return stop
}

func readForward(tx pgx.Tx, keys int, highest map[string]int64) error {
	var id string
	var version int64
	rows, _ := tx.Query(context.Background(), "SELECT id, version FROM items WHERE id LIKE 'k%'")
	tag, err := pgx.ForEachRow(rows, []any{&id, &version}, func() error {
		if version < highest[id] {
			return fmt.Errorf("%s stepped back from version %d to %d", id, highest[id], version)
		}
		highest[id] = version
		return nil
	})
	if err == nil && tag.RowsAffected() != int64(keys) {
		err = fmt.Errorf("the view has %d of %d rows", tag.RowsAffected(), keys)
	}
	return err
}

func TestCutoverWhileServicesWriteAndReadersRead(t *testing.T) {
	t.Parallel()
	const keys = 60
	w := world.New(t, 3)
	ratchet := w.First("--session-timeout", "2s")
	w.Fill(keys, 1, 3)
	ratchet.CatchUp()
	ratchet.Start("run")
	ratchet.Start("run").AwaitLog("assigned")
	stop := watch(w, keys)
	done, last := make(chan struct{}), make(chan int64, 1)
	go func() { last <- publishUntil(done, func(version int64) { w.Fill(keys, version, 3) }) }()
	func() {
		defer close(done)
		for _, command := range []string{"replay", "rollback", "replay", "replay", "rollback", "rollback"} {
			ratchet.Run(command, "items")
		}
	}()
	w.Await("SELECT min(version) FROM items", fmt.Sprint(<-last))
	stop()
	ratchet.Run("verify", "items")
}

func TestASnapshotFromBeforeTheCutoverKeepsItsGeneration(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Put("a", 1, "York")
	ratchet.CatchUp()
	old := w.Session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	w.Put("a", 2, "Leeds")
	ratchet.Run("replay", "items")
	w.Rows("a 2 Leeds")
	rows, err := world.Query(old, world.RowsSQL)
	require.NoError(t, err)
	assert.Equal(t, []string{"a 1 York"}, rows)

	// The bridge needs the previous generation, so dropping that waits.
	dropping := ratchet.Start("drop-previous", "items")
	dropping.AwaitLog("waiting for transactions")
	require.NoError(t, old.Close(t.Context()))
	dropping.Exits(0)
	w.Expect("SELECT pg_get_viewdef('items') LIKE '%UNION%'", "f")
	w.Expect("SELECT state FROM _ratchet.generations", "served")
}

func TestALongTransactionDelaysTheCutoverAndNobodyElse(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Put("a", 1, "York")
	ratchet.Start("run").AwaitLog("assigned")
	long := w.Session("BEGIN; SELECT * FROM items")
	replaying := ratchet.Start("replay", "items")
	replaying.AwaitLog("long transaction")
	assert.Contains(t, ratchet.Exits(1, "replay", "items").Stderr, "another replay")

	// A reader that queues behind the next attempt gets through while the long transaction is still open.
	w.Await("SELECT count(*) FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())", "1")
	w.Rows("a 1 York")
	w.Put("a", 2, "Leeds")
	w.Await(world.RowsSQL, "a 2 Leeds")
	assert.Equal(t, "_ratchet.items_g1", w.Table("served"))

	require.NoError(t, long.Close(t.Context()))
	replaying.Exits(0)
	assert.Equal(t, "_ratchet.items_g2", w.Table("served"))
	w.Rows("a 2 Leeds")
}

func TestABusyWriterDelaysTheCutoverAndNotTheReaders(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Put("a", 1, "York")
	ratchet.Start("run").AwaitLog("assigned")
	busy := w.Session("BEGIN; SELECT FROM " + w.Table("served") + " FOR UPDATE")
	w.Put("a", 2, "Leeds")
	replaying := ratchet.Start("replay", "items")
	// The cutover comes to wait for the fence without holding the view.
	w.Await(`SELECT count(*) FROM pg_stat_activity a WHERE datname = current_database() AND wait_event = 'advisory' AND query LIKE '%pg_advisory_xact_lock(%'
		AND NOT EXISTS (SELECT FROM pg_locks WHERE pid = a.pid AND relation = 'items'::regclass)`, "1")
	require.NoError(t, busy.Close(t.Context()))
	replaying.Exits(0)
	w.Rows("a 2 Leeds")
}

func TestGrantsDependentsAndOptionsSurvive(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	reader, _ := w.Role("")
	w.Put("a", 1, "York")
	ratchet.CatchUp()
	w.SQL("CREATE VIEW names AS SELECT name FROM items; ALTER VIEW items SET (security_invoker, security_barrier);" +
		"GRANT SELECT ON items, " + w.Table("served") + " TO " + reader)
	for _, command := range []string{"replay", "rollback"} {
		ratchet.Run(command, "items")
		w.Expect("SELECT name FROM names", "York")
		w.Expect("SET ROLE "+reader+"; SELECT name FROM items", "York")
		w.Expect("SELECT unnest(reloptions) FROM pg_class WHERE relname = 'items' ORDER BY 1", "security_barrier=true", "security_invoker=true")
	}
}

func TestRollbackCatchesUpAndThePreviousGenerationExpires(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Put("a", 1, "York")
	w.Put("b", 1, "Hull")
	ratchet.CatchUp()
	assert.Contains(t, ratchet.Exits(1, "rollback", "items").Stderr, "no previous generation")
	ratchet.Run("replay", "items")
	w.Delete("b", 2)
	ratchet.CatchUp()
	ratchet.Run("rollback", "items")
	assert.Equal(t, "_ratchet.items_g1", w.Table("served"))
	w.Rows("a 1 York")

	w.Put("c", 1, "Ely")
	ratchet.CatchUp()
	w.Trim()
	assert.Contains(t, ratchet.Exits(3, "rollback", "items").Stderr, "rollback items --keep-newer")
	ratchet.Run("rollback", "items", "--keep-newer")
	w.Rows("a 1 York", "c 1 Ely")

	w.Expect("SELECT round(extract(epoch FROM expires_at - now()) / 86400) FROM _ratchet.generations WHERE state = 'previous'", "7")
	w.SQL("UPDATE _ratchet.generations SET expires_at = now() WHERE state = 'previous'")
	ratchet.Start("run")
	w.Await("SELECT tablename FROM pg_tables WHERE tablename LIKE 'items%'", "items_g2")
}

func TestAnInterruptedReplayResumesOrIsAbandoned(t *testing.T) {
	t.Parallel()
	const keys = 20_000
	w := world.New(t, 2)
	ratchet := w.First()
	w.Fill(keys, 1, 2)
	ratchet.CatchUp()
	interrupt := func() {
		replaying := ratchet.Start("replay", "items", "--rate", "200")
		w.Await("SELECT sum(next_offset) > 0 FROM _ratchet.checkpoints WHERE generation = (SELECT number FROM _ratchet.generations WHERE state = 'building')", "t")
		replaying.Interrupt(1)
		ratchet.AwaitStatus(func(s projector.Status) bool { return s.Generations[len(s.Generations)-1].State == "interrupted" })
	}

	interrupt()
	assert.Equal(t, "dropped generation 2\n", ratchet.Run("replay", "items", "--abandon").Stdout)

	interrupt()
	var done int
	require.NoError(t, w.Connect().QueryRow(t.Context(), "SELECT sum(next_offset) FROM _ratchet.checkpoints WHERE generation = 3").Scan(&done))
	require.Less(t, done, keys, "the rate limit held it back")
	assert.Contains(t, ratchet.Run("replay", "items", "--dry-run").Stdout, "resume generation 3")
	stdout := strings.ReplaceAll(ratchet.Run("replay", "items").Stdout, ",", "")
	assert.Contains(t, stdout, fmt.Sprintf("generation 3: read %d events", keys-done))
	ratchet.Run("verify", "items")
}

func TestDryRunChangesNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Fill(3, 1, 1)
	stdout := w.First().Run("replay", "items", "--dry-run").Stdout
	assert.Regexp(t, w.Topic+` +0 +0 +3 +3\n`, stdout)
	assert.Contains(t, stdout, `CREATE TABLE "_ratchet"."items_g1"`)
	assert.Contains(t, stdout, "CREATE INDEX")
	w.Expect("SELECT to_regnamespace('_ratchet')", "NULL")
}

func TestKeysSpreadOverPartitionsAndMoreThanMemoryHolds(t *testing.T) {
	t.Parallel()
	const keys = 45_000 // more than one batch of the smallest budget
	w := world.New(t, 3)
	w.Fill(keys, 2, 3)
	w.Fill(keys, 1, 2)
	w.Fill(keys/2, 3, 1)
	ratchet := w.First("--replay-memory", "64MiB")
	ratchet.Run("migrate")
	for _, command := range [][]string{{"run", "--until-caught-up"}, {"replay", "items", "--trust-log"}} {
		ratchet.Run(command...)
		w.Expect("SELECT version, count(*) FROM items GROUP BY 1 ORDER BY 1", fmt.Sprint("2 ", keys/2), fmt.Sprint("3 ", keys/2))
	}
	ratchet.Run("verify", "items")
}

func TestAnIdleServiceMovesOnQuietlyFromAGenerationThatIsGone(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	service := ratchet.Start("run")
	service.AwaitLog("assigned")
	for version := range int64(2) {
		w.Put("a", version, "York")
		w.Await(world.RowsSQL, fmt.Sprint("a ", version, " York"))
		// The erasure makes the writer open its table again.
		ratchet.Run("erase", "items", fmt.Sprint("b", version))
		ratchet.Run("replay", "items")
		ratchet.Run("drop-previous", "items")
	}
	assert.NotContains(t, service.Interrupt(0).Stderr, "retrying")
}
