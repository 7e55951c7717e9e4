package projectortest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/projector"
	. "github.com/ratchet/ratchet/projector/projectortest"
	"github.com/ratchet/ratchet/schema"
)

type recorder struct{ strings.Builder }

func (*recorder) Helper()                             {}
func (r *recorder) Errorf(format string, args ...any) { fmt.Fprintf(r, format, args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...); runtime.Goexit() }

// failureOf runs a test and gives what it reported.
func failureOf(test func(T)) string {
	var r recorder
	done := make(chan struct{})
	go func() {
		defer close(done)
		test(&r)
	}()
	<-done
	return r.String()
}

func snapshot(id string, version int64, email string) schema.Record {
	return Event(Customer{ID: id, Email: email, Version: version})
}

func mapped(mapper func(Customer, schema.Record) (schema.Change[Customer], error)) schema.Projection[Customer] {
	return schema.Projection[Customer]{Topic: "customers", Events: []schema.Handler[Customer]{schema.OnAny(mapper)}}
}

func TestGivenAppliesTheOrderingRule(t *testing.T) {
	result := Given(t, customers,
		snapshot("b", 2, "new"), snapshot("b", 1, "old"), snapshot("b", 2, "new"), snapshot("b", 2, "other"),
		snapshot("gone", 1, ""), Tombstone("gone"), snapshot("aa", 0, "first"), Event(`{"id": "c"}`), Event(""))

	assert.Equal(t, []Customer{{"aa", "first", 0}, {"b", "new", 2}}, result.Rows)
	assert.Equal(t, projector.Counts{Applied: 3, Deleted: 1, Duplicate: 1, Stale: 1, Conflict: 1, Parked: 2}, result.Counts)
	result.ExpectRows(Customer{"b", "new", 2}, Customer{"aa", "first", 0}).ExpectDeadLetters(
		DeadLetter{Event: 8, Reason: "malformed"}, DeadLetter{Event: 3, Reason: "conflict", Detail: "version 2"}, DeadLetter{Event: 7, Reason: "no-version"})
}

func TestExpectRowsNamesEveryDifference(t *testing.T) {
	assert.Equal(t, `customers has other rows than expected:
  row "a": Email is "x", want "y"
  row "a": Version is 1, want 2
  row "b" is not expected: {"id":"b","email":"<b>","version":1}
  row "c" is missing: {"id":"c","email":"","version":1}
These events were parked:
  event 2, mapper: no c`, failureOf(func(t T) {
		projection := mapped(func(c Customer, _ schema.Record) (schema.Change[Customer], error) {
			if c.ID == "c" {
				return schema.Ignore[Customer](), errors.New("no c")
			}
			return schema.Upsert(c), nil
		})
		Given(t, projection, snapshot("a", 1, "x"), snapshot("b", 1, "<b>"), snapshot("c", 1, "")).ExpectRows(Customer{"a", "y", 2}, Customer{"c", "", 1})
	}))
}

func TestExpectRowsComparesByValue(t *testing.T) {
	type Line struct{ Items []int }
	type Row struct {
		Shop    int32           `gorm:"primaryKey"`
		ID      string          `gorm:"primaryKey"`
		At      time.Time       `ratchet:"version"`
		Price   decimal.Decimal `gorm:"type:numeric"`
		Note    *string
		Line    Line            `gorm:"serializer:json;type:jsonb"`
		Raw     json.RawMessage `gorm:"type:jsonb"`
		private int
	}
	projection := schema.Projection[Row]{Topic: "rows"}
	event := Event(`{"shop": 1, "id": "a", "at": "2030-01-01T01:00:00+01:00", "price": 1.50, "note": "n", "line": {"items": [1]}, "raw": [1]}`)
	want := Row{1, "a", time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Local(), decimal.RequireFromString("1.5"), new("n"), Line{[]int{1}}, []byte("[1]"), 0}
	Given(t, projection, event).ExpectRows(want)

	want.Price, want.Note, want.Line.Items, want.Raw = decimal.New(2, 0), nil, []int{1, 2}, []byte("[22]")
	assert.Equal(t, `rows has other rows than expected:
  row "1, a": Price is "1.5", want "2"
  row "1, a": Note is "n", want null
  row "1, a": Line.Items[1] is absent, want 2
  row "1, a": Raw is [1], want [22]`, failureOf(func(t T) { Given(t, projection, event).ExpectRows(want) }))
}

func TestExpectDeadLettersNamesEveryDifference(t *testing.T) {
	for name, want := range map[string][]DeadLetter{
		"none":         nil,
		"other event":  {{Event: 1, Reason: "no-version"}},
		"other reason": {{Reason: "malformed"}},
		"other detail": {{Reason: "no-version", Detail: "email"}},
	} {
		failure := failureOf(func(t T) { Given(t, customers, Event(`{"id": "a"}`)).ExpectDeadLetters(want...) })
		assert.Contains(t, failure, "not expected: event 0, no-version: ", name)
		for _, letter := range want {
			assert.Contains(t, failure, "missing: "+letter.String(), name)
		}
	}
}

func TestMisuseStopsTheTest(t *testing.T) {
	type Versionless struct{ ID string }
	empty := filepath.Join(t.TempDir(), "empty.jsonl")
	require.NoError(t, os.WriteFile(empty, []byte("\n"), 0o600))
	for want, test := range map[string]func(T){
		"invalid declaration":   func(t T) { Given(t, schema.Projection[Versionless]{Topic: "t"}) },
		`topic "orders"`:        func(t T) { Given(t, customers, schema.Record{Topic: "orders"}) },
		"expected twice":        func(t T) { Given(t, customers).ExpectRows(Customer{ID: "a"}, Customer{ID: "a"}) },
		"could never be stored": func(t T) { Given(t, customers).ExpectRows(Customer{}) },
		"absent.jsonl":          func(t T) { ReadLines(t, "absent.jsonl") },
		"holds no events":       func(t T) { ReadLines(t, empty) },
	} {
		assert.Contains(t, failureOf(test), want)
	}
	assert.Panics(t, func() { Event(func() {}) })
}

func TestReadLinesTakesFilesAsEditorsWriteThem(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	path := filepath.Join(t.TempDir(), "events.jsonl")
	require.NoError(t, os.WriteFile(path, []byte("\uFEFF\r\n{\"a\":1}\r\n  \r\n"+long+"\n{\"b\":2}"), 0o600))
	assert.Equal(t, []schema.Record{Event(`{"a":1}`), Event(long), Event(`{"b":2}`)}, ReadLines(t, path))
}

func TestCloudEventsReachTheirHandlers(t *testing.T) {
	Given(t, projections.CustomerShippingProfiles(),
		CloudEvent(projections.ShippingProfileUpdatedType, `{"customerId": "C-1", "version": 1, "name": "Ada"}`),
		CloudEvent(projections.ShippingProfileUpdatedType, map[string]any{"customerId": "C-2", "version": 1}),
		CloudEvent(projections.CustomerDeletedType, `{"customerId": "C-2", "version": 1}`),
		CloudEvent("other", nil),
	).ExpectRows(projections.CustomerShippingProfile{CustomerID: "C-1", Version: 1, Name: "Ada"}).
		ExpectDeadLetters(DeadLetter{Event: 3, Reason: "unknown-type"}).ExpectAnyOrder()
}
