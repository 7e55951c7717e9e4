// Package avro reads Avro in the Confluent wire format.
//
// Each record is read with the schema that wrote it, and fills the Go event by
// field name, as JSON would. So events need no generated code, and writers
// with older or newer schemas can share a topic. The event's type is the full
// name of its Avro record.
package avro

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/goccy/go-json/jsontext"
	"github.com/twmb/avro"

	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/registry"
)

// Format is the Avro format. Use a pointer to it.
type Format struct {
	// Registry holds the writers' schemas. Required.
	Registry *registry.Client

	// Readers are reader schemas, for their defaults and aliases. Each applies
	// to the records that have its name or one of its aliases. Default: none, so
	// a field that the writer lacks is absent.
	Readers []string

	writers sync.Map // *registry.Schema to *writer
}

// Check implements [schema.Checker].
func (f *Format) Check(*schema.Spec) error {
	faults := []error{f.Registry.Err()}
	for i, text := range f.Readers {
		if _, err := avro.Parse(text); err != nil {
			faults = append(faults, fmt.Errorf("the Avro schema in Readers[%d] is invalid: %w", i, err))
		}
	}
	return errors.Join(faults...)
}

// Decode implements [schema.Format].
func (f *Format) Decode(ctx context.Context, rec *schema.Record, into schema.Target) (schema.Envelope, error) {
	registered, payload, err := f.Registry.Value(ctx, rec)
	if err != nil {
		return schema.Envelope{}, err
	}
	codec, payload, err := f.writer(registered).codecFor(payload)
	if err != nil || into.For(codec.name) == nil {
		return schema.Envelope{}, err
	}
	return schema.Envelope{}, codec.transcode(payload, func(text []byte) error {
		return schema.DecodeJSON(text, into, codec.name)
	})
}

// DecodeKey implements [schema.KeyDecoder]. A key may be Avro or plain.
func (f *Format) DecodeKey(ctx context.Context, rec *schema.Record) (key []byte, err error) {
	registered, payload, err := f.Registry.Key(ctx, rec)
	if registered == nil {
		return payload, err
	}
	codec, payload, err := f.writer(registered).codecFor(payload)
	if err != nil {
		return nil, err
	}
	if isBytes(codec.goType) {
		_, err = codec.schema.Decode(payload, &key)
		return key, err
	}
	err = codec.transcode(payload, func(text []byte) (err error) {
		switch jsontext.Value(text).Kind() {
		case '"':
			key, err = jsontext.AppendUnquote(nil, text)
		case 'n':
		default:
			key = slices.Clone(text)
		}
		return err
	})
	return key, err
}

func (f *Format) writer(registered *registry.Schema) *writer {
	cached, ok := f.writers.Load(registered)
	if !ok {
		cached, _ = f.writers.LoadOrStore(registered, newWriter(registered, f.Readers))
	}
	return cached.(*writer)
}
