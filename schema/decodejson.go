package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"

	jsonv1 "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/shopspring/decimal"
)

var (
	plainJSON = json.JoinOptions(
		json.MatchCaseInsensitiveNames(true),
		jsonv1.MergeWithLegacySemantics(true), // null leaves a field untouched, like absence
		jsonv1.FormatDurationAsNano(true),
	)
	cleanJSON     = json.JoinOptions(plainJSON, json.WithUnmarshalers(exactNumbers))
	respelledJSON = json.JoinOptions(cleanJSON,
		json.WithUnmarshalers(json.JoinUnmarshalers(exactNumbers, json.UnmarshalFromFunc(respell))))

	// exactDelimiters tells "_id" from "id", for an event that has both.
	exactDelimiters = json.JoinOptions(respelledJSON, jsonv1.MatchCaseSensitiveDelimiter(true))
)

// optionsByType caches optionsFor.
var optionsByType sync.Map

// optionsFor leaves exactNumbers out for an event that has no use for it, as
// any unmarshal function slows all decoding by a sixth.
func optionsFor(event any) json.Options {
	t := reflect.TypeOf(event)
	options, ok := optionsByType.Load(t)
	if !ok {
		if options = plainJSON; mayHoldExactNumbers(t, map[reflect.Type]bool{}) {
			options = cleanJSON
		}
		optionsByType.Store(t, options)
	}
	return options.(json.Options)
}

func mayHoldExactNumbers(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	if t == reflect.TypeFor[decimal.Decimal]() || t.Kind() == reflect.Interface ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[json.UnmarshalerFrom]()) {
		return true
	}
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			if mayHoldExactNumbers(field.Type, seen) {
				return true
			}
		}
	case reflect.Map:
		return mayHoldExactNumbers(t.Key(), seen) || mayHoldExactNumbers(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return mayHoldExactNumbers(t.Elem(), seen)
	}
	return false
}

// DecodeJSON unmarshals data into into.For(eventType) as the built-in formats
// do, with the same spellings, limits and errors. It is for a [Format] that
// finds JSON inside an envelope of its own.
func DecodeJSON(data []byte, into Target, eventType string) error {
	event := into.For(eventType)
	if event == nil {
		return nil
	}
	data = trimBOM(data)
	kind := jsontext.Value(data).Kind()
	if kind == 'n' && jsontext.Value(data).IsValid() {
		return errors.New("the event is JSON null")
	}
	err := json.Unmarshal(data, event, optionsFor(event))
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*json.SemanticError](err); ok {
		if kind == '"' {
			return decodeQuoted(data, into, eventType)
		}
		err = json.Unmarshal(data, into.For(eventType), respelledJSON)
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		err = json.Unmarshal(data, into.For(eventType), exactDelimiters)
	}
	return explain(err)
}

// decodeQuoted reads an object that was sent as a string, as outbox routers do.
func decodeQuoted(data []byte, into Target, eventType string) error {
	inner, err := jsontext.AppendUnquote(nil, bytes.TrimSpace(data))
	if err != nil || jsontext.Value(inner).Kind() != '{' {
		return errors.New("the event is a JSON string, not an object")
	}
	return DecodeJSON(inner, into, eventType)
}

func trimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")) }

// explain words a JSON error as the field's name and the cause.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if syntax.JSONPointer == "" {
			return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
		}
		return fmt.Errorf("invalid JSON at byte %d, in field %s: %w", syntax.ByteOffset, fieldName(syntax.JSONPointer), syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("invalid JSON: only white space")
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	cause := semantic.Err
	if cause == nil {
		cause = fmt.Errorf("a JSON %s does not fit Go's %v", kindName(semantic.JSONKind), semantic.GoType)
	}
	if semantic.JSONPointer == "" {
		return cause
	}
	return fmt.Errorf("%w: field %s: %w", ErrBadValue, fieldName(semantic.JSONPointer), cause)
}

func fieldName(pointer jsontext.Pointer) string {
	return fmt.Sprintf("%.100q", strings.ReplaceAll(string(pointer[1:]), "/", "."))
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	default:
		return kind.String()
	}
}
