// Package world gives an end-to-end test a database, a topic of [items] events,
// and Ratchet to run on them: as a library, a command line or a process.
package world

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// Patience is how long a test waits for what is bound to happen.
const Patience = 90 * time.Second

// RowsSQL selects the view as [World.Rows] shows it.
const RowsSQL = `SELECT id, version, name FROM items ORDER BY id COLLATE "C"`

// World is one test's servers. It publishes to partition 0, unless made by [World.In].
type World struct {
	T         *testing.T
	DB        string
	Kafka     *testenv.Broker
	Topic     string
	partition int32
}

// New makes an empty database and a topic with some settings.
func New(t *testing.T, partitions int, settings ...string) *World {
	kafka := testenv.Kafka(t)
	return &World{T: t, DB: testenv.Database(t), Kafka: kafka, Topic: kafka.Topic(partitions, settings...)}
}

// In publishes to another partition.
func (w World) In(partition int32) *World {
	w.partition = partition
	return &w
}

// Record is an event's record.
func (w *World) Record(e items.Event) *kgo.Record {
	value, err := json.Marshal(e)
	require.NoError(w.T, err)
	return &kgo.Record{Topic: w.Topic, Partition: w.partition, Key: []byte(e.ID), Value: value}
}

// Put publishes a snapshot.
func (w *World) Put(id string, version int64, name string) {
	w.Kafka.Produce(w.Record(items.Event{ID: id, Version: version, Name: name}))
}

// Fill publishes a snapshot of each of the keys k0, k1 and so on, spread over some partitions.
func (w *World) Fill(keys int, version int64, partitions int) {
	records := make([]*kgo.Record, keys)
	for i := range records {
		records[i] = w.In(int32(i % partitions)).Record(items.Event{ID: fmt.Sprint("k", i), Version: version, Name: fmt.Sprint("name", version)})
	}
	w.Kafka.Produce(records...)
}

// Delete publishes a versioned delete.
func (w *World) Delete(id string, version int64) {
	w.Kafka.Produce(w.Record(items.Event{ID: id, Version: version, Deleted: true}))
}

// Tombstone publishes a null value.
func (w *World) Tombstone(id string) {
	w.Kafka.Produce(&kgo.Record{Topic: w.Topic, Partition: w.partition, Key: []byte(id)})
}

// Send publishes any value.
func (w *World) Send(key, value string, headers ...kgo.RecordHeader) {
	w.Kafka.Produce(&kgo.Record{Topic: w.Topic, Partition: w.partition, Key: []byte(key), Value: []byte(value), Headers: headers})
}

// Trim removes everything published so far, as retention would.
func (w *World) Trim() { w.Kafka.Trim(w.Topic) }

// Compact compacts everything published so far. No broker cleans the newest
// record, so tombstones for a key of their own follow.
func (w *World) Compact() {
	w.Tombstone("filler")
	w.Kafka.Compact(w.Topic)
}

// SQL runs statements, and returns the last one's rows.
func (w *World) SQL(sql string) []string {
	w.T.Helper()
	return testenv.Query(w.T, w.DB, sql)
}

// Expect checks a query's rows.
func (w *World) Expect(sql string, want ...string) {
	w.T.Helper()
	require.Equal(w.T, append([]string{}, want...), append([]string{}, w.SQL(sql)...), sql)
}

// Rows checks the view, whose rows read "id version name".
func (w *World) Rows(want ...string) {
	w.T.Helper()
	w.Expect(RowsSQL, want...)
}

// Await waits until a query gives some rows.
func (w *World) Await(sql string, want ...string) {
	w.T.Helper()
	conn := w.Connect()
	defer conn.Close(context.Background())
	require.EventuallyWithT(w.T, func(t *assert.CollectT) {
		got, err := Query(conn, sql)
		assert.NoError(t, err)
		assert.Equal(t, append([]string{}, want...), got)
	}, Patience, 20*time.Millisecond, sql)
}

// Connect opens a session that lasts as long as the test.
func (w *World) Connect() *pgx.Conn {
	conn, err := pgx.Connect(w.T.Context(), w.DB)
	require.NoError(w.T, err)
	w.T.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// Session runs statements on a session of their own, and leaves it open.
func (w *World) Session(sql string) *pgx.Conn {
	conn := w.Connect()
	_, err := conn.Exec(w.T.Context(), sql)
	require.NoError(w.T, err)
	return conn
}

// Query is [World.SQL] on an open session, for a query that may fail.
func Query(conn *pgx.Conn, sql string) ([]string, error) {
	results, err := conn.PgConn().Exec(context.Background(), sql).ReadAll()
	rows := []string{}
	if err != nil {
		return nil, err
	}
	for _, row := range results[len(results)-1].Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = string(cell)
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows, nil
}

// Role makes a role that no other test has, and gives the URL by which it logs in.
func (w *World) Role(options string) (name, login string) {
	name, password := "role_"+strings.ToLower(rand.Text()), rand.Text()
	w.SQL("CREATE ROLE " + name + " LOGIN PASSWORD '" + password + "' " + options)
	w.T.Cleanup(func() { w.SQL("DROP OWNED BY " + name + " CASCADE; DROP ROLE " + name) })
	address, err := url.Parse(w.DB)
	require.NoError(w.T, err)
	address.User = url.UserPassword(name, password)
	return name, address.String()
}

// Table gives the table of the generation in a state.
func (w *World) Table(state string) string {
	w.T.Helper()
	tables := w.SQL("SELECT '_ratchet.' || table_name FROM _ratchet.generations WHERE state = '" + state + "'")
	require.Len(w.T, tables, 1)
	return tables[0]
}

// Projector makes a projector on the world's servers, and gives it with its one projection.
func (w *World) Projector(config projector.Config, declaration schema.Declaration) (*projector.Projector, *projector.Projection) {
	config.Brokers, config.DatabaseURL = w.Kafka.Addrs, w.DB
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: w.T.Output()})
	p, err := projector.New(config, declaration)
	require.NoError(w.T, err)
	w.T.Cleanup(p.Close)
	projection, err := p.Projection(declaration.Spec().Name)
	require.NoError(w.T, err)
	return p, projection
}

// Oracle is the plain model of a projection: each key's highest version, where a delete wins a tie.
type Oracle map[string]items.Event

// Take applies an event.
func (o Oracle) Take(e items.Event) {
	if held, ok := o[e.ID]; !ok || e.Version > held.Version || e.Version == held.Version && e.Deleted {
		o[e.ID] = e
	}
}

// Rows gives what [RowsSQL] should.
func (o Oracle) Rows() []string {
	rows := []string{}
	for _, id := range slices.Sorted(maps.Keys(o)) {
		if e := o[id]; !e.Deleted {
			rows = append(rows, fmt.Sprint(e.ID, " ", e.Version, " ", e.Name))
		}
	}
	return rows
}
