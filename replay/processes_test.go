//go:build unix

package replay_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
)

// churn publishes new, late and duplicate events until stopped, and then gives
// the oracle. The keys k0 to k(keys-1) are never deleted.
func churn(w *world.World, keys, partitions int) (stop func() world.Oracle) {
	w.Fill(keys, 1, partitions)
	oracle := world.Oracle{}
	for i := range keys {
		oracle.Take(items.Event{ID: fmt.Sprint("k", i), Version: 1, Name: "name1"})
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		publishUntil(done, func(now int64) {
			records := make([]*kgo.Record, 10)
			for i := range records {
				version := max(now-random.Int64N(3)*random.Int64N(50), 1)
				e := items.Event{ID: fmt.Sprint("k", random.IntN(keys)), Version: version, Name: fmt.Sprint("name", version)}
				if i < 3 {
					e.ID, e.Deleted = fmt.Sprint("d", random.IntN(20)), version%2 == 0
				}
				oracle.Take(e)
				records[i] = w.In(random.Int32N(int32(partitions))).Record(e)
			}
			w.Kafka.Produce(records...)
		})
	}()
	stop = func() world.Oracle {
		select {
		case <-stopped:
		default:
			close(done)
			<-stopped
		}
		return oracle
	}
	w.T.Cleanup(func() { stop() })
	return stop
}

func exited(p *world.Process) bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

func TestKillingRebuildsAtEveryStage(t *testing.T) {
	t.Parallel()
	const keys = 1000
	w := world.New(t, 3)
	binary, ratchet := w.Build(1), w.First()
	stopChurn := churn(w, keys, 3)
	ratchet.CatchUp()
	service := binary.Start("run", "--session-timeout", "2s")
	stopWatch := watch(w, keys)
	random := rand.New(rand.NewPCG(*seed, 1))
	awaitLease := func() {
		w.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query = E'SELECT;\\n'", "0")
	}
	ratchet.Run("replay", "items")

	// A stage is killed as its log line appears, a few milliseconds in, or with its next step held up by a lock.
	type kill struct{ command, stage, hold string }
	kills := []kill{
		{"replay", "building", ""}, {"replay", "loading", ""}, {"replay", "indexing", ""}, {"replay", "comparing", ""},
		{"replay", "cutting over", ""}, {"replay", "cut over", ""},
		{"rollback", "loading", ""}, {"rollback", "comparing", ""}, {"rollback", "cutting over", ""}, {"rollback", "cut over", ""},
		{"replay", "", "SELECT FROM _ratchet.generations WHERE state = 'served' FOR NO KEY UPDATE"},
		{"rollback", "", "SELECT FROM _ratchet.generations WHERE state = 'served' FOR NO KEY UPDATE"},
	}
	kills = append(kills, kills...)
	random.Shuffle(len(kills), func(i, j int) { kills[i], kills[j] = kills[j], kills[i] })
	for _, k := range kills {
		t.Logf("killing %+v", k)
		release := w.Session("BEGIN; " + k.hold)
		process := binary.Start(k.command, "items")
		if k.hold != "" {
			w.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%''previous'', expires_at%'", "1")
		} else {
			require.Eventually(t, func() bool { return strings.Contains(process.Log(), k.stage) || exited(process) }, world.Patience, time.Millisecond)
			time.Sleep(time.Duration(random.IntN(2)*random.IntN(20)) * time.Millisecond)
		}
		process.Kill()
		require.NotContains(t, process.Log(), "service: ", "it failed by itself")
		require.NoError(t, release.Close(t.Context()))
		awaitLease()
		switch random.IntN(6) {
		case 0:
			service.Kill()
			service = binary.Start("run", "--session-timeout", "2s")
		case 1:
			ratchet.Run("replay", "items", "--abandon")
		case 2:
			ratchet.Run("replay", "items")
		}
	}
	ratchet.Run("replay", "items")
	w.Await(world.RowsSQL, stopChurn().Rows()...)
	stopWatch()
	ratchet.Run("verify", "items")
	ratchet.Parked()
}

// deploy starts a service, and gives a probe of its readiness.
func deploy(t *testing.T, binary *world.Executable) (process *world.Process, ready func() bool) {
	port, err := sandbox.FreePort()
	require.NoError(t, err)
	address := fmt.Sprint("127.0.0.1:", port)
	return binary.Start("run", "--listen", address), func() bool {
		response, err := http.Get("http://" + address + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
}

func retire(t *testing.T, p *world.Process) {
	require.NoError(t, p.Cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, p.Wait())
}

func TestARollingDeployAndItsUndoing(t *testing.T) {
	t.Parallel()
	const keys = 200
	w := world.New(t, 3)
	first, second, status := w.Build(1), w.Build(2), w.First()
	stopChurn := churn(w, keys, 3)
	fresh := func(version int64) { // the view still follows the log
		w.Put("probe", version, "here")
		w.Await("SELECT version FROM items WHERE id = 'probe'", fmt.Sprint(version))
	}
	standsBy := func(revision int) {
		status.AwaitStatus(func(s projector.Status) bool {
			for _, writer := range s.Writers {
				if writer.Revision == revision && writer.State == "standby" {
					return s.HasWriter
				}
			}
			return false
		})
	}
	old, oldReady := deploy(t, first)
	require.Eventually(t, oldReady, world.Patience, 20*time.Millisecond)
	stopWatch := watch(w, keys)

	// While its cutover is held up, the new binary is not ready and the old one serves.
	long := w.Session("BEGIN; SELECT FROM items")
	next, nextReady := deploy(t, second)
	require.Eventually(t, func() bool { return strings.Contains(next.Log(), "long transaction") }, world.Patience, 20*time.Millisecond)
	assert.False(t, nextReady())
	fresh(1)
	require.NoError(t, long.Close(t.Context()))
	require.Eventually(t, nextReady, world.Patience, 20*time.Millisecond)
	standsBy(1)
	fresh(2)
	retire(t, old)
	w.Expect("SELECT count(*) FROM items WHERE length IS DISTINCT FROM length(name)", "0")

	// The old binary comes back and waits; the rollback gives it the view.
	require.Error(t, first.Start("rollback", "items").Wait(), "no service of revision 1 is there to take over")
	_, oldReady = deploy(t, first)
	standsBy(1)
	assert.False(t, oldReady())
	require.NoError(t, first.Start("rollback", "items").Wait())
	require.Eventually(t, oldReady, world.Patience, 20*time.Millisecond)
	standsBy(2)
	fresh(3)
	retire(t, next)

	oracle := stopChurn()
	oracle.Take(items.Event{ID: "probe", Version: 3, Name: "here"})
	w.Await(world.RowsSQL, oracle.Rows()...)
	stopWatch()
	assert.Equal(t, "_ratchet.items_g1", w.Table("served"))
}
