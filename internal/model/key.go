package model

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet/schema"
)

// ParseKey makes a key from text, one part for each key column.
func (m *Model) ParseKey(parts []string) ([]byte, error) {
	if len(parts) != m.KeyColumns {
		return nil, fmt.Errorf("the key of %s is (%s), but %d values were given", m.Name, m.keyNames(), len(parts))
	}
	var w writer
	change, fault := m.assemble(&w, Tombstone, func(f *field) error { return w.parse(f.typ, parts[f.position]) })
	if fault != nil {
		return nil, errors.New(fault.Detail)
	}
	return change.Key, nil
}

// KeyText is the inverse of ParseKey. PostgreSQL accepts its text too.
func (m *Model) KeyText(key []byte) []string {
	var parts []string
	for i, value := range fields(key) {
		parts = append(parts, valueText(m.fields[i].typ, value))
	}
	return parts
}

// Parse returns the binary form of one value, canonical as in a key.
func (c *Column) Parse(text string) ([]byte, error) {
	t, err := parseType(c.Type)
	if err != nil {
		return nil, err
	}
	t.canonical = true
	w := writer{buf: []byte{}}
	if err := w.parse(t, text); err != nil {
		return nil, fmt.Errorf("column %s %w", c.Name, err)
	}
	return w.buf, nil
}

func (m *Model) keyNames() string {
	var names []string
	for _, column := range m.Columns[:m.KeyColumns] {
		names = append(names, column.Name)
	}
	return strings.Join(names, ", ")
}

func valueText(t *sqlType, value []byte) string {
	switch t.family {
	case textFamily:
		return string(value)
	case boolFamily:
		return strconv.FormatBool(value[0] != 0)
	case intFamily:
		return strconv.FormatInt(intOf(value), 10)
	case numericFamily:
		return numericText(value)
	case bytesFamily:
		return `\x` + hex.EncodeToString(value)
	case uuidFamily:
		return uuid.UUID(value).String()
	case timestampFamily, dateFamily:
		return timeText(t, value)
	case jsonFamily:
		return string(jsonText(t, value))
	default:
		return otherText(t, value)
	}
}

// otherText has pgx spell a value, and falls back on hex.
func otherText(t *sqlType, value []byte) string {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	known, _ := types.TypeForOID(t.oid)
	if v, err := known.Codec.DecodeValue(types, t.oid, pgtype.BinaryFormatCode, value); err == nil {
		if text, err := types.Encode(t.oid, pgtype.TextFormatCode, v, nil); err == nil {
			return string(text)
		}
	}
	return `\x` + hex.EncodeToString(value)
}

// RecordKey returns the key of the row that the record's key names, or nil.
func (m *Model) RecordKey(ctx context.Context, rec *schema.Record) []byte {
	key, _ := m.recordKey(ctx, rec)
	return key
}

func (m *Model) recordKey(ctx context.Context, rec *schema.Record) (key []byte, err error) {
	defer recoverFault(&err)
	plain := rec.Key
	if decoder, ok := m.spec.Format.(schema.KeyDecoder); ok && len(plain) > 0 {
		if plain, err = decoder.DecodeKey(ctx, rec); err != nil {
			return nil, formatError(ctx, fmt.Errorf("%w: the record key: %w", schema.ErrNoKey, err))
		}
	}
	return m.namedKey(rec, plain)
}

// namedKey returns the key of the row that plain names, as text or as a JSON object.
func (m *Model) namedKey(rec *schema.Record, plain []byte) ([]byte, error) {
	var w writer
	write, err := m.keyWriter(&w, rec, plain)
	if err != nil {
		return nil, faultf(ReasonNoKey, "the record key names no row: %v", err)
	}
	change, fault := m.assemble(&w, Tombstone, write)
	if fault != nil {
		return nil, faultf(ReasonNoKey, "the record key names no row: %s", fault.Detail)
	}
	return change.Key, nil
}

func (m *Model) keyWriter(w *writer, rec *schema.Record, plain jsontext.Value) (func(*field) error, error) {
	const remedy = "; Projection.RecordKey can say how to read it"
	if m.spec.RecordKey != nil {
		row, withPlainKey := reflect.New(m.spec.Row), *rec
		withPlainKey.Key = plain
		err := m.spec.RecordKey(&withPlainKey, row.Interface())
		return func(f *field) error { return f.write(w, row.UnsafePointer()) }, err
	}
	isQuoted := plain.Kind() == '"' && plain.IsValid()
	switch first := m.fields[0].typ.family; {
	case len(plain) == 0:
		return nil, errors.New("it is absent or empty")
	case plain.Kind() == '{' && plain.IsValid():
		var members map[string]jsontext.Value
		err := json.Unmarshal(plain, &members)
		return func(f *field) error {
			value, err := f.memberOf(members)
			if err != nil {
				return fmt.Errorf("%w%s", err, remedy)
			}
			return w.jsonScalar(f.typ, value)
		}, err
	case m.KeyColumns > 1:
		return nil, fmt.Errorf("it is not a JSON object with members %s%s", m.keyNames(), remedy)
	case isQuoted && (first == textFamily || first == bytesFamily):
		return nil, errors.New("it is in quotes, which may or may not be part of the key" + remedy)
	case isQuoted:
		return func(f *field) error { return w.jsonScalar(f.typ, plain) }, nil
	default:
		return func(f *field) error { return w.string(f.typ, string(plain)) }, nil
	}
}

var dropDelimiters = strings.NewReplacer("_", "", "-", "")

// memberOf finds a key column in a JSON object, by its JSON name or its own.
func (f *field) memberOf(members map[string]jsontext.Value) (jsontext.Value, error) {
	if value, ok := members[f.jsonName]; ok {
		return value, nil
	}
	var found jsontext.Value
	for name, value := range members {
		name = dropDelimiters.Replace(name)
		if strings.EqualFold(name, dropDelimiters.Replace(f.jsonName)) || strings.EqualFold(name, dropDelimiters.Replace(f.Name)) {
			if found != nil {
				return nil, errors.New("matches two members")
			}
			found = value
		}
	}
	if found == nil {
		return nil, errors.New("matches no member")
	}
	return found, nil
}

func (w *writer) jsonScalar(t *sqlType, value jsontext.Value) error {
	switch kind := value.Kind(); {
	case kind == 'n':
		return errNull
	case kind == '{' || kind == '[':
		return invalid(t)
	case t.family == bytesFamily:
		var decoded []byte
		if json.Unmarshal(value, &decoded) != nil {
			return errors.New("is not base64")
		}
		return w.raw(decoded)
	case kind == '"':
		value, _ = jsontext.AppendUnquote(nil, bytes.TrimSpace(value)) // known to be valid
	}
	return w.parse(t, string(value))
}
