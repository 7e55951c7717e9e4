//go:build unix

package projector_test

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
)

// audit records each committed write to the served table. While the test holds
// advisory lock 1, a writer's COMMIT waits.
func audit(w *world.World) {
	w.SQL(`CREATE TABLE writes (id text, version bigint);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO public.writes VALUES (NEW.id, NEW.version); PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER audit AFTER INSERT OR UPDATE ON ` + w.Table("served") + ` INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit()`)
}

const blockedWriters = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"

// groupOffset gives what Kafka holds for partition 0, or -1.
func groupOffset(w *world.World) int64 {
	groups, err := w.Kafka.Admin.ListGroups(w.T.Context())
	require.NoError(w.T, err)
	for _, group := range groups.Groups() {
		offsets, err := w.Kafka.Admin.FetchOffsets(w.T.Context(), group)
		if offset, ok := offsets.Lookup(w.Topic, 0); err == nil && ok && strings.HasPrefix(group, "ratchet.items.") {
			return offset.At
		}
	}
	return -1
}

func TestEachCrashWindowGivesOneEffectAndNoLoss(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	service := w.Build(1)
	w.First().CatchUp()
	audit(w)
	// holdAtCommit starts a service and holds it at the commit of a good event and a bad one.
	holdAtCommit := func(version int64) (*world.Process, func()) {
		lock := w.Session("SELECT pg_advisory_lock(1)")
		w.Kafka.Produce(w.Record(items.Event{ID: "a", Version: version, Name: "York"}), &kgo.Record{Topic: w.Topic, Value: []byte("{")})
		process := service.Start("run", "--session-timeout", "2s")
		w.Await("SELECT count(*) "+blockedWriters, "1")
		return process, func() { require.NoError(t, lock.Close(t.Context())) }
	}
	recovers := func(versions int) {
		t.Helper()
		w.First().CatchUp()
		var writes, parked []string
		for i := range versions {
			writes, parked = append(writes, fmt.Sprint("a ", i+1)), append(parked, fmt.Sprintf("0:%d malformed", 2*i+1))
		}
		w.Rows(fmt.Sprint("a ", versions, " York"))
		w.Expect("SELECT * FROM writes ORDER BY 2", writes...)
		w.First().Parked(parked...)
	}

	t.Log("before the database commit")
	process, release := holdAtCommit(1)
	process.Kill()
	w.SQL("SELECT pg_terminate_backend(pid, 10000) " + blockedWriters)
	release()
	w.Rows()
	w.First().Parked()
	recovers(1)

	t.Log("between the database commit and Kafka's")
	process, release = holdAtCommit(2)
	process.Kill()
	release()
	w.Await(world.RowsSQL, "a 2 York")
	assert.Less(t, groupOffset(w), int64(3))
	recovers(2)

	t.Log("after both")
	process, release = holdAtCommit(3)
	release()
	require.Eventually(t, func() bool { return groupOffset(w) == 6 }, world.Patience, 50*time.Millisecond)
	process.Kill()
	recovers(3)

	t.Log("a clean stop")
	process, release = holdAtCommit(4)
	release()
	w.Await(world.RowsSQL, "a 4 York")
	require.NoError(t, process.Cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())
	recovers(4)
}

func TestTwoWritersOnTheSameEventsGiveOneEffect(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.First().CatchUp()
	audit(w)
	const keys, versions = 600, 4
	var total projector.Counts
	for version := range int64(versions) {
		w.Fill(keys, version, 1)
		w.Send("bad", "{")
		// Both are held until both have started on the same checkpoints.
		lock := w.Session("SELECT pg_advisory_lock(1)")
		var writers sync.WaitGroup
		var projections []*projector.Projection
		for range 2 {
			p, projection := w.Projector(projector.Config{}, items.First(w.Topic))
			projections = append(projections, projection)
			writers.Go(func() { assert.NoError(t, p.CatchUp(t.Context())) })
		}
		w.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "2")
		require.NoError(t, lock.Close(t.Context()))
		writers.Wait()
		for _, projection := range projections {
			total.Add(projection.Counts())
		}
	}
	assert.Equal(t, projector.Counts{Applied: keys * versions, Parked: versions}, total)
	w.Expect("SELECT count(*), count(DISTINCT (id, version)) FROM writes", fmt.Sprint(keys*versions, " ", keys*versions))
	w.Expect("SELECT count(*), min(version) FROM items", fmt.Sprint(keys, " ", versions-1))
}

func TestWritersOfDifferentPartitionsRaceOnTheSameKeys(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	w.First().Start("run", "--session-timeout", "2s")
	second := w.First().Start("run", "--session-timeout", "2s")
	second.AwaitLog("assigned")
	oracle := world.Oracle{}
	for round := range int64(40) {
		var records []*kgo.Record
		for key := range int64(30) {
			for partition := range int64(2) {
				e := items.Event{ID: fmt.Sprint("k", key+round), Version: 2*round + (key+partition)%2, Name: "York"}
				oracle.Take(e)
				records = append(records, w.In(int32(partition)).Record(e))
			}
		}
		w.Kafka.Produce(records...)
	}
	w.Await(world.RowsSQL, oracle.Rows()...)
	w.First().Parked()
}
