package cmd_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
)

func TestImportTakesOverAnExistingTable(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	reader, _ := w.Role("")
	w.SQL(`CREATE TABLE items (name varchar(9), id text PRIMARY KEY, version integer, extra text); GRANT SELECT ON items TO ` + reader + `;
		INSERT INTO items VALUES ('York', 'old', 1), ('Hull', 'updated', 1), ('Ely', 'deleted', 1), ('Bath', 'tombstoned', 1), ('Wells', 'ahead', 3)`)
	w.Put("expired", 1, "York")
	w.Trim()
	w.Put("updated", 2, "Leeds")
	w.Delete("deleted", 2)
	w.Tombstone("tombstoned")
	w.Put("ahead", 2, "Late")
	const query = "SELECT * FROM items;"
	assert.Contains(t, ratchet.Exits(1, "import", "items", "--query", query).Stderr, "--take-over")

	assert.Contains(t, ratchet.Run("import", "items", "--query", query, "--take-over").Stdout, "imported 2 rows; left out 3")
	want := []string{"ahead 3 Wells", "old 1 York", "updated 2 Leeds"}
	w.Expect("SET ROLE "+reader+"; "+world.RowsSQL, want...)
	w.Expect("SELECT count(*) FROM items_before_ratchet", "5")

	for range 2 {
		ratchet.Run("replay", "items")
		w.Rows(want...)
		assert.Contains(t, ratchet.Run("verify", "items").Stdout, "2 imported")
	}
	assert.Contains(t, ratchet.Run("inspect", "items", "old").Stdout, "(imported)")
	w.Tombstone("old")
	w.Put("ahead", 4, "Derby")
	ratchet.CatchUp()
	ratchet.Run("replay", "items")
	w.Rows("ahead 4 Derby", "updated 2 Leeds")
}

func TestImportIntoAServedProjection(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Put("k1", 1, "York")
	ratchet.Start("run").AwaitLog("assigned")
	const query = "SELECT 'k' || n AS id, 1 AS version, 'Hull' AS name FROM generate_series(1, 900) n -- all of them"
	assert.Contains(t, ratchet.Run("import", "items", "--query", query).Stdout, "imported 899 rows; left out 0 that the projection already has, and 1")
	ratchet.Run("replay", "items")
	ratchet.Run("rollback", "items")
	w.Expect("SELECT name, count(*) FROM items GROUP BY 1 ORDER BY 1", "Hull 899", "York 1")
	ratchet.Run("replay", "items", "--trust-log")
	w.Rows("k1 1 York")
}

func TestImportNamesWhatIsWrongAndLeavesNoView(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.SQL("CREATE SEQUENCE s")
	for query, cause := range map[string]string{
		"SELECT 'a' AS id, 1 AS version":                        "no column name",
		"SELECT 'a' AS id, NULL AS version, '' AS name":         `key "a"`,
		"SELECT 'a' AS id, 1.5 AS version, '' AS name":          `"1.5"`,
		"SELECT NULL AS id, 1 AS version, '' AS name":           "key",
		"SELECT * FROM nowhere":                                 "nowhere",
		"SELECT 'a' AS id, nextval('s') AS version, '' AS name": "read-only",
	} {
		assert.Contains(t, w.First().Exits(1, "import", "items", "--query", query).Stderr, cause)
		w.Expect("SELECT to_regclass('items'), count(*) FROM _ratchet.generations", "NULL 0")
	}
}

func TestExcludeMendsAPoisonedVersion(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	ratchet := w.First()
	w.Put("expired", 1, "Wells")
	ratchet.CatchUp()
	w.Trim()
	in := w.In(1)
	in.Put("a", 1, "York")
	in.Put("a", 1<<62, "Poison")
	in.Put("b", 1<<61, "Poison")
	in.Put("a", 2, "Leeds")
	in.Tombstone("b")
	in.Put("b", 1, "Hull")
	ratchet.CatchUp()
	assert.Regexp(t, fmt.Sprintf(`\na +%d +%s +1 +1 +visible\nb +%d .* 2 +deleted by the tombstone at offset 4\n`, 1<<62, w.Topic, 1<<61),
		ratchet.Run("inspect", "items").Stdout)

	exclude := []string{"exclude", "items", "--topic", w.Topic, "--partition", "1", "--offsets"}
	assert.Contains(t, ratchet.Exits(1, append(exclude, "1-6")...).Stderr, "no offset 6 yet")
	ratchet.Exits(2, append(exclude, "2-1")...)
	ratchet.Run(append(exclude, "0")...)
	ratchet.Run(append(exclude, "0", "--undo")...)
	ratchet.Run(append(exclude, "1-2")...)
	assert.JSONEq(t, fmt.Sprintf(`{"topic": %q, "partition": 1, "first": 1, "last": 2}`, w.Topic), ratchet.Run("exclude", "items", "--list", "--json").Stdout)

	assert.Contains(t, ratchet.Exits(3, "replay", "items").Stderr, "mean:\n  rows lost: 1, such as \"expired\"\nRetention")
	w.Put("expired", 1, "Wells")
	ratchet.CatchUp()
	ratchet.Run("replay", "items")
	w.Rows("a 2 Leeds", "b 1 Hull", "expired 1 Wells")
	ratchet.Parked()
	assert.Contains(t, ratchet.Exits(3, "rollback", "items").Stderr, "excluded events wrote 2 rows")
}

func TestErasedDataNeverComesBack(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	publish := func(version int64) {
		w.Put("a", 1, "Secret")
		w.Put("a", version, "Secret too")
		w.Send("a", `{"name": "Secret"`)
		w.Send("", `{"id": "a", "version": 9, "name": "Secret\u0000"}`)
		w.Put("b", version, "Hull")
	}
	gone := func() {
		t.Helper()
		for _, table := range w.SQL("SELECT '_ratchet.' || table_name FROM _ratchet.generations") {
			w.Expect("SELECT count(*) FROM "+table+" WHERE id = 'a'", "0")
		}
		w.Expect("SELECT count(*) FROM _ratchet.dead_letters", "0")
	}
	publish(1)
	ratchet.CatchUp()
	ratchet.Run("replay", "items")
	service := ratchet.Start("run")
	service.AwaitLog("assigned")

	assert.Equal(t, "erased 2 rows and 3 dead letters\n", ratchet.Run("erase", "items", "a").Stdout)
	gone()
	publish(2)
	w.Await(world.RowsSQL, "b 2 Hull")
	gone()
	for _, command := range [][]string{
		{"rollback", "items"}, {"replay", "items"}, {"replay", "items", "--trust-log"}, {"verify", "items"},
		{"import", "items", "--query", "SELECT 'a' AS id, 5 AS version, 'Secret' AS name"},
	} {
		ratchet.Run(command...)
		gone()
	}
	service.Interrupt(0)

	type regional struct {
		Region  string `gorm:"primaryKey"`
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
	}
	w.Binary(items.Declare(w.Topic, 2, func(e items.Event) regional { return regional{"GB", e.ID, e.Version} })).CatchUp()
	w.Expect("SELECT id FROM items", "b")
	w.Expect("SELECT count(*) FROM _ratchet.dead_letters", "0")
}
