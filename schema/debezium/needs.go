package debezium

import (
	"cmp"
	"encoding"
	"reflect"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	json "github.com/goccy/go-json/v2"
	"github.com/shopspring/decimal"
)

// need is what a field of the Go event wants of its column. Without a wrapper,
// it is all that shows a value to be encoded.
type need uint8

const (
	needsNothing need = iota // no field reads the column
	needsAnything
	needsString
	needsBytes
	needsDocument
	needsInteger
	needsNumber
	needsTime
	needsDuration
)

// needs holds a Go event's needs by folded field name. With no map, it reads every column.
type needs struct{ byName map[string]need }

func (n *needs) of(column []byte) need {
	if n.byName == nil {
		return needsAnything
	}
	if need, ok := n.byName[string(column)]; ok {
		return need
	}
	var scratch [64]byte
	return n.byName[string(appendFolded(scratch[:0], column))]
}

// appendFolded drops what schema.DecodeJSON disregards in a name.
func appendFolded(dst, name []byte) []byte {
	for _, r := range string(name) {
		if r != '_' && r != '-' {
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
	}
	return dst
}

func (f *Format) needsOf(event any) *needs {
	t := reflect.TypeOf(event)
	if cached, ok := f.needs.Load(t); ok {
		return cached.(*needs)
	}
	n := &needs{}
	if t != nil && t.Elem().Kind() == reflect.Struct && !decodesItself(t.Elem()) {
		n.byName = map[string]need{}
		n.add(t.Elem(), map[reflect.Type]bool{})
	}
	f.needs.Store(t, n)
	return n
}

func (n *needs) add(event reflect.Type, seen map[reflect.Type]bool) {
	seen[event] = true
	for field := range event.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		t := field.Type
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch {
		case field.Anonymous && name == "" && t.Kind() == reflect.Struct:
			if !seen[t] {
				n.add(t, seen)
			}
		case field.IsExported() && name != "-":
			need, tag := needOf(t), strings.ToLower(field.Tag.Get("gorm"))
			if need <= needsString && (strings.Contains(tag, "type:numeric") || strings.Contains(tag, "type:decimal")) {
				need = needsNumber
			}
			name = cmp.Or(name, field.Name)
			n.byName[name] = need
			n.byName[string(appendFolded(nil, []byte(name)))] = need
		}
	}
}

func needOf(t reflect.Type) need {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return needsTime
	case t == reflect.TypeFor[time.Duration]():
		return needsDuration
	case t == reflect.TypeFor[decimal.Decimal]():
		return needsNumber
	case t.Kind() == reflect.Pointer:
		return needOf(t.Elem())
	case t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Name == "Valid": // like sql.NullTime
		return needOf(t.Field(0).Type)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) { // like json.RawMessage
			return needsDocument
		}
		if !decodesItself(t) {
			return needsBytes
		}
	case t.Kind() == reflect.String:
		return needsString
	case decodesItself(t):
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Slice:
		if need := needOf(t.Elem()); need != needsString { // a JSON column may hold the strings
			return need
		}
	case t.Kind() == reflect.Map || t.Kind() == reflect.Struct:
		return needsDocument
	case zero.CanInt() || zero.CanUint():
		return needsInteger
	case zero.CanFloat():
		return needsNumber
	}
	return needsAnything
}

func decodesItself(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case json.Unmarshaler, json.UnmarshalerFrom, encoding.TextUnmarshaler:
		return true
	default:
		return false
	}
}
