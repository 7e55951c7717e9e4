package model_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

type counter struct {
	ID      int64
	Version int64 `ratchet:"version"`
	Note    string
}

func mapped[Event, Row any](t *testing.T, mapper func(Event) Row) *modeltest.Rig[Row] {
	return modeltest.New(t, schema.Projection[Row]{Events: []schema.Handler[Row]{
		schema.OnAny(func(e Event, _ schema.Record) (schema.Change[Row], error) { return schema.Upsert(mapper(e)), nil }),
	}})
}

func TestAbsentIsNotZero(t *testing.T) {
	direct := modeltest.New(t, schema.Projection[counter]{})
	assert.Equal(t, counter{}, direct.Want(model.Upsert, modeltest.Record(`{"id":0,"version":0}`)))
	assert.Equal(t, counter{Version: -1}, direct.Want(model.Upsert, modeltest.Record(`{"id":"0","version":-1,"note":null}`)))
	assert.Nil(t, direct.Parks(modeltest.Record(`{"version":1}`), model.ReasonNoKey, `"ID"`).Key)
	direct.Parks(modeltest.Record(`{"id":null,"version":"1"}`), model.ReasonNoKey, `"ID"`)
	direct.Parks(modeltest.Record(`{"id":0}`), model.ReasonNoVersion, `"Version"`)
	assert.Equal(t, []string{"7"}, direct.KeyText(direct.Parks(modeltest.Record(`{"id":7,"version":null}`), model.ReasonNoVersion, `"Version"`).Key))

	type meta struct {
		Micros int64 `json:"micros"`
		Parent *meta `json:"parent"`
	}
	type event struct {
		ID    *int64 `json:"id"`
		Meta  *meta  `json:"meta"`
		Other *meta  `json:"other"`
		Note  string `json:"note"`
	}
	rig := mapped(t, func(e event) (row counter) {
		if e.Note != "" || e.Other != nil {
			panic("only a mark gets here")
		}
		if e.ID != nil {
			row.ID = *e.ID
		}
		if e.Meta != nil {
			row.Version = e.Meta.Micros / 1000
		}
		return row
	})
	assert.Equal(t, counter{}, rig.Want(model.Upsert, modeltest.Record(`{"id":0,"meta":{"micros":0}}`)))
	assert.Equal(t, counter{}, rig.Want(model.Upsert, modeltest.Record(`{"id":0,"meta":{"micros":5}}`)))
	rig.Parks(modeltest.Record(`{"meta":{"micros":0}}`), model.ReasonNoKey, `"id"`)
	for _, meta := range []string{``, `,"meta":null`, `,"meta":{}`, `,"meta":{"micros":null}`} {
		rig.Parks(modeltest.Record(`{"id":1`+meta+`}`), model.ReasonNoVersion, `"meta.micros"`)
	}
}

func TestAbsentIsFoundThroughAMapperThatHidesTheZero(t *testing.T) {
	type event struct {
		ID     string  `json:"id"`
		Seq    int64   `json:"seq"`
		Note   string  `json:"note"`
		Region *string `json:"region"`
	}
	type order struct {
		ID      string
		Version int64 `ratchet:"version"`
	}
	rig := mapped(t, func(e event) order { return order{*cmp.Or(e.Region, new("gb")) + "-" + e.ID, e.Seq + 1} })
	rig.Parks(modeltest.Record(`{"id":"a"}`), model.ReasonNoVersion, `"seq"`)
	assert.Equal(t, order{"gb-a", 1}, rig.Want(model.Upsert, modeltest.Record(`{"id":"a","seq":0}`)))
	assert.Equal(t, order{"fr-a", 5}, rig.Want(model.Upsert, modeltest.Record(`{"id":"a","seq":4,"region":"fr"}`)))
	rig.Parks(modeltest.Record(`{"id":null,"seq":4}`), model.ReasonNoKey, `"id"`)
}

func TestAbsentTimesAndIDs(t *testing.T) {
	type event struct {
		ID uuid.UUID
		N  int
		At time.Time
	}
	type spelled struct {
		ID      string `gorm:"primaryKey"`
		N       string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
	}
	rig := mapped(t, func(e event) spelled { return spelled{e.ID.String(), strconv.Itoa(e.N), e.At.UnixMilli()} })
	rig.Want(model.Upsert, modeltest.Record(`{"id":"`+uuid.Nil.String()+`","n":0,"at":"1960-01-01T00:00:00Z"}`))
	rig.Parks(modeltest.Record(`{"id":null,"n":0,"at":"2026-01-01T00:00:00Z"}`), model.ReasonNoKey, `"ID"`)
	rig.Parks(modeltest.Record(`{"id":"`+anID+`","at":"2026-01-01T00:00:00Z"}`), model.ReasonNoKey, `"N"`)
	rig.Parks(modeltest.Record(`{"id":"`+anID+`","n":1,"at":null}`), model.ReasonNoVersion, `"At"`)
	rig.Parks(modeltest.Record(`{"id":"`+anID+`","n":1}`), model.ReasonNoVersion, `"At"`)

	type timed struct {
		ID string
		At time.Time `ratchet:"version"`
	}
	modeltest.New(t, schema.Projection[timed]{}).Parks(modeltest.Record(`{"id":"a"}`), model.ReasonNoVersion, "column at")
	modeltest.New(t, schema.Projection[timed]{}).Parks(modeltest.Record(`{"id":"","at":"2026-01-01T00:00:00Z"}`), model.ReasonNoKey, "column id")
	seconds := mapped(t, func(e struct{ S int64 }) timed { return timed{"a", time.Unix(e.S, 0)} })
	seconds.Want(model.Upsert, modeltest.Record(`{"s":0}`))
	seconds.Parks(modeltest.Record(`{}`), model.ReasonNoVersion, `"S"`)
	seconds.Parks(modeltest.Record(`{"s":9224318016000}`), model.ReasonBadValue, "out of range")
}

func TestNothingLeaksBetweenEvents(t *testing.T) {
	rig := modeltest.New(t, projections.ProductSearchView())
	bare := modeltest.Record(`{"productId":"P-2","version":1}`)
	want := rig.Want(model.Upsert, bare)
	for _, before := range []string{
		`{"productId":"P-1","version":0,"name":"a","price":1,"available":true,"tags":["a"]}`,
		`{"name":"a","price":1,"available":true,"tags":["a"],`,
		`{"productId":"P-1"}`,
	} {
		_, _ = rig.Decode(modeltest.Record(before))
		assert.Equal(t, want, rig.Want(model.Upsert, bare))
	}
}

func TestChangesPointIntoTheBufferAlone(t *testing.T) {
	m := modeltest.New(t, projections.CustomerShippingProfiles())
	decoder, rec := m.NewDecoder(0), modeltest.Record(customerEvent)
	first, buf, err := decoder.Decode(t.Context(), &rec, []byte("kept"))
	require.NoError(t, err)
	clear(rec.Value)
	_, after, err := decoder.Decode(t.Context(), &rec, buf)
	require.Error(t, err)
	assert.Equal(t, "kept"+string(first.Row)+string(first.Version), string(after))
	assert.Equal(t, []string{"C-123456"}, m.KeyText(first.Key))

	deleted, err := m.Decode(modeltest.Record(customerDeleted))
	require.NoError(t, err)
	assert.Equal(t, m.DeletedRow(nil, first.Key, deleted.Version), deleted.Row)
	tombstone, err := m.Decode(modeltest.Tombstone("C-123456"))
	require.NoError(t, err)
	assert.Equal(t, model.Change{Op: model.Tombstone, Row: first.Key, Key: first.Key}, tombstone)

	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for range m.Fields(first.Row) {
			continue
		}
	}))
}

func TestMappersAtFault(t *testing.T) {
	rig := modeltest.New(t, schema.Projection[counter]{Events: []schema.Handler[counter]{
		schema.OnAny(func(e *counter, _ schema.Record) (change schema.Change[counter], err error) {
			switch e.Note {
			case "error":
				return change, errors.New("\x00\xff" + strings.Repeat("ä", 5000))
			case "panic":
				panic("oh no")
			case "nothing":
				return change, nil
			case "ignore":
				return schema.Ignore[counter](), nil
			}
			return schema.Upsert(counter{ID: 1, Version: 1, Note: "\xff"}), nil
		}),
	}})
	keyed := func(value string) schema.Record { return schema.Record{Key: []byte("9"), Value: []byte(value)} }
	fault := rig.Parks(keyed(`{"note":"error"}`), model.ReasonMapper, "ää")
	assert.True(t, utf8.ValidString(fault.Detail) && !strings.Contains(fault.Detail, "\x00") && len(fault.Detail) < 600)
	assert.Equal(t, []string{"9"}, rig.KeyText(fault.Key))
	assert.Equal(t, []string{"9"}, rig.KeyText(rig.Parks(keyed(`{"note":"panic"}`), model.ReasonMapper, "oh no").Key))
	assert.Equal(t, []string{"1"}, rig.KeyText(rig.Parks(keyed(`{}`), model.ReasonBadValue, "UTF-8").Key))
	rig.Parks(keyed(`{"note":"nothing"}`), model.ReasonMapper, "neither")
	rig.Want(model.Ignore, keyed(`{"note":"ignore"}`))
	rig.Parks(keyed(""), model.ReasonMalformed, "empty")
	rig.Parks(keyed(strings.Repeat(" ", 16<<20+1)), model.ReasonTooLarge, "16777216")
}

func TestRecordKeys(t *testing.T) {
	products := modeltest.New(t, projections.ProductSearchView())
	for key, want := range map[string]string{"P-1": "P-1", "12": "12", "{P}": "{P}", `{"productId":"P-1"}`: "P-1", ` {"PRODUCT_ID": 5, "x": 1}`: "5"} {
		assert.Equal(t, want, products.Want(model.Tombstone, modeltest.Tombstone(key)).ProductID)
	}
	for key, cause := range map[string]string{
		"": "absent", `"P-1"`: "quotes", `{"id":"P-1"}`: "no member", `{"productId":null}`: "null", "\xff": "UTF-8",
		`{"product_id":"a","ProductID":"b"}`: "two members",
	} {
		rec := modeltest.Tombstone(key)
		products.Parks(rec, model.ReasonNoKey, cause)
		assert.Nil(t, products.RecordKey(t.Context(), &rec))
	}
	assert.EqualValues(t, 7, modeltest.New(t, schema.Projection[counter]{}).Want(model.Tombstone, modeltest.Tombstone(`"7"`)).ID)

	orders := modeltest.New(t, schema.Projection[Order]{})
	assert.Equal(t, Order{Tenant: "a", Number: 7}, orders.Want(model.Tombstone, modeltest.Tombstone(`{"number":"7","tenant":"a"}`)))
	orders.Parks(modeltest.Tombstone("a/7"), model.ReasonNoKey, "Projection.RecordKey")
	_, err := orders.ParseKey([]string{"a"})
	assert.ErrorContains(t, err, "(tenant, number)")

	custom := modeltest.New(t, schema.Projection[Order]{RecordKey: func(rec schema.Record) (Order, error) {
		parts := strings.Split(string(rec.Key), "/")
		number, err := strconv.ParseInt(parts[1], 10, 64)
		return Order{Tenant: parts[0], Number: number}, err
	}})
	assert.Equal(t, Order{Tenant: "a", Number: 7}, custom.Want(model.Tombstone, modeltest.Tombstone("a/7")))
	custom.Parks(modeltest.Tombstone("a/x"), model.ReasonNoKey, "invalid syntax")
	custom.Parks(modeltest.Tombstone("a"), model.ReasonMapper, "panic")
}

type scripted func(schema.Target) (schema.Envelope, error)

func (s scripted) Decode(_ context.Context, _ *schema.Record, into schema.Target) (schema.Envelope, error) {
	return s(into)
}

func TestWhatAFormatCanSay(t *testing.T) {
	saying := func(fill bool, envelope schema.Envelope, err error) *modeltest.Rig[counter] {
		return modeltest.New(t, schema.Projection[counter]{Format: scripted(func(into schema.Target) (schema.Envelope, error) {
			if fill {
				*into.For("").(*counter) = counter{1, 0, "a"}
			}
			return envelope, err
		})})
	}
	rec := schema.Record{Key: []byte("9"), Value: []byte("x")}
	assert.Equal(t, counter{1, 0, "a"}, saying(true, schema.Envelope{}, nil).Want(model.Upsert, rec))
	assert.Equal(t, counter{5, 6, "a"}, saying(true, schema.Envelope{Key: []byte("5"), Version: "6"}, nil).Want(model.Upsert, rec))
	assert.Equal(t, counter{ID: 1}, saying(true, schema.Envelope{Op: schema.OpDelete}, nil).Want(model.Delete, rec))
	assert.Equal(t, counter{ID: 9, Version: 6}, saying(false, schema.Envelope{Op: schema.OpDelete, Version: "6"}, nil).Want(model.Delete, rec))
	assert.Equal(t, counter{ID: 9}, saying(false, schema.Envelope{Op: schema.OpTombstone}, nil).Want(model.Tombstone, rec))
	saying(false, schema.Envelope{Op: schema.OpIgnore}, nil).Want(model.Ignore, rec)
	saying(false, schema.Envelope{Op: schema.OpDelete}, nil).Parks(rec, model.ReasonNoVersion, "no version")
	saying(false, schema.Envelope{}, nil).Parks(rec, model.ReasonMalformed, "Target.For")
	saying(true, schema.Envelope{Version: "1,2"}, nil).Parks(rec, model.ReasonNoVersion, "2 components")

	cause := errors.New("cause")
	saying(true, schema.Envelope{}, cause).Parks(rec, model.ReasonMalformed, "cause")
	_, err := saying(false, schema.Envelope{}, fmt.Errorf("x: %w", &schema.HaltError{Cause: cause})).Decode(rec)
	assert.ErrorAs(t, err, new(*model.HaltError))
	_, err = saying(false, schema.Envelope{}, &schema.RetryError{Cause: cause}).Decode(rec)
	assert.ErrorIs(t, err, cause)
	assert.NotErrorAs(t, err, new(*model.Fault))

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = saying(false, schema.Envelope{}, cause).NewDecoder(0).Decode(cancelled, &rec, nil)
	assert.ErrorIs(t, err, context.Canceled)
}
