package cmd_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
)

// picky is revision 1 before its mapper was mended: it parks the name Ely.
func picky(w *world.World) *world.Binary {
	return w.Binary(items.Declare(w.Topic, 1, func(e items.Event) items.Item {
		if e.Name == "Ely" {
			panic("not yet")
		}
		return items.Row(e)
	}))
}

func TestADeadLetterIsKeptWhole(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	type header struct {
		Key   string
		Value []byte
	}
	type letter struct {
		Key, Value []byte
		Headers    []header
	}
	sent := []letter{
		{[]byte("k\x00\xff"), []byte("secret\x00\xff"), []header{{"trace", []byte{0, 0xff}}, {"trace", []byte{}}, {"none", nil}}},
		{nil, []byte{}, []header{}},
		{[]byte{}, nil, []header{}},
	}
	for _, l := range sent {
		record := &kgo.Record{Topic: w.Topic, Key: l.Key, Value: l.Value}
		for _, h := range l.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader(h))
		}
		w.Kafka.Produce(record)
	}
	assert.NotContains(t, ratchet.CatchUp().Stderr, "secret")
	ratchet.Run("dead-letters", "retry", "items", "--all")
	for i, position := range []string{"0:0", w.Topic + ":0:1", w.Topic + "/0:2"} {
		var shown letter
		require.NoError(t, json.Unmarshal([]byte(ratchet.Run("dead-letters", "show", "items", position, "--json").Stdout), &shown))
		assert.Equal(t, sent[i], shown)
	}
	assert.Contains(t, ratchet.Run("dead-letters", "show", "items", "0:0").Stdout, `secret\x00\xff`)
	ratchet.Exits(1, "dead-letters", "show", "items", "0:9")
}

func TestARetryFollowsTheOrderingRule(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	for _, id := range []string{"applied", "newer", "deleted", "tombstoned", "conflict"} {
		w.Put(id, 5, "Ely")
	}
	w.Put("newer", 6, "York")
	w.Delete("deleted", 5)
	w.Tombstone("tombstoned")
	w.Put("conflict", 5, "Hull")
	w.Send("x", "{")
	picky(w).Start("run")
	ratchet.AwaitStatus(func(s projector.Status) bool { return s.DeadLetters == 6 })
	assert.Contains(t, ratchet.Run("dead-letters", "list", "items").Stdout, "6 dead letters (1 malformed, 5 mapper)")

	assert.Contains(t, ratchet.Exits(2, "dead-letters", "retry", "items").Stderr, "--all")
	assert.Contains(t, ratchet.Run("dead-letters", "retry", "items", "0:0").Stdout, "1 applied")
	assert.Contains(t, ratchet.Run("dead-letters", "retry", "items", "--reason", "mapper").Stdout, "3 stale, 0 ignored, 1 still parked")
	w.Rows("applied 5 Ely", "conflict 5 Hull", "newer 6 York")
	ratchet.Parked("0:4 conflict", "0:9 malformed")

	assert.Equal(t, "dropped 1 dead letter\n", ratchet.Run("dead-letters", "drop", "items", "--reason", "conflict").Stdout)
	ratchet.Parked("0:9 malformed")
	ratchet.Run("dead-letters", "drop", "items", "--all")
	ratchet.Parked()
	w.Expect("SELECT count(record_value) FROM _ratchet.dead_letters", "0")
}

func TestManyDeadLettersArePagedThrough(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	records := make([]*kgo.Record, 4100)
	for i := range records {
		records[i] = w.In(int32(i % 2)).Record(items.Event{ID: "k", Version: int64(i), Name: "Ely"})
	}
	w.Kafka.Produce(records...)
	picky(w).CatchUp()
	assert.Contains(t, w.First().Run("dead-letters", "retry", "items", "--all").Stdout, "retried 4,100 dead letters")
	w.Rows("k 4099 Ely")
	w.First().Parked()
}

func TestAProjectionPausesAtTheLimit(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First("--max-dead-letters", "2")
	w.Send("x", "{")
	w.Send("y", "{")
	w.Put("a", 1, "York")
	w.Send("z", "{")
	w.Put("b", 1, "Hull")
	assert.Contains(t, ratchet.Exits(1, "run", "--until-caught-up").Stderr, "limit of 2 dead letters")
	w.Rows("a 1 York")

	ratchet.Start("run")
	ratchet.AwaitStatus(func(s projector.Status) bool { return s.State == projector.Paused })
	ratchet.Parked("0:0 malformed", "0:1 malformed")
	ratchet.Run("dead-letters", "drop", "items", "0:0")
	w.Await(world.RowsSQL, "a 1 York", "b 1 Hull")
	ratchet.Parked("0:1 malformed", "0:3 malformed")

	ratchet.Run("replay", "items")
	assert.Contains(t, w.First("--max-dead-letters", "1").Exits(3, "replay", "items").Stderr, "would park more than 1")
}
