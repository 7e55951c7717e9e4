package schema

import (
	"context"
	"errors"
	"fmt"

	"github.com/goccy/go-json/jsontext"
)

// JSON is the format of plain JSON events. Its zero value reads the whole
// value as an event that has no type and holds its own key and version.
type JSON struct {
	// Type is where the event's type is. [On] needs it.
	Type Source

	// Key and Version, if set, replace the row's own.
	Key, Version Source

	// Data is the path of the field that holds the event. Default: the whole value.
	Data string
}

// Decode implements [Format].
func (f JSON) Decode(_ context.Context, rec *Record, into Target) (Envelope, error) {
	document := trimBOM(rec.Value)
	eventType, err := f.Type.read(rec, document, errNoType)
	if err != nil {
		return Envelope{}, err
	}
	data := document
	if f.Data != "" {
		if into.For(string(eventType)) == nil {
			return Envelope{}, nil
		}
		if data, err = f.findData(document); err != nil {
			return Envelope{}, err
		}
	}
	if err := DecodeJSON(data, into, string(eventType)); err != nil {
		return Envelope{}, err
	}
	return readEnvelope(rec, document, f.Key, f.Version)
}

func (f JSON) findData(document jsontext.Value) ([]byte, error) {
	data, err := findField(document, f.Data)
	switch {
	case err != nil:
		return nil, err
	case !document.IsValid(): // findField reads no further than it must
		return nil, errors.New("invalid JSON")
	case data == nil:
		return nil, fmt.Errorf("field %q is absent", f.Data)
	}
	return data, nil
}

// Check implements [Checker].
func (f JSON) Check(spec *Spec) error {
	for _, mapping := range spec.Mappings {
		if !mapping.AnyType && f.Type == (Source{}) {
			return errors.New("handlers go by event type, but the format finds none: set JSON.Type, or use CloudEvents or OnAny")
		}
	}
	return nil
}
