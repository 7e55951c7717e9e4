package replay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
)

const columnsSQL = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'items'::regclass AND attnum > 0 ORDER BY attnum"

// built gives a world in which revision 1 is served.
func built(t *testing.T) *world.World {
	t.Parallel()
	w := world.New(t, 1)
	w.Put("a", 1, "York")
	w.Put("b", 2, "Leeds")
	w.Delete("c", 1)
	w.First().CatchUp()
	return w
}

func TestAChangedModelNeedsAHigherRevision(t *testing.T) {
	w := built(t)
	changed := items.Second(w.Topic)
	changed.Revision = 1
	for _, command := range [][]string{{"run"}, {"replay", "items"}, {"verify", "items"}, {"migrate"}} {
		assert.Contains(t, w.Binary(changed).Exits(2, command...).Stderr, "+ column length bigint")
	}

	type reordered struct {
		Name    string `gorm:"index"`
		Version int64  `ratchet:"version"`
		ID      string `gorm:"primaryKey"`
	}
	w.Put("a", 2, "Hull")
	w.Put("d", 1, "Ely")
	w.Binary(items.Declare(w.Topic, 1, func(e items.Event) reordered { return reordered{e.Name, e.Version, e.ID} })).CatchUp()
	w.Rows("a 2 Hull", "b 2 Leeds", "d 1 Ely")
}

func TestAddingAColumnAndGoingBack(t *testing.T) {
	w := built(t)
	first, second := w.First(), w.Binary(items.Second(w.Topic))
	w.SQL("CREATE VIEW names AS SELECT name FROM items")
	second.CatchUp()
	w.Expect("SELECT * FROM items ORDER BY id", "a 1 York 4", "b 2 Leeds 5")
	assert.Contains(t, first.Exits(1, "run", "--until-caught-up").Stderr, "revision 2 is served")

	w.SQL("CREATE VIEW lengths AS SELECT length FROM items")
	assert.Contains(t, second.Exits(1, "rollback", "items").Stderr, "revision 1")
	first.Run("rollback", "items")
	w.Expect("SELECT * FROM items ORDER BY id", "a 1 York NULL", "b 2 Leeds NULL")
	second.Exits(1, "run", "--until-caught-up") // it does not undo the rollback
	first.Run("replay", "items")

	second.Run("replay", "items")
	second.CatchUp()
	w.Expect("SELECT length FROM lengths ORDER BY 1", "4", "5")
}

func TestDroppingOrRetypingAColumnRecreatesTheView(t *testing.T) {
	type dropped struct {
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
	}
	type retyped struct {
		ID      string `gorm:"primaryKey;size:20"`
		Version int32  `ratchet:"version"`
		Name    int64  `gorm:"index:,sort:desc"`
	}
	for name, c := range map[string]struct {
		binary        func(*world.World) *world.Binary
		columns, rows []string
	}{
		"drop": {func(w *world.World) *world.Binary {
			return w.Binary(items.Declare(w.Topic, 2, func(e items.Event) dropped { return dropped{e.ID, e.Version} }))
		}, []string{"id text", "version bigint"}, []string{"a 1", "b 2"}},
		"retype": {func(w *world.World) *world.Binary {
			return w.Binary(items.Declare(w.Topic, 2, func(e items.Event) retyped { return retyped{e.ID, int32(e.Version), int64(len(e.Name))} }))
		}, []string{"id character varying(20)", "version integer", "name bigint"}, []string{"a 1 4", "b 2 5"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t)
			next := c.binary(w)
			reader, _ := w.Role("")
			stranger, _ := w.Role("")
			w.SQL("CREATE VIEW names AS SELECT name FROM items; COMMENT ON VIEW items IS 'ours'; ALTER VIEW items SET (security_barrier);" +
				"GRANT SELECT ON items TO " + reader + "; ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO " + stranger)
			assert.Contains(t, next.Exits(1, "run", "--until-caught-up").Stderr, "these depend on it: names")
			w.Expect("SELECT count(*) FROM _ratchet.generations", "1")

			w.SQL("DROP VIEW names")
			next.CatchUp()
			w.Expect(columnsSQL, c.columns...)
			w.Expect("SET ROLE "+reader+"; SELECT * FROM items ORDER BY id", c.rows...)
			w.Expect("SELECT obj_description(oid), reloptions, has_table_privilege('"+stranger+"', oid, 'SELECT') FROM pg_class WHERE relname = 'items'",
				"ours {security_barrier=true} f")

			w.First().Run("rollback", "items")
			w.Expect("SET ROLE "+reader+"; "+world.RowsSQL, "a 1 York", "b 2 Leeds")
		})
	}
}

func TestChangingAMapperAndAddingAnIndex(t *testing.T) {
	w := built(t)
	next := items.Declare(w.Topic, 2, func(e items.Event) items.Item {
		return items.Item{ID: e.ID, Version: e.Version, Name: strings.ToUpper(e.Name)}
	})
	next.SQL = []string{"CREATE INDEX ON {{table}} (version)"}
	w.Binary(next).CatchUp()
	w.Rows("a 1 YORK", "b 2 LEEDS")
	w.Expect("SELECT count(*) FROM pg_index WHERE indrelid = '"+w.Table("served")+"'::regclass", "3")
}

func TestChangingTheKey(t *testing.T) {
	type finer struct {
		Region  string `gorm:"primaryKey"`
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
		Name    string
	}
	type renamed struct {
		Code    string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
	}
	w := built(t)
	w.Binary(items.Declare(w.Topic, 2, func(e items.Event) finer { return finer{"GB", e.ID, e.Version, e.Name} })).CatchUp()
	w.Expect("SELECT * FROM items ORDER BY id", "a 1 York GB", "b 2 Leeds GB")

	merged := w.Binary(items.Declare(w.Topic, 3, func(e items.Event) renamed { return renamed{"same", e.Version} }))
	assert.Contains(t, merged.Exits(3, "replay", "items", "--keep-newer").Stderr, "cannot carry rows over")

	w.Binary(items.Declare(w.Topic, 3, func(e items.Event) renamed { return renamed{"#" + e.ID, e.Version} })).CatchUp()
	w.Expect("SELECT code, version FROM items ORDER BY code", "#a 1", "#b 2")
}

func TestCarryingRowsIntoAnotherRevisionAltersNoValue(t *testing.T) {
	type narrow struct {
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
		Name    string `gorm:"size:4"`
	}
	w := built(t)
	w.Trim()
	narrower := w.Binary(items.Declare(w.Topic, 2, func(e items.Event) narrow { return narrow(items.Row(e)) }))
	assert.Contains(t, narrower.Exits(1, "replay", "items", "--keep-newer").Stderr, "would alter values of column name")
	w.Binary(items.Second(w.Topic)).Run("replay", "items", "--keep-newer")
	w.Expect("SELECT * FROM items ORDER BY id", "a 1 York NULL", "b 2 Leeds NULL")
}

func TestACutoverDoesNotLeaveTheViewWithoutAWriter(t *testing.T) {
	w := built(t)
	second := w.Binary(items.Second(w.Topic))
	service := w.First().Start("run")
	w.Await("SELECT state FROM _ratchet.writers", "running")
	assert.Contains(t, second.Exits(3, "replay", "items").Stderr, "Start `run` from this binary first")
	second.Exits(3, "run", "--until-caught-up")
	assert.NotContains(t, second.Run("status").Stdout, "NO WRITER")
	service.Interrupt(0)
	assert.Contains(t, second.Run("status").Stdout, "NO WRITER")
	second.Run("replay", "items")
}

func TestADeployThatTheGuardStoppedGoesOnAfterAReplay(t *testing.T) {
	w := built(t)
	w.Trim()
	second := w.Binary(items.Second(w.Topic))
	w.First().Start("run")
	second.Start("run")
	w.Await("SELECT revision, state FROM _ratchet.writers ORDER BY 1", "1 running", "2 stopped")
	second.Run("replay", "items", "--keep-newer")
	w.Put("a", 2, "Hull")
	w.Await("SELECT id, length FROM items WHERE version = 2 AND length > 0", "a 4")
}

func TestFaultySQLIsRefusedBeforeTheBuild(t *testing.T) {
	w := built(t)
	next := items.Second(w.Topic)
	next.SQL = []string{"CREATE INDEX ON {{table}} (nothing)"}
	assert.Contains(t, w.Binary(next).Exits(2, "run").Stderr, `"nothing" does not exist`)
	next.SQL = []string{"CREATE UNIQUE INDEX ON {{table}} (name)"}
	assert.Contains(t, w.Binary(next).Exits(1, "replay", "items").Stderr, "ties rows to each other")
	w.Expect("SELECT count(*) FROM _ratchet.generations", "1")
}
