package schema

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-json/jsontext"
)

// Source is the place in a record that holds an event's type, key or version.
type Source struct {
	place place
	name  string
}

type place uint8

const (
	nowhere place = iota
	inField
	inHeader
	inRecordKey
)

// FromField is a field of the record's value. Dots lead into nested objects.
func FromField(path string) Source { return Source{inField, path} }

// FromHeader is a header of the record. If it is repeated, the last one counts.
func FromHeader(name string) Source { return Source{inHeader, name} }

// FromRecordKey is the record's key.
func FromRecordKey() Source { return Source{place: inRecordKey} }

func (s Source) String() string {
	switch s.place {
	case inField:
		return fmt.Sprintf("field %q", s.name)
	case inHeader:
		return fmt.Sprintf("header %q", s.name)
	case inRecordKey:
		return "the record key"
	default:
		return "the event"
	}
}

var errNoType = errors.New("no event type")

// read returns the source's text, or nil for the zero Source. It wraps absent
// if the record has nothing there.
func (s Source) read(rec *Record, document []byte, absent error) (text []byte, err error) {
	switch s.place {
	case nowhere:
		return nil, nil
	case inHeader:
		text = rec.Header(s.name)
	case inRecordKey:
		text = rec.Key
	case inField:
		if text, err = fieldText(document, s.name); err != nil {
			return nil, err
		}
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("%w: %s is absent or empty", absent, s)
	}
	return text, nil
}

func readEnvelope(rec *Record, document []byte, key, version Source) (Envelope, error) {
	keyText, err := key.read(rec, document, ErrNoKey)
	if err != nil {
		return Envelope{}, err
	}
	versionText, err := version.read(rec, document, ErrNoVersion)
	return Envelope{Key: keyText, Version: string(versionText)}, err
}

// fieldText returns a string field unquoted, and any other as it is written.
func fieldText(document []byte, path string) ([]byte, error) {
	value, err := findField(document, path)
	switch {
	case err != nil || value.Kind() == 'n':
		return nil, err
	case value.Kind() == '"':
		return jsontext.AppendUnquote(nil, value)
	default:
		return value, nil
	}
}

// findField returns the part of document at path, or nil.
func findField(document jsontext.Value, path string) (jsontext.Value, error) {
	for name := range strings.SplitSeq(path, ".") {
		var err error
		if document, err = findMember(document, name); document == nil {
			return nil, explain(err)
		}
	}
	return document, nil
}

// findMember prefers the member spelled exactly as name to one in another case.
func findMember(object []byte, name string) (found jsontext.Value, err error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object))
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, err
	}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		member := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, err
		}
		if end := int(dec.InputOffset()); strings.EqualFold(member, name) {
			found = object[end-len(value) : end]
		}
		if member == name {
			break
		}
	}
	return found, nil
}
