package debezium_test

import (
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/debezium"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// project returns a database, and a function that publishes records and catches up.
func project[Row any](t *testing.T, projection schema.Projection[Row]) (string, func([]schema.Record) error) {
	kafka, database := testenv.Kafka(t), testenv.Database(t)
	projection.Name, projection.Topic = "copy", kafka.Topic(1)
	service, err := projector.New(projector.Config{Brokers: kafka.Addrs, DatabaseURL: database, Logger: hclog.NewNullLogger()}, projection)
	require.NoError(t, err)
	t.Cleanup(service.Close)
	return database, func(records []schema.Record) error {
		for _, rec := range records {
			kafka.Produce(&kgo.Record{Topic: projection.Topic, Key: rec.Key, Value: rec.Value})
		}
		return service.CatchUp(t.Context())
	}
}

func TestViewEqualsTheSourceTable(t *testing.T) {
	type positionedItem struct {
		Columns
		Version int64
		LSN     int64 `json:"-" ratchet:"version"`
	}
	final, err := os.ReadFile("testdata/items.final.txt")
	require.NoError(t, err)
	// The connector drops the zeros that end an unconstrained numeric.
	source := strings.Split(strings.Replace(strings.TrimSpace(string(final)), ",1.250,", ",1.25,", 1), "\n")

	for name, columns := range map[string]map[string]debezium.Encoding{"wrapped": nil, "bare": itemColumns} {
		records := captured(t, "items."+name)
		check := func(t *testing.T, database string, publish func([]schema.Record) error) {
			const snapshot = 4
			require.NoError(t, publish(records[:snapshot]))
			// A connector that restarts repeats itself from an earlier position.
			for _, from := range []int{snapshot, snapshot + 2, len(records) - 4} {
				require.NoError(t, publish(records[from:]))
				assert.Equal(t, source, testenv.Query(t, database, `SELECT (id, version, name, price, weight, released, seen, checked,
					changed, tags, sizes, attributes, thumbnail, serial, active) FROM copy ORDER BY id`))
			}
		}
		t.Run(name+" by column", func(t *testing.T) {
			database, publish := project(t, schema.Projection[item]{Format: &debezium.Format{Columns: columns}})
			check(t, database, publish)
		})
		t.Run(name+" by position", func(t *testing.T) {
			database, publish := project(t, schema.Projection[positionedItem]{Format: &debezium.Format{Columns: columns, VersionFromPosition: true}})
			check(t, database, publish)
		})
	}
}

func TestATruncateStopsTheProjection(t *testing.T) {
	type note struct {
		ID      int32
		Version int64 `ratchet:"version"`
	}
	records := captured(t, "notes.wrapped")
	database, publish := project(t, schema.Projection[note]{Format: &debezium.Format{}})
	require.NoError(t, publish(records[:len(records)-1]))
	assert.ErrorContains(t, publish(records[len(records)-1:]), `"notes" was truncated`)
	assert.Equal(t, []string{"6 2"}, testenv.Query(t, database, "SELECT count(*), min(version) FROM copy"))
}
