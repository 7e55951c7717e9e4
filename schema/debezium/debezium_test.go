package debezium_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/debezium"
)

// captured returns records from a real connector; scripts/capture-debezium makes them.
func captured(t testing.TB, name string) (records []schema.Record) {
	lines, err := os.ReadFile("testdata/" + name + ".jsonl")
	require.NoError(t, err)
	for line := range bytes.Lines(lines) {
		var parts struct{ Key, Value *json.RawMessage }
		require.NoError(t, json.Unmarshal(line, &parts))
		var rec schema.Record
		if parts.Key != nil {
			rec.Key = *parts.Key
		}
		if parts.Value != nil {
			rec.Value = *parts.Value
		}
		records = append(records, rec)
	}
	return records
}

type item struct {
	Columns
	Version int64 `ratchet:"version"`
}

type Columns struct {
	ID         int32 `gorm:"primaryKey"`
	Name       string
	Price      decimal.NullDecimal `gorm:"type:numeric(12,2)"`
	Weight     *decimal.Decimal
	Released   *time.Time   `gorm:"type:date"`
	Seen       sql.NullTime `gorm:"type:timestamp"`
	Checked    *time.Time   `gorm:"type:timestamp(3)"`
	Changed    *time.Time
	Tags       []string          `gorm:"type:text[]"`
	Sizes      []decimal.Decimal `gorm:"type:numeric(6,1)[]"`
	Attributes json.RawMessage
	Thumbnail  []byte
	Serial     *uuid.UUID
	Active     bool
}

var itemColumns = map[string]debezium.Encoding{
	"price":    debezium.Decimal(2),
	"sizes":    debezium.Decimal(1),
	"released": debezium.Date(),
	"seen":     debezium.Timestamp(time.Microsecond),
	"checked":  debezium.Timestamp(time.Millisecond),
}

func TestWrappedAndBareEventsAgree(t *testing.T) {
	wrapped := modeltest.New(t, schema.Projection[item]{Format: &debezium.Format{VersionFromPosition: true}})
	bare := modeltest.New(t, schema.Projection[item]{Format: &debezium.Format{VersionFromPosition: true, Columns: itemColumns}})
	assert.True(t, wrapped.VersionsRestart)
	withSchemas, ops := captured(t, "items.wrapped"), map[model.Op]int{}
	for i, rec := range captured(t, "items.bare") {
		want, err := wrapped.Decode(withSchemas[i])
		require.NoError(t, err)
		got, err := bare.Decode(rec)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		if ops[got.Op]++; got.Op != model.Tombstone {
			assert.Contains(t, string(rec.Value), `"lsn":`+bare.VersionText(got.Version)+",")
		}
	}
	assert.Equal(t, map[model.Op]int{model.Upsert: 12, model.Delete: 4, model.Tombstone: 4}, ops)

	var spaced bytes.Buffer
	require.NoError(t, json.Indent(&spaced, withSchemas[0].Value, "", " "))
	assert.Equal(t, wrapped.Want(model.Upsert, withSchemas[0]), wrapped.Want(model.Upsert, modeltest.Record(spaced.String())))
}

type row[T any] struct {
	ID      int32
	Version int64 `ratchet:"version"`
	V       T     `gorm:"serializer:json"`
}

func rigOf[T any](t *testing.T, encoding debezium.Encoding) *modeltest.Rig[row[T]] {
	return modeltest.New(t, schema.Projection[row[T]]{Name: "rows", Format: &debezium.Format{Columns: map[string]debezium.Encoding{"v": encoding}}})
}

func created(value string) schema.Record {
	return modeltest.Record(`{"op":"c","after":{"id":1,"version":0,"v":` + value + `},"source":{}}`)
}

func TestUnknownScalesAndUnitsAreParked(t *testing.T) {
	var undeclared debezium.Encoding
	rigOf[decimal.Decimal](t, undeclared).Parks(created(`"1234"`), model.ReasonBadValue, `source column "v": the decimal's scale is unknown`)
	rigOf[[]float64](t, undeclared).Parks(created(`["1234"]`), model.ReasonBadValue, "scale is unknown")
	rigOf[int64](t, undeclared).Parks(created(`"1234"`), model.ReasonBadValue, "scale is unknown")
	rigOf[*time.Time](t, undeclared).Parks(created(`19782`), model.ReasonBadValue, "unit is unknown: describe the column in debezium.Format.Columns")
	rigOf[time.Duration](t, undeclared).Parks(created(`5`), model.ReasonBadValue, "unit is unknown")
	rigOf[[]byte](t, debezium.Text()).Parks(created(`"00ff"`), model.ReasonBadValue, "binary.handling.mode")
	rigOf[time.Time](t, debezium.Timestamp(time.Microsecond)).Parks(created(`9223372036825200000`), model.ReasonBadValue, "infinite")
	rigOf[decimal.Decimal](t, undeclared).Parks(created(`{"scale":-2000000000,"value":"AQ=="}`), model.ReasonBadValue, "out of range")
}

func TestEncodings(t *testing.T) {
	assert.Equal(t, "-26379.92", rigOf[decimal.Decimal](t, debezium.Decimal(2)).Want(model.Upsert, created(`"179Y"`)).V.String())
	assert.Equal(t, "1234", rigOf[decimal.Decimal](t, debezium.Text()).Want(model.Upsert, created(`"1234"`)).V.String())
	assert.Equal(t, "1.5", rigOf[decimal.Decimal](t, debezium.Decimal(2)).Want(model.Upsert, created(`1.50`)).V.String())
	assert.Equal(t, "1969-12-31", rigOf[string](t, debezium.Date()).Want(model.Upsert, created(`-1`)).V)
	assert.EqualValues(t, 5, rigOf[int64](t, debezium.Timestamp(time.Millisecond)).Want(model.Upsert, created(`5`)).V)
	assert.Equal(t, "00:00:01.5", rigOf[string](t, debezium.TimeOfDay(time.Millisecond)).Want(model.Upsert, created(`1500`)).V)
	assert.Equal(t, time.Second, rigOf[time.Duration](t, debezium.TimeOfDay(time.Microsecond)).Want(model.Upsert, created(`1000000`)).V)
	assert.Equal(t, []string{"a"}, rigOf[[]string](t, debezium.JSON()).Want(model.Upsert, created(`"[\"a\"]"`)).V)
	rigOf[map[string]int](t, debezium.JSON()).Parks(created(`"{},\"version\":9"`), model.ReasonBadValue, "valid JSON")
}

func TestPlaceholdersAreParkedAndATruncateHalts(t *testing.T) {
	type note struct {
		ID      int32
		Version int64 `ratchet:"version"`
		Body    *string
		Scan    []byte
		Extras  json.RawMessage
		Words   []string    `gorm:"type:text[]"`
		Numbers []int32     `gorm:"type:integer[]"`
		Serials []uuid.UUID `gorm:"type:uuid[]"`
	}
	for _, name := range []string{"notes.wrapped", "notes.bare"} {
		records := captured(t, name)
		rig := modeltest.New(t, schema.Projection[note]{Format: &debezium.Format{}})
		for i, column := range []string{"body", "scan", "extras", "words", "numbers", "serials"} {
			rig.Want(model.Upsert, records[i])
			fault := rig.Parks(records[6+i], model.ReasonBadValue, fmt.Sprintf("%q holds Debezium's placeholder", column))
			assert.Contains(t, fault.Detail, "REPLICA IDENTITY FULL")
			assert.Equal(t, []string{fmt.Sprint(i + 1)}, rig.KeyText(fault.Key))

			// A projection that does not read the column has no need of it.
			assert.EqualValues(t, 2, rigOf[string](t, debezium.Text()).Want(model.Upsert, records[6+i]).Version)
		}
		_, err := rig.Decode(records[12])
		assert.ErrorAs(t, err, new(*model.HaltError))
		assert.ErrorContains(t, err, `"notes" was truncated`)
	}
	modeltest.New(t, schema.Projection[row[string]]{Format: &debezium.Format{Placeholder: "?"}}).Parks(created(`"?"`), model.ReasonBadValue, "placeholder")
}

func TestOtherRecords(t *testing.T) {
	rig := rigOf[string](t, debezium.Text())
	rig.Want(model.Ignore, modeltest.Record(`{"op":"m"}`))
	rig.Parks(modeltest.Record(`{"id":1,"version":1}`), model.ReasonMalformed, `no "op"`)
	rig.Parks(modeltest.Record(`{"op":"u","after":null}`), model.ReasonMalformed, "no row")
	rig.Parks(modeltest.Record(`{"op":"u","after":{"id":1,"version":null}}`), model.ReasonNoVersion, "Version")
	rig.Parks(modeltest.Record(`{"op":"d","before":{"id":1}}`), model.ReasonNoKey, "record key")
	rig.Parks(modeltest.Tombstone("Struct{id=1}"), model.ReasonNoKey, "StringConverter")
	for _, key := range []string{`7`, `{"id":7}`, `{"schema":{"type":"int32"},"payload":7}`, `{"schema":null,"payload":{"id":7}}`} {
		assert.EqualValues(t, 7, rig.Want(model.Tombstone, modeltest.Tombstone(key)).ID)
	}
	modeltest.New(t, schema.Projection[item]{Format: &debezium.Format{VersionFromPosition: true}}).
		Parks(modeltest.Record(`{"op":"r","after":{"id":1},"source":{"lsn":null}}`), model.ReasonNoVersion, "source.lsn")

	faults := modeltest.Faults(t, schema.Projection[item]{
		Format: &debezium.Format{Columns: map[string]debezium.Encoding{"at": debezium.Timestamp(0)}},
		Events: []schema.Handler[item]{schema.IgnoreType[item]("d")},
	})
	assert.Contains(t, faults, "OnAny")
	assert.Contains(t, faults, "source column at")
}

func BenchmarkCustomer(b *testing.B) {
	type customer struct {
		CustomerID                                    string `gorm:"primaryKey"`
		Version                                       int64  `ratchet:"version"`
		Name, Email, Line1, City, PostalCode, Country string
		UpdatedAt                                     time.Time
	}
	const after = `"after":{"customer_id":"C-123456","version":3,"name":"Ada Lovelace","email":"ada@example.com",` +
		`"updated_at":"2026-01-02T03:04:05.000000Z","line1":"4 Mill Lane","city":"York","postal_code":"YO1 7HH","country":"GB"},"source":{`
	for _, name := range []string{"bare", "wrapped"} {
		rec := captured(b, "items."+name)[0]
		rec.Value = regexp.MustCompile(`"after":\{.*,"source":\{`).ReplaceAll(rec.Value, []byte(after))
		b.Run(name, func(b *testing.B) {
			modeltest.Benchmark(b, schema.Projection[customer]{Format: &debezium.Format{}}, rec)
		})
	}
}
