package model

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	jsonv1 "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	jsonbVersion = 1
	maxJSONDepth = 1000 // PostgreSQL parses recursively, on a stack of 2 MB
)

// marshalOptions write what encoding/json would, so GORM reads it back, but
// refuse the invalid text that it would replace.
var marshalOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(),
	jsontext.AllowInvalidUTF8(false), jsontext.AllowDuplicateNames(false), jsontext.EscapeForHTML(false))

// isMarshalled reports whether a Go type must be marshalled for a JSON column,
// as opposed to holding JSON text or producing its own.
func isMarshalled(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() != reflect.String && !isBytes(t) && !implementsValuer(t)
}

func marshalEncoder(goType reflect.Type, t *sqlType) encoder {
	return func(w *writer, p unsafe.Pointer) error {
		text, err := json.Marshal(reflect.NewAt(goType, p).Interface(), marshalOptions)
		switch {
		case err != nil:
			return fmt.Errorf("cannot be written as JSON: %w", err)
		case string(text) == "null":
			return errNull
		case t.family == jsonFamily:
			return w.validJSON(t, text)
		default:
			return w.bytes(t, text)
		}
	}
}

func (w *writer) json(t *sqlType, text jsontext.Value) error {
	switch {
	case len(text) == 0:
		return errNull
	case !text.IsValid():
		return errors.New("is not valid JSON, or has invalid UTF-8, a lone surrogate or a repeated name")
	case text.Kind() == 'n':
		return errNull
	default:
		return w.validJSON(t, text)
	}
}

func (w *writer) validJSON(t *sqlType, text []byte) error {
	if mayExceedJSONB(text) {
		if err := checkJSONB(text); err != nil {
			return err
		}
	}
	if t.oid == pgtype.JSONBOID {
		w.buf = append(w.buf, jsonbVersion)
	}
	return w.raw(text)
}

// mayExceedJSONB spares most documents the walk in checkJSONB.
func mayExceedJSONB(text []byte) bool {
	if bytes.Contains(text, []byte(`\u0000`)) || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxJSONDepth {
		return true
	}
	// A number out of range has thousands of digits, or four in its exponent.
	const stride, manyDigits = 4, 1000
	for i := 0; i < len(text); i += stride {
		if !isDigit(text[i]) {
			continue
		}
		start := i
		for start > 0 && isDigit(text[start-1]) {
			start--
		}
		for i < len(text) && isDigit(text[i]) {
			i++
		}
		if i-start > manyDigits || i-start >= stride && endsExponent(text[:start], text[i:]) {
			return true
		}
	}
	return false
}

func endsExponent(before, after []byte) bool {
	before = bytes.TrimRight(before, "+-")
	return len(before) > 0 && before[len(before)-1]|' ' == 'e' &&
		(len(after) == 0 || strings.IndexByte(",]} \t\r\n", after[0]) >= 0)
}

// checkJSONB finds what is valid JSON, but more than jsonb holds.
func checkJSONB(text []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(text))
	for {
		token, err := dec.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case dec.StackDepth() > maxJSONDepth:
			return fmt.Errorf("is nested more than %d deep", maxJSONDepth)
		case token.Kind() == '"' && strings.IndexByte(token.String(), 0) >= 0:
			return errNUL
		case token.Kind() == '0':
			if n, ok := parseNumber(token.String(), nil); !ok || !n.fitsNumeric() {
				return errors.New("has a number out of range for jsonb")
			}
		}
	}
}

func jsonText(t *sqlType, value []byte) []byte {
	if t.oid == pgtype.JSONBOID && len(value) > 0 {
		return value[1:]
	}
	return value
}

// sameJSON is jsonb's equality.
func sameJSON(a, b []byte) bool {
	var values [2]any
	for i, text := range [][]byte{a, b} {
		dec := jsonv1.NewDecoder(bytes.NewReader(text))
		dec.UseNumber()
		if dec.Decode(&values[i]) != nil {
			return false
		}
	}
	return sameJSONValue(values[0], values[1])
}

func sameJSONValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameJSONValue)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameJSONValue)
	case stdjson.Number:
		b, _ := b.(stdjson.Number)
		if a == b {
			return true
		}
		x, okA := parseNumber(string(a), nil)
		y, okB := parseNumber(string(b), nil)
		return okA && okB && x.equal(y)
	default:
		return a == b
	}
}
