// Package modeltest runs records through a declaration, for the tests of formats.
package modeltest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/schema"
)

// Rig is one decoder, reused for every record as the pipeline's are.
type Rig[Row any] struct {
	*model.Model
	t       testing.TB
	decoder *model.Decoder
}

// New compiles a projection, which needs no topic.
func New[Row any](t testing.TB, projection schema.Projection[Row]) *Rig[Row] {
	t.Helper()
	projection.Topic = "events"
	models, err := model.Compile(projection)
	require.NoError(t, err)
	return &Rig[Row]{models[0], t, models[0].NewDecoder(0)}
}

// Faults returns what is wrong with a projection, which needs no topic.
func Faults[Row any](t testing.TB, projection schema.Projection[Row]) string {
	t.Helper()
	projection.Topic = "events"
	_, err := model.Compile(projection)
	require.Error(t, err)
	return err.Error()
}

// Record has a value, and headers given as names and values in turn.
func Record(value string, headers ...string) schema.Record {
	rec := schema.Record{Value: []byte(value)}
	for i := 0; i < len(headers); i += 2 {
		rec.Headers = append(rec.Headers, schema.Header{Key: headers[i], Value: []byte(headers[i+1])})
	}
	return rec
}

// Tombstone has a key and a null value.
func Tombstone(key string) schema.Record { return schema.Record{Key: []byte(key)} }

// Decode returns whatever the decoder does.
func (r *Rig[Row]) Decode(rec schema.Record) (model.Change, error) {
	change, _, err := r.decoder.Decode(r.t.Context(), &rec, nil)
	return change, err
}

// Want requires the record to be an op, and returns its row.
func (r *Rig[Row]) Want(op model.Op, rec schema.Record) (row Row) {
	r.t.Helper()
	change, err := r.Decode(rec)
	require.NoError(r.t, err, "%.300q", rec.Value)
	require.Equal(r.t, op, change.Op, "%.300q", rec.Value)
	require.NoError(r.t, r.Scan(change.Row, &row))
	return row
}

// Parks requires the record to be parked, with detail in the fault's.
func (r *Rig[Row]) Parks(rec schema.Record, reason, detail string) model.Fault {
	r.t.Helper()
	_, err := r.Decode(rec)
	var fault *model.Fault
	require.ErrorAs(r.t, err, &fault, "%.300q", rec.Value)
	require.Equal(r.t, reason, fault.Reason, "%.300q: %s", rec.Value, fault.Detail)
	require.Contains(r.t, fault.Detail, detail, "%.300q", rec.Value)
	return *fault
}

// Benchmark decodes the records in turn.
func Benchmark[Row any](b *testing.B, projection schema.Projection[Row], records ...schema.Record) {
	decoder, ctx := New(b, projection).decoder, b.Context()
	var buf []byte
	var err error
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, buf, err = decoder.Decode(ctx, &records[i%len(records)], buf[:0]); err != nil {
			b.Fatal(err)
		}
	}
}
