package replay_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
	"github.com/ratchet/ratchet/schema"
)

func TestGuard(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		expired, kept  func(*world.World) // published before and after the log is trimmed
		finding        string
		served, logged []string
	}{
		"a lost row": {
			expired: func(w *world.World) { w.Put("a", 1, "York") }, kept: func(w *world.World) { w.Put("b", 1, "Hull") },
			finding: "lost", served: []string{"a 1 York", "b 1 Hull"}, logged: []string{"b 1 Hull"},
		},
		"a late delete": {
			expired: func(w *world.World) { w.Put("a", 2, "York") }, kept: func(w *world.World) { w.Delete("a", 1) },
			finding: "lost", served: []string{"a 2 York"},
		},
		"a lower version": {
			expired: func(w *world.World) { w.Put("a", 2, "York") }, kept: func(w *world.World) { w.Put("a", 1, "Hull") },
			finding: "lowered", served: []string{"a 2 York"}, logged: []string{"a 1 Hull"},
		},
		"a forgotten delete": {
			expired: func(w *world.World) { w.Delete("a", 2) }, kept: func(w *world.World) { w.Put("a", 2, "Hull") },
			finding: "revived", logged: []string{"a 2 Hull"},
		},
		"a tombstone that forgot its version": {
			expired: func(w *world.World) { w.Put("a", 5, "York") }, kept: func(w *world.World) { w.Tombstone("a"); w.Put("a", 1, "Hull") },
			finding: "revived", logged: []string{"a 1 Hull"},
		},
		"a conflict": {
			expired: func(w *world.World) { w.Put("a", 2, "York") }, kept: func(w *world.World) { w.Put("a", 2, "Hull") },
			finding: "flipped", served: []string{"a 2 York"}, logged: []string{"a 2 Hull"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, 1)
			p, projection := w.Projector(projector.Config{}, items.First(w.Topic))
			c.expired(w)
			require.NoError(t, p.CatchUp(t.Context()))
			w.Trim()
			c.kept(w)
			require.NoError(t, p.CatchUp(t.Context()))
			letters := w.First().Status().DeadLetters

			_, err := projection.Replay(t.Context(), replay.Options{})
			var refused *replay.RefusedError
			require.ErrorAs(t, err, &refused)
			assert.Equal(t, []replay.Loss{{Kind: c.finding, Rows: 1, Sample: [][]string{{"a"}}}}, refused.Losses)
			assert.ErrorContains(t, err, "replay items --keep-newer")
			w.Rows(c.served...)
			w.Expect("SELECT state FROM _ratchet.generations", "served")

			w.First().Run("replay", "items", "--keep-newer")
			w.Rows(c.served...)
			assert.Equal(t, letters, w.First().Status().DeadLetters)
			w.First().Run("replay", "items", "--trust-log")
			w.Rows(c.logged...)
			w.First().Parked()
		})
	}
}

func TestGuardAfterCompaction(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1, "cleanup.policy=compact")
	ratchet := w.First()
	w.Put("a", 1, "York")
	w.Put("b", 1, "Hull")
	ratchet.CatchUp()
	w.Put("a", 3, "Leeds")
	w.Tombstone("b")
	w.Compact()
	// The served rows' events are gone, but only for the sake of later ones.
	ratchet.Run("verify", "items")
	ratchet.Run("replay", "items")
	w.Rows("a 3 Leeds")

	w.Put("a", 2, "Late")
	ratchet.CatchUp()
	w.Compact()
	assert.Contains(t, ratchet.Exits(3, "replay", "items").Stderr, "lower version: 1")
	w.Rows("a 3 Leeds")
}

func TestGuardStopsABrokenMapper(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Fill(20, 1, 1)
	w.First().CatchUp()
	broken := items.First(w.Topic)
	broken.Revision = 2
	broken.Events = []schema.Handler[items.Item]{schema.OnAny(func(e items.Event, _ schema.Record) (schema.Change[items.Item], error) {
		return schema.Delete(items.Row(e)), nil
	})}
	assert.Contains(t, w.Binary(broken).Exits(3, "run", "--until-caught-up").Stderr, `rows lost: 20, such as "k0" "k1" "k10"`)
	w.Expect("SELECT count(*) FROM items", "20")
}

func TestRememberedDeletesAreCarriedOver(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Delete("a", 5)
	w.Put("b", 5, "York")
	ratchet.CatchUp()
	w.Trim()
	w.Tombstone("b")
	ratchet.CatchUp()
	ratchet.Run("replay", "items")
	w.Put("a", 4, "Late")
	w.Put("b", 4, "Late")
	ratchet.CatchUp()
	w.Rows()
	ratchet.Parked("0:4 after-tombstone")
}

func TestATombstoneWithNoOrderStaysParkedThoughARebuildReadsItFirst(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	ratchet := w.First()
	w.In(1).Put("a", 5, "York")
	ratchet.CatchUp()
	w.Tombstone("a")
	ratchet.CatchUp()
	ratchet.Run("replay", "items")
	w.Rows("a 5 York")
	ratchet.Parked("0:0 unordered-tombstone")
}

func TestAFirstBuildPastExpiredEvents(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Put("a", 1, "York")
	w.Trim()
	w.Put("b", 1, "Hull")
	ratchet := w.First()
	for _, prepare := range []string{"status", "migrate"} {
		ratchet.Run(prepare)
		assert.Contains(t, ratchet.Exits(3, "run", "--until-caught-up").Stderr, "PartialHistory")
		ratchet.Exits(3, "replay", "items")
	}
	ratchet.Run("replay", "items", "--trust-log")
	ratchet.CatchUp()
	w.Rows("b 1 Hull")
}

func TestPartialHistory(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	declaration := items.First(w.Topic)
	declaration.PartialHistory = true
	ratchet := w.Binary(declaration)
	w.Put("gone", 1, "Ely")
	w.Trim()
	w.Put("a", 2, "York")
	ratchet.CatchUp()
	w.Trim()
	w.Put("a", 1, "Late")
	w.Put("b", 1, "Hull")
	ratchet.CatchUp()
	ratchet.Run("replay", "items")
	w.Rows("a 2 York", "b 1 Hull")
	assert.Contains(t, ratchet.Run("verify", "items").Stdout, "1 older than the log")
	w.SQL("UPDATE " + w.Table("served") + " SET name = 'Wrong' WHERE id = 'b'")
	ratchet.Exits(3, "verify", "items")
}

func TestDeadLettersOutliveGenerations(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	picky := items.Declare(w.Topic, 1, func(e items.Event) items.Item {
		if e.Name == "Ely" {
			panic("not yet")
		}
		return items.Row(e)
	})
	w.Send("x", "{")
	w.Put("a", 1, "Ely")
	w.Binary(picky).CatchUp()
	w.Trim()
	w.Put("b", 1, "Ely")
	w.Send("y", "{")
	w.Send("z", "{")
	w.Binary(picky).CatchUp()
	w.First().Run("dead-letters", "drop", "items", "0:4")

	for range 2 {
		w.First().Run("replay", "items")
		w.Rows("b 1 Ely")
		w.First().Parked("0:0 malformed", "0:1 mapper", "0:3 malformed")
	}
}
