package avro_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	twmb "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/avro"
	"github.com/ratchet/ratchet/schema/internal/registrytest"
)

type fields = map[string]any

type user struct {
	ID      string
	Version int64 `ratchet:"version"`
	Name    string
	Email   *string
}

func userSchema(more string) string {
	return `{"type":"record","name":"User","namespace":"acme","fields":[{"name":"id","type":"string"}` + more + `]}`
}

func record(t testing.TB, prefix, text string, value any) schema.Record {
	payload, err := twmb.MustParse(text).Encode(value)
	require.NoError(t, err)
	return modeltest.Record(prefix + string(payload))
}

// The payloads are spelled out by the Avro specification's rules.
func TestOlderAndNewerWriters(t *testing.T) {
	server := registrytest.Start(t)
	older := modeltest.Record(server.Add("v1", sr.TypeAvro, userSchema(`,{"name":"version","type":"int"},{"name":"nick","type":"string"}`)) +
		"\x02a" + "\x00" + "\x06Ada")
	newer := modeltest.Record(server.Add("v2", sr.TypeAvro, userSchema(`,{"name":"age","type":"int"},{"name":"email","type":["null","string"]},`+
		`{"name":"version","type":["null","long"]},{"name":"name","type":"string"}`)) +
		"\x02a" + "\x48" + "\x02\x06a@b" + "\x02\x80\x01" + "\x06Ada")

	rig := modeltest.New(t, schema.Projection[user]{Format: &avro.Format{Registry: server.Client}})
	assert.Equal(t, user{ID: "a"}, rig.Want(model.Upsert, older))
	assert.Equal(t, user{"a", 64, "Ada", new("a@b")}, rig.Want(model.Upsert, newer))
	prefix := string(newer.Value[:5])
	rig.Parks(modeltest.Record(prefix+"\x02a\x48\x00\x00\x00"), model.ReasonNoVersion, "Version")
	rig.Parks(modeltest.Record(prefix+"\x02\xff\x48\x00\x02\x02\x00"), model.ReasonBadValue, "UTF-8")
	rig.Parks(modeltest.Record(prefix+"\xfe\xff\xff\xff\x0f"), model.ReasonMalformed, "invalid Avro")
	rig.Parks(modeltest.Record(string(older.Value)+"x"), model.ReasonMalformed, "left over")
	rig.Parks(modeltest.Record(`{"id":"a"}`), model.ReasonMalformed, "Confluent wire format")
	rig.Parks(modeltest.Record(server.Add("p", sr.TypeProtobuf, "message A {}")), model.ReasonMalformed, "not Avro")

	reader := userSchema(`,{"name":"version","type":"long"},{"name":"name","type":"string","aliases":["nick"]},{"name":"email","type":"string","default":"none"}`)
	resolving := modeltest.New(t, schema.Projection[user]{Format: &avro.Format{Registry: server.Client, Readers: []string{reader}}})
	assert.Equal(t, user{"a", 0, "Ada", new("none")}, resolving.Want(model.Upsert, older))
	resolving.Parks(modeltest.Record(server.Add("v0", sr.TypeAvro, userSchema(""))+"\x02a"), model.ReasonMalformed, "does not fit the reader's")
}

func TestLogicalAndNestedTypes(t *testing.T) {
	type row struct {
		ID      uuid.UUID
		At      time.Time `ratchet:"version"`
		Seen    *time.Time
		Day     time.Time `gorm:"type:date"`
		Local   string    `gorm:"type:timestamp"`
		Clock   string
		Price   decimal.Decimal
		Cost    *decimal.Decimal
		Big     decimal.Decimal
		Ratio   float64 `gorm:"type:float8"`
		Limit   float64 `gorm:"type:float8"`
		Blob    []byte
		Colours []string `gorm:"type:text[]"`
		Tree    json.RawMessage
	}
	const text = `{"type":"record","name":"R","fields":[
		{"name":"id","type":{"type":"fixed","name":"ID","size":16,"logicalType":"uuid"}},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"seen","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
		{"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"local","type":{"type":"long","logicalType":"local-timestamp-millis"}},
		{"name":"clock","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}},
		{"name":"cost","type":["null",{"type":"fixed","name":"Cost","size":8,"logicalType":"decimal","precision":9,"scale":3}]},
		{"name":"big","type":{"type":"bytes","logicalType":"big-decimal"}},
		{"name":"ratio","type":"float"},
		{"name":"limit","type":["null","string","double"]},
		{"name":"blob","type":"bytes"},
		{"name":"colours","type":{"type":"array","items":{"type":"enum","name":"C","symbols":["RED","BLUE"]}}},
		{"name":"tree","type":{"type":"record","name":"Tree","fields":[
			{"name":"n","type":{"type":"map","values":"long"}},{"name":"next","type":["null","Tree"]}]}}]}`
	server := registrytest.Start(t)
	at, id := time.Date(1969, 12, 31, 3, 4, 5, 678e6, time.UTC), uuid.New()
	rec := record(t, server.Add("r", sr.TypeAvro, text), text, fields{
		"id": [16]byte(id), "at": at, "seen": at, "day": -1, "local": at, "clock": 90_500,
		"price": "-12345678901234567890.10", "cost": big.NewRat(-1, 8), "big": big.NewRat(5, 4),
		"ratio": float32(0.1), "limit": math.Inf(-1), "blob": []byte{0, 255}, "colours": []string{"BLUE"},
		"tree": fields{"n": fields{}, "next": fields{"n": fields{"a": int64(1<<53 + 1)}, "next": nil}},
	})
	got := modeltest.New(t, schema.Projection[row]{Format: &avro.Format{Registry: server.Client}}).Want(model.Upsert, rec)
	assert.Equal(t, row{
		ID: id, At: at, Seen: &at, Day: at.Truncate(24 * time.Hour), Local: "1969-12-31T03:04:05.678Z", Clock: "00:01:30.5",
		Price: decimal.RequireFromString("-12345678901234567890.10"), Cost: new(decimal.New(-125, -3)), Big: decimal.New(125, -2),
		Ratio: 0.1, Limit: math.Inf(-1), Blob: []byte{0, 255}, Colours: []string{"BLUE"},
		Tree: json.RawMessage(`{"n":{},"next":{"n":{"a":9007199254740993},"next":null}}`),
	}, got)
}

func TestAUnionOfReferencedEventTypes(t *testing.T) {
	server := registrytest.Start(t)
	server.Add("user", sr.TypeAvro, userSchema(`,{"name":"version","type":"long"}`))
	server.Add("gone", sr.TypeAvro, `{"type":"record","name":"acme.Gone","fields":[{"name":"user","type":"acme.User"}]}`, "user")
	prefix := server.Add("all", sr.TypeAvro, `["acme.User","acme.Gone","null"]`, "gone", "user")
	rig := modeltest.New(t, schema.Projection[user]{Format: &avro.Format{Registry: server.Client}, Events: []schema.Handler[user]{
		schema.On("acme.User", func(u user, _ schema.Record) (schema.Change[user], error) { return schema.Upsert(u), nil }),
		schema.On("acme.Gone", func(e struct{ User user }, _ schema.Record) (schema.Change[user], error) {
			return schema.Delete(e.User), nil
		}),
	}})
	assert.Equal(t, user{ID: "a", Version: 1}, rig.Want(model.Upsert, modeltest.Record(prefix+"\x00\x02a\x02")))
	assert.Equal(t, user{ID: "a", Version: 2}, rig.Want(model.Delete, modeltest.Record(prefix+"\x02\x02a\x04")))
	rig.Parks(modeltest.Record(prefix+"\x04"), model.ReasonUnknownType, `"null"`)
	rig.Parks(modeltest.Record(prefix+"\x06"), model.ReasonMalformed, "no such branch")
}

func TestKeysAndOutages(t *testing.T) {
	server := registrytest.Start(t)
	keys := []string{
		server.Add("string", sr.TypeAvro, `"string"`) + "\x0442",
		server.Add("long", sr.TypeAvro, `"long"`) + "\x54",
		server.Add("bytes", sr.TypeAvro, `"bytes"`) + "\x0442",
		server.Add("record", sr.TypeAvro, userSchema("")) + "\x0442",
	}
	rig := modeltest.New(t, schema.Projection[user]{Format: &avro.Format{Registry: server.Client}})

	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	for _, rec := range []schema.Record{modeltest.Tombstone(keys[0]), modeltest.Record(keys[3]), {Key: []byte(keys[0]), Value: []byte("bad")}} {
		_, err := rig.Decode(rec)
		assert.ErrorContains(t, err, "503")
		assert.NotErrorAs(t, err, new(*model.Fault))
	}
	server.ClearInterceptors()
	for _, key := range append(keys, "42") {
		assert.Equal(t, user{ID: "42"}, rig.Want(model.Tombstone, modeltest.Tombstone(key)))
	}
}

func TestDeclarationFaults(t *testing.T) {
	faults := modeltest.Faults(t, schema.Projection[user]{Format: &avro.Format{Readers: []string{"{"}}})
	assert.Contains(t, faults, "needs a Registry")
	assert.Contains(t, faults, "Readers[0]")
}

func BenchmarkCustomer(b *testing.B) {
	const text = `{"type":"record","name":"Customer","fields":[{"name":"customerId","type":"string"},{"name":"version","type":"long"},
		{"name":"name","type":"string"},{"name":"email","type":"string"},
		{"name":"updatedAt","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
		{"name":"line1","type":"string"},{"name":"city","type":"string"},{"name":"postalCode","type":"string"},{"name":"country","type":"string"}]}`
	server := registrytest.Start(b)
	modeltest.Benchmark(b, schema.Projection[projections.CustomerShippingProfile]{Format: &avro.Format{Registry: server.Client}},
		record(b, server.Add("c", sr.TypeAvro, text), text, fields{
			"customerId": "C-123456", "version": 3, "name": "Ada Lovelace", "email": "ada@example.com", "updatedAt": time.Now(),
			"line1": "4 Mill Lane", "city": "York", "postalCode": "YO1 7HH", "country": "GB",
		}))
}
