package cmd_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/world"
)

func TestADatabaseInFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	dump, err := os.ReadFile("testdata/format1.sql")
	require.NoError(t, err)
	w.SQL(string(dump))
	// The dump's topic is long gone. To Ratchet, this test's is a new life of it.
	w.SQL("UPDATE _ratchet.streams SET topic = '" + w.Topic + "'; UPDATE _ratchet.checkpoints SET topic = '" + w.Topic + "';" +
		`UPDATE _ratchet.generations SET shape = jsonb_set(shape, '{topics}', '["` + w.Topic + `"]')`)
	ratchet := w.First()
	ratchet.Run("migrate")
	w.Rows("imported -1 Bath", "kept 300 York")
	assert.Contains(t, ratchet.Run("dead-letters", "show", "items", "0:5").Stdout, `{"id":"kept","version":300,"name":"Leeds"}`)
	assert.Regexp(t, `0 +6 +6\n`, ratchet.Run("exclude", "items", "--list").Stdout)

	ratchet.Run("replay", "items", "--keep-newer")
	for _, id := range []string{"kept", "deleted", "tombstoned", "erased", "imported"} {
		w.Put(id, 4, "Later")
	}
	ratchet.CatchUp()
	w.Rows("imported 4 Later", "kept 300 York")
	ratchet.Parked("0:5 conflict", "0:2 after-tombstone")
}
