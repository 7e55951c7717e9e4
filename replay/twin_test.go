package replay_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

// Two databases read one topic of conflicts, deletes and tombstones, which keeps
// losing its history. Rebuilding one of them must never show in its rows.
func TestRebuildsLeaveNoTraceAgainstATwinThatHasNone(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("versions restart ", restart), func(t *testing.T) {
			t.Parallel()
			w := world.New(t, 2)
			twin := *w
			twin.DB = testenv.Database(t)
			declaration := items.First(w.Topic)
			declaration.VersionsRestart = restart
			p, projection := w.Projector(projector.Config{}, declaration)
			twinProjector, _ := twin.Projector(projector.Config{}, declaration)
			random := rand.New(rand.NewPCG(*seed, 2))
			require.NoError(t, p.CatchUp(t.Context()))
			_, err := projection.Replay(t.Context(), replay.Options{})
			require.NoError(t, err)

			for round := range 30 {
				w.Kafka.Produce(unruly(w, random, round)...)
				require.NoError(t, twinProjector.CatchUp(t.Context()))
				if random.IntN(2) == 0 {
					require.NoError(t, p.CatchUp(t.Context()))
				}
				rebuild := projection.Replay
				if random.IntN(3) == 0 {
					rebuild = projection.Rollback
				}
				_, err := rebuild(t.Context(), replay.Options{})
				if _, refused := errors.AsType[*replay.RefusedError](err); refused {
					_, err = rebuild(t.Context(), replay.Options{Policy: replay.KeepNewer})
				}
				require.NoError(t, err)
				require.Equal(t, twin.SQL(world.RowsSQL), w.SQL(world.RowsSQL), "round %d", round)
				if random.IntN(2) == 0 {
					w.Kafka.Produce(unruly(w, random, round)...)
					require.NoError(t, errors.Join(p.CatchUp(t.Context()), twinProjector.CatchUp(t.Context())))
					w.Trim()
				}
			}
		})
	}
}

// unruly makes events for a few keys that change from round to round, each key in a partition of its own.
func unruly(w *world.World, random *rand.Rand, round int) []*kgo.Record {
	records := make([]*kgo.Record, 40)
	for i := range records {
		key := 3*round + random.IntN(20)
		e := items.Event{ID: fmt.Sprint("k", key), Version: random.Int64N(6), Name: fmt.Sprint(random.IntN(2)), Deleted: random.IntN(6) == 0}
		if records[i] = w.In(int32(key % 2)).Record(e); random.IntN(6) == 0 {
			records[i].Value = nil
		}
	}
	return records
}
