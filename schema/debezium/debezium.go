// Package debezium reads Debezium's change events, as Kafka Connect's JSON
// converter writes them, with or without the schema wrapper.
//
// The event is the source row after the change, with its dates, times and
// decimals decoded. Deletes need no mapper: the record key names the row.
package debezium

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/ratchet/ratchet/schema"
)

// Format is the Debezium format. Use a pointer to it.
type Format struct {
	// VersionFromPosition takes each version from the change's position in the
	// source's log, PostgreSQL's LSN. Default: the row holds its own version.
	VersionFromPosition bool

	// Columns gives the encodings of source columns, by name, for events that
	// have no schema wrapper. Where there is a wrapper, it counts instead.
	Columns map[string]Encoding

	// Placeholder is the connector's unavailable.value.placeholder.
	// Default: "__debezium_unavailable_value".
	Placeholder string

	once         sync.Once
	declared     *table
	placeholders map[string]bool
	tables       sync.Map              // the text of a wrapper's schema to its *table
	tableCount   atomic.Int32          // in tables
	latest       atomic.Pointer[table] // of the last wrapped value
	needs        sync.Map              // a Go event's type to its *needs
}

// Check implements [schema.Checker].
func (f *Format) Check(spec *schema.Spec) error {
	// A key that is deleted and inserted again starts its version column afresh.
	// Positions go on rising, but a connector that restarts repeats its tombstones.
	spec.VersionsRestart = true

	var faults []error
	if slices.ContainsFunc(spec.Mappings, func(m schema.Mapping) bool { return !m.AnyType }) {
		faults = append(faults, errors.New("a Debezium event has no type: map the source row with OnAny"))
	}
	for _, name := range slices.Sorted(maps.Keys(f.Columns)) {
		if err := f.Columns[name].check(); err != nil {
			faults = append(faults, fmt.Errorf("the unit of source column %s: %w", name, err))
		}
	}
	return errors.Join(faults...)
}

type change struct {
	Op     string         `json:"op"`
	After  jsontext.Value `json:"after"`
	Source struct {
		Table string         `json:"table"`
		LSN   jsontext.Value `json:"lsn"`
	} `json:"source"`
}

// Decode implements [schema.Format].
func (f *Format) Decode(_ context.Context, rec *schema.Record, into schema.Target) (envelope schema.Envelope, err error) {
	event, columns, err := f.open(rec.Value)
	if err != nil {
		return envelope, err
	}
	switch event.Op {
	case "r", "c", "u":
		err = f.decodeRow(event.After, columns, into)
	case "d":
		// A version column cannot order a delete: it is usually not sent, and the
		// key may come back with a lower one. The partition's order has to do.
		if envelope.Op = schema.OpTombstone; f.VersionFromPosition {
			envelope.Op = schema.OpDelete
		}
	case "t":
		return envelope, &schema.HaltError{Cause: fmt.Errorf(
			"source table %q was truncated, and Debezium sends no deletes for its rows: "+
				"start the topic afresh with a new snapshot, then replay with --trust-log", event.Source.Table)}
	case "m":
		return schema.Envelope{Op: schema.OpIgnore}, nil
	case "":
		return envelope, errors.New(`not a Debezium change event: it has no "op"`)
	default:
		return envelope, fmt.Errorf("unknown Debezium operation %.20q", event.Op)
	}
	if err != nil || !f.VersionFromPosition {
		return envelope, err
	}
	if event.Source.LSN.Kind() != '0' {
		return envelope, fmt.Errorf("%w: source.lsn is absent or null, as it is in incremental snapshots and for "+
			"databases other than PostgreSQL: take the version from a column", schema.ErrNoVersion)
	}
	envelope.Version = string(event.Source.LSN)
	return envelope, nil
}

func (f *Format) open(value []byte) (event change, columns *table, err error) {
	f.once.Do(f.prepare)
	value = bytes.TrimPrefix(value, []byte("\xef\xbb\xbf"))

	// The schema is most of a wrapped event, and is nearly always the last one again.
	if columns = f.latest.Load(); columns != nil {
		if payload, ok := columns.payloadOf(value); ok && json.UnmarshalOf(payload, &event) == nil {
			return event, columns, nil
		}
	}
	var either struct {
		change
		Schema  jsontext.Value `json:"schema"`
		Payload *change        `json:"payload"`
	}
	if err := json.UnmarshalOf(value, &either); err != nil {
		return change{}, nil, fmt.Errorf("not a Debezium change event: %w", err)
	}
	if either.Payload == nil {
		return either.change, f.declared, nil
	}
	if columns, err = f.tableOf(either.Schema); err == nil && columns.prefix != nil {
		f.latest.Store(columns)
	}
	return *either.Payload, columns, err
}

func (f *Format) prepare() {
	f.declared = &table{encodings: f.Columns}
	f.placeholders = placeholderSpellings(cmp.Or(f.Placeholder, "__debezium_unavailable_value"))
}

func (f *Format) decodeRow(after jsontext.Value, columns *table, into schema.Target) error {
	if after.Kind() != '{' {
		return errors.New(`the change event has no row in "after"`)
	}
	r := rewriters.Get().(*rewriter)
	defer rewriters.Put(r)
	row, err := r.rewrite(after, columns, f.needsOf(into.For("")), f.placeholders)
	if err != nil {
		return err
	}
	return schema.DecodeJSON(row, into, "")
}

// DecodeKey implements [schema.KeyDecoder].
func (f *Format) DecodeKey(_ context.Context, rec *schema.Record) (_ []byte, err error) {
	f.once.Do(f.prepare)
	key, columns := jsontext.Value(rec.Key), f.declared
	if bytes.HasPrefix(key, []byte("Struct{")) {
		return nil, errors.New("it was written by StringConverter: set the connector's key.converter to JsonConverter")
	}
	var wrapper struct {
		Schema  jsontext.Value `json:"schema"`
		Payload jsontext.Value `json:"payload"`
	}
	if key.Kind() == '{' && json.UnmarshalOf(key, &wrapper) == nil && wrapper.Payload != nil &&
		(wrapper.Schema.Kind() == '{' || wrapper.Schema.Kind() == 'n') {
		if columns, err = f.tableOf(wrapper.Schema); err != nil {
			return nil, err
		}
		key = wrapper.Payload
	}
	switch {
	case !key.IsValid():
		return key, nil
	case key.Kind() == 'n':
		return nil, nil
	case key.Kind() == '"':
		return jsontext.AppendUnquote(nil, key)
	case key.Kind() != '{':
		return key, nil
	}
	r := rewriters.Get().(*rewriter)
	defer rewriters.Put(r)
	plain, err := r.rewrite(key, columns, &needs{}, nil)
	return bytes.Clone(plain), err
}
