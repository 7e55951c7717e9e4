package replay_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratchet/ratchet/internal/world"
)

func TestVerifyFindsDriftAndReplayMendsIt(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	ratchet := w.First()
	w.Fill(4, 1, 2)
	w.Delete("gone", 1)
	ratchet.CatchUp()
	w.Put("k0", 2, "unread")
	ratchet.Run("verify", "items")

	table := w.Table("served")
	w.SQL("DELETE FROM " + table + " WHERE id = 'k1'; UPDATE " + table + " SET name = 'Wrong', version = 7 WHERE id = 'k2';" +
		"UPDATE " + table + " SET _ratchet_deleted = false WHERE id = 'gone'")
	before := w.SQL(world.RowsSQL)
	assert.JSONEq(t, `{"missing": 1, "extra": 1, "different": 1, "imported": 0, "older_than_log": 0, "differences": [
		{"kind": "extra", "key": ["gone"]}, {"kind": "missing", "key": ["k1"]}, {"kind": "different", "key": ["k2"], "columns": ["version", "name"]}]}`,
		ratchet.Exits(3, "verify", "items", "--json").Stdout)
	assert.Equal(t, "KIND   KEY   COLUMNS\nextra  gone  \n1 missing, 1 extra, 1 different\n", ratchet.Exits(3, "verify", "items", "--limit", "1").Stdout)
	w.Rows(before...)

	ratchet.Run("replay", "items", "--trust-log")
	ratchet.Run("verify", "items")
	w.Rows("k0 2 unread", "k1 1 name1", "k2 1 name1", "k3 1 name1")
}

func TestVerifyAcceptsHowARaceBetweenPartitionsWasSettled(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	ratchet := w.First()
	w.In(1).Put("a", 1, "York")
	ratchet.CatchUp()
	w.Put("a", 1, "Hull")
	ratchet.CatchUp()
	ratchet.Run("verify", "items")
	assert.Contains(t, ratchet.Exits(3, "replay", "items").Stderr, "conflicts settled the other way: 1")
	ratchet.Run("replay", "items", "--keep-newer")
	w.Rows("a 1 York")
	ratchet.Parked("0:0 conflict")
}

func TestVerifyRaisesNoFalseAlarmWhileTheServiceWrites(t *testing.T) {
	t.Parallel()
	w := world.New(t, 3)
	ratchet := w.First()
	ratchet.Start("run").AwaitLog("assigned")
	var publishing sync.WaitGroup
	done := make(chan struct{})
	defer publishing.Wait()
	defer close(done)
	publishing.Go(func() { publishUntil(done, func(version int64) { w.Fill(30, version, 3) }) })
	w.Await("SELECT min(version) > 1 FROM items", "t")
	for range 8 {
		ratchet.Run("verify", "items")
	}
}
