package projector_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

func TestOutcomesDoNotDependOnBatching(t *testing.T) {
	t.Parallel()
	for _, perEvent := range []bool{false, true} {
		w := world.New(t, 1)
		p, projection := w.Projector(projector.Config{}, items.First(w.Topic))
		for _, publish := range []func(){
			func() { w.Put("a", 5, "York") }, func() { w.Put("a", 5, "York") }, func() { w.Put("a", 4, "Hull") }, func() { w.Put("a", 5, "Ely") },
			func() { w.Delete("b", 2) }, func() { w.Put("b", 2, "Bath") }, func() { w.Put("c", 1, "Wells") }, func() { w.Tombstone("c") },
			func() { w.Put("c", 1, "Wells") }, func() { w.Send("d", "") }, func() { w.Send("d", `{"id":"d","version":null}`) },
		} {
			if publish(); perEvent {
				require.NoError(t, p.CatchUp(t.Context()))
			}
		}
		require.NoError(t, p.CatchUp(t.Context()))
		assert.Equal(t, projector.Counts{Applied: 2, Deleted: 2, Duplicate: 1, Stale: 2, Conflict: 1, Parked: 3}, projection.Counts())
		w.Rows("a 5 York")
		w.First().Parked("0:3 conflict", "0:8 after-tombstone", "0:9 malformed", "0:10 no-version")
		w.Expect("SELECT id, version, name FROM "+w.Table("served")+" WHERE _ratchet_deleted ORDER BY id", "b 2 NULL", "c 1 NULL")
	}
}

func TestTiesInALargeBatchAreSettledAgainstTheStoredRow(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Fill(700, 1, 1)
	w.First().CatchUp()
	w.Fill(700, 1, 1)
	w.Put("k7", 1, "other")
	p, projection := w.Projector(projector.Config{}, items.First(w.Topic))
	require.NoError(t, p.CatchUp(t.Context()))
	assert.Equal(t, projector.Counts{Duplicate: 700, Conflict: 1}, projection.Counts())
	w.Expect("SELECT count(*), count(DISTINCT xmin::text) FROM "+w.Table("served"), "700 1")
}

func TestAKnownKeyAfterALongRunOfNewOnes(t *testing.T) {
	t.Parallel()
	const keys = 12_000 // enough for the writer to stop looking keys up
	w := world.New(t, 1)
	w.First().CatchUp()
	p, projection := w.Projector(projector.Config{}, items.First(w.Topic))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- p.Run(ctx) }()
	w.Fill(keys, 2, 1)
	w.Await("SELECT count(*) FROM items", fmt.Sprint(keys))
	w.Put("k1", 1, "Late")
	w.Put("k2", 3, "York")
	w.Await("SELECT id, version FROM items WHERE id IN ('k1', 'k2') ORDER BY 1", "k1 2", "k2 3")
	require.Eventually(t, func() bool { return projection.Counts() == projector.Counts{Applied: keys + 1, Stale: 1} }, world.Patience, time.Millisecond)
	stop()
	require.NoError(t, <-stopped)
}

func TestAServiceWorksOffABacklogAndGoesOnFollowing(t *testing.T) {
	t.Parallel()
	const keys = 25_000 // enough for a second writer
	w := world.New(t, 4)
	ratchet := w.First()
	ratchet.CatchUp()
	w.Fill(keys, 1, 4)
	service := ratchet.Start("run")
	for version := range int64(3) {
		w.Await("SELECT count(*), min(version) FROM items", fmt.Sprint(keys, " ", version+1))
		w.Fill(keys, version+2, 4)
	}
	assert.NotContains(t, service.Interrupt(0).Stderr, "retrying")
}

func TestLargeValuesAreStoredAndComparedWhole(t *testing.T) {
	t.Parallel()
	type document struct {
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
		Name    string
	}
	w := world.New(t, 1)
	ratchet, long := w.Binary(items.Declare(w.Topic, 1, func(e items.Event) document { return document(items.Row(e)) })), strings.Repeat("York", 50_000)
	w.Put("a", 1, long)
	ratchet.CatchUp()
	w.Put("a", 1, long)
	w.Put("a", 1, long+"!")
	ratchet.CatchUp()
	w.Rows("a 1 " + long)
	ratchet.Parked("0:2 conflict")
}

func TestTransactionsInACompactedLog(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1, "cleanup.policy=compact")
	w.Put("c", 1, "Wells")
	w.First().CatchUp()
	for version := range int64(3) {
		committed, aborted := w.Kafka.Transaction(), w.Kafka.Transaction()
		committed.Produce(w.Record(items.Event{ID: "a", Version: version, Name: "York"}))
		aborted.Produce(w.Record(items.Event{ID: "a", Version: 9, Name: "Aborted"}), w.Record(items.Event{ID: "b", Version: 9, Name: "Aborted"}))
		committed.Commit()
		aborted.Abort()
	}
	w.Tombstone("c")
	w.Compact()
	w.Kafka.Transaction().Produce(w.Record(items.Event{ID: "a", Version: 10, Name: "Open"}))
	ratchet := w.First()
	ratchet.CatchUp()
	w.Rows("a 2 York")
	ratchet.Run("verify", "items")
	ratchet.Run("replay", "items")
	w.Rows("a 2 York")
	ratchet.Parked()
}

type checked struct {
	ID      string `gorm:"primaryKey"`
	Version int64  `ratchet:"version"`
	Name    string `gorm:"not null;check:name <> 'Nowhere'"`
	Size    string `gorm:"type:size"`
}

func TestARejectedEventIsAsIfNeverSent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ bad, sql string }{
		"check constraint": {bad: "Nowhere"},
		"enum":             {bad: "Huge"},
		"expression index": {bad: "Zero", sql: "CREATE INDEX ON {{table}} ((1 / (CASE name WHEN 'Zero' THEN 0 ELSE 1 END)))"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, 1)
			w.SQL("CREATE TYPE size AS ENUM ('small')")
			declaration := items.Declare(w.Topic, 1, func(e items.Event) checked {
				return checked{e.ID, e.Version, e.Name, map[bool]string{true: "huge", false: "small"}[e.Name == "Huge"]}
			})
			if c.sql != "" {
				declaration.SQL = []string{c.sql}
			}
			ratchet := w.Binary(declaration)
			ratchet.CatchUp()
			w.Put("a", 1, "York")
			w.Put("a", 2, c.bad)
			w.Put("b", 2, c.bad)
			w.Put("b", 2, "Hull")
			w.Delete("c", 1)
			w.Fill(600, 1, 1)
			for _, command := range [][]string{{"run", "--until-caught-up"}, {"replay", "items", "--trust-log"}} {
				assert.NotContains(t, ratchet.Run(command...).Stderr, "huge", "a payload in the log")
				w.Expect("SELECT id, version, name FROM items WHERE id < 'k' ORDER BY id", "a 1 York", "b 2 Hull")
				w.Expect("SELECT count(*) FROM items", "602")
				ratchet.Parked("0:1 rejected", "0:2 rejected")
			}
			ratchet.Run("verify", "items")
		})
	}
}

func TestTheSurroundingsFaultParksNothing(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	ratchet.CatchUp()
	w.SQL(`CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no space left' USING ERRCODE = 'disk_full'; END $$;
		CREATE TRIGGER full_disk BEFORE INSERT ON ` + w.Table("served") + ` EXECUTE FUNCTION full_disk()`)
	w.Put("a", 1, "York")
	ratchet.Start("run").AwaitLog("no space left")
	status := ratchet.AwaitStatus(func(s projector.Status) bool { return s.State == projector.Retrying })
	assert.EqualValues(t, 1, status.Lag)
	w.SQL("DROP FUNCTION full_disk CASCADE")
	w.Await(world.RowsSQL, "a 1 York")
	ratchet.AwaitStatus(func(s projector.Status) bool { return s.State == projector.Healthy })
}

func TestAnIdleServiceHealsADatabaseThatWentBack(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Put("a", 1, "York")
	w.First().Start("run").AwaitLog("assigned")
	w.Put("b", 1, "Hull")
	w.Await(world.RowsSQL, "a 1 York", "b 1 Hull")
	w.SQL("DELETE FROM " + w.Table("served") + " WHERE id = 'b'; UPDATE _ratchet.checkpoints SET next_offset = 1")
	w.Await(world.RowsSQL, "a 1 York", "b 1 Hull")
}

func TestLostHistoryStopsAProjectionUntilAReplay(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*world.World){
		"retention": func(w *world.World) { w.Put("lost", 1, "Ely"); w.Trim() },
		"recreated": func(w *world.World) { w.Kafka.Recreate(w.Topic, 1) },
		"truncated": func(w *world.World) { w.SQL("UPDATE _ratchet.checkpoints SET next_offset = 50") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, 1)
			ratchet := w.First()
			w.Put("a", 1, "York")
			w.Put("c", 1, "Bath")
			ratchet.CatchUp()
			lose(w)
			w.Put("b", 1, "Hull")
			w.Tombstone("c")
			stderr := ratchet.Exits(1, "run", "--until-caught-up").Stderr
			assert.Contains(t, stderr, w.Topic)
			assert.Contains(t, stderr, "replay items --keep-newer")
			w.Rows("a 1 York", "c 1 Bath")

			ratchet.Start("run").AwaitLog("stopped")
			ratchet.AwaitStatus(func(s projector.Status) bool { return s.State == projector.Stopped && !s.HasWriter })
			ratchet.Run("replay", "items", "--keep-newer")
			w.Rows("a 1 York", "b 1 Hull")
			w.Put("a", 2, "Leeds")
			w.Put("c", 1, "Bath")
			w.Tombstone("b")
			w.Await(world.RowsSQL, "a 2 Leeds")
		})
	}
}

func TestBehindOnACompactedTopicForLongerThanTombstonesLast(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1, "cleanup.policy=compact")
	ratchet := w.First()
	w.Put("a", 1, "York")
	ratchet.CatchUp()
	const away = "UPDATE _ratchet.checkpoints SET current_at = now() - interval '2 days'"

	w.Put("b", 1, "Hull")
	w.SQL(away)
	ratchet.CatchUp() // nothing was removed, so nothing was missed

	w.Put("b", 2, "Ely")
	w.Put("b", 3, "Bath")
	w.Compact()
	w.SQL(away)
	assert.Contains(t, ratchet.Exits(1, "run", "--until-caught-up").Stderr, "replay items --trust-log")
	ratchet.Run("replay", "items", "--trust-log")
	ratchet.CatchUp()
	w.Rows("a 1 York", "b 3 Bath")
}

func TestTheViewIsReadOnlyAndOthersObjectsAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	w.Put("a", 1, "York")
	w.SQL("CREATE VIEW items AS SELECT 'mine' AS id")
	for _, command := range [][]string{{"run"}, {"run", "--until-caught-up"}, {"replay", "items"}, {"migrate"}} {
		assert.Contains(t, ratchet.Exits(1, command...).Stderr, "Ratchet did not make it")
	}
	w.Expect("SELECT id FROM items", "mine")

	w.SQL("DROP VIEW items")
	ratchet.CatchUp()
	for _, write := range []string{"UPDATE items SET name = 'Hull'", "DELETE FROM items", "INSERT INTO items VALUES ('b', 1, 'Hull')"} {
		_, err := world.Query(w.Connect(), write)
		assert.ErrorContains(t, err, "cannot be written")
	}
	w.SQL("DROP VIEW items")
	ratchet.CatchUp()
	w.Rows("a 1 York")
}

func TestADatabaseWithUnusualDefaults(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	for _, setting := range []string{
		"DateStyle = 'SQL, DMY'", "IntervalStyle = iso_8601", "TimeZone = 'Asia/Kathmandu'", "bytea_output = escape",
		"default_transaction_isolation = serializable", "search_path = shop",
	} {
		w.SQL("ALTER DATABASE " + w.SQL("SELECT current_database()")[0] + " SET " + setting)
	}
	w.SQL("CREATE SCHEMA shop")
	ratchet := w.First()
	w.Put("a", 1, "York")
	w.Send("b", "\xff\\")
	ratchet.CatchUp()
	for _, command := range [][]string{{"replay", "items"}, {"verify", "items"}, {"status"}, {"inspect", "items"}, {"dead-letters", "retry", "items", "--all"}} {
		ratchet.Run(command...)
	}
	w.Expect("SELECT * FROM shop.items", "a 1 York")
	assert.Contains(t, ratchet.Run("dead-letters", "show", "items", "--all").Stdout, `\xff\\`)
}

func TestADatabaseOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.First().CatchUp()
	w.SQL("UPDATE _ratchet.installation SET format = format + 1")
	assert.Contains(t, w.First().Exits(1, "run").Stderr, "use a newer Ratchet")
}

type awkward struct {
	Tenant  int32  `json:"tenant" gorm:"primaryKey;column:order"`
	ID      string `json:"id" gorm:"primaryKey;column:it's a \"key\"?"`
	Epoch   int16  `json:"epoch" ratchet:"version"`
	Counter int64  `json:"counter" ratchet:"version"`
	Note    string `json:"note" gorm:"column:select;index"`
}

func TestCompositeKeysTupleVersionsAndAwkwardNames(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	const name, rows = `odd "view'; --`, `SELECT * FROM "odd ""view'; --" ORDER BY 1`
	ratchet := w.Binary(schema.Projection[awkward]{Name: name, Topic: w.Topic})
	id := `x'); DROP TABLE t; --\\`
	put := func(tenant, epoch, counter int, note string) {
		w.Send("", fmt.Sprintf(`{"tenant":%d,"id":"%s","epoch":%d,"counter":%d,"note":"%s"}`, tenant, id, epoch, counter, note))
	}
	put(1, 1, 9, "old")
	put(2, 1, 1, "other")
	put(3, 1, 1, "gone")
	ratchet.CatchUp()
	put(1, 2, 0, "new")
	put(1, 1, 10, "stale")
	w.Kafka.Produce(&kgo.Record{Topic: w.Topic, Key: fmt.Appendf(nil, `{"tenant":3,"id":"%s"}`, id)})
	ratchet.CatchUp()
	id = strings.TrimSuffix(id, `\`)
	w.Expect(rows, "1 "+id+" 2 0 new", "2 "+id+" 1 1 other")
	ratchet.Run("replay", name)
	ratchet.Run("verify", name)
	assert.Contains(t, ratchet.Run("inspect", name, "1", id).Stdout, "visible")
	ratchet.Run("erase", name, "2", id)
	w.Trim()
	ratchet.Exits(3, "replay", name)
	ratchet.Run("replay", name, "--keep-newer")
	w.Expect(rows, "1 "+id+" 2 0 new")
}

func TestSeveralTopicsShareOneVersionSequence(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	other := *w
	other.Topic = w.Kafka.Topic(1)
	declaration := items.First(w.Topic)
	declaration.MoreTopics = []string{other.Topic}
	w.Put("a", 2, "York")
	other.Put("a", 1, "Hull")
	other.Put("b", 1, "Ely")
	w.Binary(declaration).CatchUp()
	w.Tombstone("b")
	w.Binary(declaration).CatchUp()
	w.Rows("a 2 York", "b 1 Ely")
	w.Binary(declaration).Parked("0:1 unordered-tombstone")
}

func TestNewReportsEveryFaultInTheSettings(t *testing.T) {
	t.Parallel()
	_, err := projector.New(projector.Config{MaxConnections: 1}, items.First("items"))
	assert.ErrorContains(t, err, "no Kafka brokers")
	assert.ErrorContains(t, err, "no database URL")
	assert.ErrorContains(t, err, "connections")
}
