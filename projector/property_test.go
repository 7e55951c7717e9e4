package projector_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

func TestAnyOrderDuplicationAndBatchingGivesTheSameRows(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
		}
	}
	w := world.New(t, 3)
	p, projection := w.Projector(projector.Config{}, items.First(w.Topic))
	require.NoError(t, p.CatchUp(t.Context()))

	// Each case has keys of its own, so that all can share a topic.
	oracle, round := world.Oracle{}, 0
	rapid.Check(t, func(rt *rapid.T) {
		round++
		events := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) items.Event {
			id, version := fmt.Sprint(round, "-", rapid.IntRange(0, 3).Draw(rt, "key")), rapid.Int64Range(-1, 5).Draw(rt, "version")
			return items.Event{ID: id, Version: version, Name: fmt.Sprint(id, "@", version), Deleted: rapid.IntRange(0, 3).Draw(rt, "kind") == 3}
		}), 1, 20).Draw(rt, "events")
		duplicates := rapid.SliceOfN(rapid.SampledFrom(events), 0, 10).Draw(rt, "duplicates")
		delivery := rapid.Permutation(slices.Concat(events, duplicates)).Draw(rt, "delivery")
		for batch := range slices.Chunk(delivery, rapid.IntRange(2, 30).Draw(rt, "batch size")) {
			var records []*kgo.Record
			for _, e := range batch {
				records = append(records, w.In(rapid.Int32Range(0, 2).Draw(rt, "partition")).Record(e))
			}
			w.Kafka.Produce(records...)
			for _, e := range batch {
				oracle.Take(e)
			}
			require.NoError(rt, p.CatchUp(t.Context()))
		}
		require.Equal(rt, oracle.Rows(), append([]string{}, w.SQL(world.RowsSQL)...), "live")

		// TrustLog takes nothing from the served rows, and Refuse must find nothing wrong.
		policy := rapid.SampledFrom([]replay.Policy{replay.TrustLog, replay.Refuse}).Draw(rt, "policy")
		result, err := projection.Replay(t.Context(), replay.Options{Policy: policy})
		require.NoError(rt, err)
		require.Zero(rt, result.Carried+result.Parked)
		require.Equal(rt, oracle.Rows(), append([]string{}, w.SQL(world.RowsSQL)...), "rebuilt")
	})
}
