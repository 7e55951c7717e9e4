package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// CloudEvents is the format of CloudEvents 1.0 with JSON data, in the
// structured or the binary mode of the Kafka binding. Of the attributes, only
// type is required.
type CloudEvents struct {
	// Key and Version, if set, replace the row's own. [FromField] names an
	// attribute, such as "subject" or "sequence", in either mode.
	Key, Version Source
}

const (
	structuredMediaType = "application/cloudevents"
	attributePrefix     = "ce_"
)

// Decode implements [Format].
func (f CloudEvents) Decode(_ context.Context, rec *Record, into Target) (Envelope, error) {
	if eventType, ok := binaryModeType(rec); ok {
		if err := DecodeJSON(rec.Value, into, eventType); err != nil {
			return Envelope{}, err
		}
		return readEnvelope(rec, nil, f.Key.inBinaryMode(), f.Version.inBinaryMode())
	}
	document := trimBOM(rec.Value)
	if !decodeLikelyType(document, into) {
		if err := decodeStructured(document, into); err != nil {
			return Envelope{}, err
		}
	}
	return readEnvelope(rec, document, f.Key, f.Version)
}

func binaryModeType(rec *Record) (string, bool) {
	mediaType := rec.Header("content-type")
	if n := len(structuredMediaType); len(mediaType) >= n && bytes.EqualFold(mediaType[:n], []byte(structuredMediaType)) {
		return "", false
	}
	eventType := rec.Header(attributePrefix + "type")
	return string(eventType), len(eventType) > 0
}

func (s Source) inBinaryMode() Source {
	if s.place == inField {
		return FromHeader(attributePrefix + s.name)
	}
	return s
}

type structured[Data any] struct {
	Type   string `json:"type"`
	Data   Data   `json:"data"`
	Base64 []byte `json:"data_base64"`
}

// usualEvent lists the attributes that most events have, since the decoder
// passes over a known name faster than an unknown one.
type usualEvent struct {
	structured[eventPointer]
	ID          unread `json:"id"`
	Source      unread `json:"source"`
	SpecVersion unread `json:"specversion"`
	Time        unread `json:"time"`
	Subject     unread `json:"subject"`
	ContentType unread `json:"datacontenttype"`
}

// eventPointer is not `any`, so that unmarshalUntypedNumber is not asked about it.
type eventPointer any

type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

// decodeLikelyType reads attributes and data in one pass, and in a second if
// that shows another type. It reports no errors, since its guess may be their cause.
func decodeLikelyType(document []byte, into Target) (done bool) {
	defer func() { _ = recover() }() // another type's UnmarshalJSON may choke on this data

	for guess, passes := into.LikelyType(), 0; passes < 2; passes++ {
		var event usualEvent
		if event.Data = into.For(guess); event.Data == nil {
			return passes > 0
		}
		if json.UnmarshalOf(document, &event, optionsFor(event.Data)) != nil || event.Type == "" || event.Base64 != nil {
			return false
		}
		if event.Type == guess {
			return true
		}
		guess = event.Type
	}
	return false
}

func decodeStructured(document []byte, into Target) error {
	var event structured[jsontext.Value]
	if err := json.UnmarshalOf(document, &event, exactDelimiters); err != nil {
		return fmt.Errorf("not a CloudEvent: %s", explain(err).Error())
	}
	hasData := len(event.Data) > 0 && event.Data.Kind() != 'n'
	switch {
	case event.Type == "":
		return errors.New(`not a CloudEvent: no "type" attribute and no "ce_type" header`)
	case hasData && event.Base64 != nil:
		return errors.New(`the CloudEvent has both "data" and "data_base64"`)
	case hasData:
		return DecodeJSON(event.Data, into, event.Type)
	case event.Base64 != nil:
		return DecodeJSON(event.Base64, into, event.Type)
	}
	into.For(event.Type)
	return nil
}
