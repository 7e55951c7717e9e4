package model

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
)

// encoder writes the Go value at p, or returns errNull. Encoders are chosen
// once for each field, so a row costs no reflection.
type encoder func(w *writer, p unsafe.Pointer) error

var (
	timeType    = reflect.TypeFor[time.Time]()
	decimalType = reflect.TypeFor[decimal.Decimal]()
)

// newEncoder returns nil if values of goType cannot be stored as t.
func newEncoder(goType reflect.Type, t *sqlType) encoder {
	switch {
	case goType.Kind() == reflect.Pointer:
		return pointerEncoder(goType, t)
	case isNullable(goType):
		return nullableEncoder(goType, t)
	case goType == decimalType:
		return only(t, func(w *writer, p unsafe.Pointer) error { return w.decimal(t, *(*decimal.Decimal)(p)) },
			numericFamily, textFamily, intFamily, floatFamily)
	case t.family == otherFamily && goType.Kind() != reflect.String && goType != timeType:
		return pgxEncoder(goType, t)
	case implementsValuer(goType) && !hasPlainValue(goType, t):
		return valuerEncoder(goType, t)
	case t.family == jsonFamily && isMarshalled(goType):
		return marshalEncoder(goType, t)
	case goType.Kind() == reflect.Struct && goType.ConvertibleTo(timeType):
		return only(t, func(w *writer, p unsafe.Pointer) error { return w.time(t, *(*time.Time)(p)) }, timestampFamily, dateFamily)
	case isBytes(goType):
		return only(t, func(w *writer, p unsafe.Pointer) error { return w.bytes(t, *(*[]byte)(p)) },
			bytesFamily, jsonFamily, textFamily, uuidFamily)
	}
	return kindEncoder(goType, t)
}

func kindEncoder(goType reflect.Type, t *sqlType) encoder {
	switch goType.Kind() {
	case reflect.String:
		if t.family == textFamily {
			return func(w *writer, p unsafe.Pointer) error { return w.text(t, *(*string)(p)) }
		}
		return func(w *writer, p unsafe.Pointer) error { return w.string(t, *(*string)(p)) }
	case reflect.Bool:
		return only(t, func(w *writer, p unsafe.Pointer) error { return w.bool(*(*bool)(p)) }, boolFamily)
	case reflect.Int:
		return intEncoder[int](t)
	case reflect.Int8:
		return intEncoder[int8](t)
	case reflect.Int16:
		return intEncoder[int16](t)
	case reflect.Int32:
		return intEncoder[int32](t)
	case reflect.Int64:
		return intEncoder[int64](t)
	case reflect.Uint:
		return uintEncoder[uint](t)
	case reflect.Uint8:
		return uintEncoder[uint8](t)
	case reflect.Uint16:
		return uintEncoder[uint16](t)
	case reflect.Uint32:
		return uintEncoder[uint32](t)
	case reflect.Uint64:
		return uintEncoder[uint64](t)
	case reflect.Float32:
		return floatEncoder[float32](t, 32)
	case reflect.Float64:
		return floatEncoder[float64](t, 64)
	case reflect.Array, reflect.Slice:
		return listEncoder(goType, t)
	default:
		return nil
	}
}

func only(t *sqlType, encode encoder, families ...family) encoder {
	if !slices.Contains(families, t.family) {
		return nil
	}
	return encode
}

func intEncoder[T int | int8 | int16 | int32 | int64](t *sqlType) encoder {
	return only(t, func(w *writer, p unsafe.Pointer) error { return w.int(t, int64(*(*T)(p))) }, intFamily, numericFamily, floatFamily)
}

func uintEncoder[T uint | uint8 | uint16 | uint32 | uint64](t *sqlType) encoder {
	return only(t, func(w *writer, p unsafe.Pointer) error { return w.uint(t, uint64(*(*T)(p))) }, intFamily, numericFamily, floatFamily)
}

func floatEncoder[T float32 | float64](t *sqlType, bits int) encoder {
	return only(t, func(w *writer, p unsafe.Pointer) error { return w.float(t, float64(*(*T)(p)), bits) }, floatFamily, numericFamily)
}

func pointerEncoder(goType reflect.Type, t *sqlType) encoder {
	encode := newEncoder(goType.Elem(), t)
	if encode == nil {
		return nil
	}
	return func(w *writer, p unsafe.Pointer) error {
		if p = *(*unsafe.Pointer)(p); p == nil {
			return errNull
		}
		return encode(w, p)
	}
}

// isNullable reports whether t is a known pair of a value and a Valid flag.
func isNullable(t reflect.Type) bool {
	return t == reflect.TypeFor[decimal.NullDecimal]() || t == reflect.TypeFor[uuid.NullUUID]() ||
		t.PkgPath() == "database/sql" && t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Name == "Valid"
}

func nullableEncoder(goType reflect.Type, t *sqlType) encoder {
	encode, valid := newEncoder(goType.Field(0).Type, t), goType.Field(1).Offset
	if encode == nil {
		return nil
	}
	return func(w *writer, p unsafe.Pointer) error {
		if !*(*bool)(unsafe.Add(p, valid)) {
			return errNull
		}
		return encode(w, p)
	}
}

func listEncoder(goType reflect.Type, t *sqlType) encoder {
	isSlice, size := goType.Kind() == reflect.Slice, int(goType.Elem().Size())
	if !isSlice && goType.Elem().Kind() == reflect.Uint8 {
		n := goType.Len()
		if t.family == bytesFamily || t.family == uuidFamily && n == t.size {
			return func(w *writer, p unsafe.Pointer) error { return w.raw(unsafe.Slice((*byte)(p), n)) }
		}
	}
	if t.family != arrayFamily {
		return nil
	}
	encode := newEncoder(goType.Elem(), t.element)
	if encode == nil {
		return nil
	}
	return func(w *writer, p unsafe.Pointer) error {
		var n int
		if isSlice {
			header := *(*[]struct{})(p)
			if header == nil {
				return errNull
			}
			p, n = unsafe.Pointer(unsafe.SliceData(header)), len(header)
		} else {
			n = goType.Len()
		}
		return w.array(t, n, func(i int) error { return encode(w, unsafe.Add(p, i*size)) })
	}
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func implementsValuer(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[driver.Valuer]())
}

// hasPlainValue reports whether the type's Value method only spells out what it holds.
func hasPlainValue(goType reflect.Type, t *sqlType) bool {
	return goType == reflect.TypeFor[uuid.UUID]() && t.family == uuidFamily ||
		goType.PkgPath() == "github.com/lib/pq" && goType.Kind() == reflect.Slice && t.family == arrayFamily
}

func valuerEncoder(goType reflect.Type, t *sqlType) encoder {
	return func(w *writer, p unsafe.Pointer) error {
		value, err := reflect.NewAt(goType, p).Interface().(driver.Valuer).Value()
		if err == nil {
			value, err = driver.DefaultParameterConverter.ConvertValue(value)
		}
		if err != nil {
			return fmt.Errorf("has no value: %w", err)
		}
		switch v := value.(type) {
		case nil:
			return errNull
		case string:
			return w.string(t, v)
		case []byte:
			return w.bytes(t, v)
		case int64:
			return w.int(t, v)
		case float64:
			return w.float(t, v, 64)
		case time.Time:
			return w.time(t, v)
		default:
			return w.parse(t, fmt.Sprint(v))
		}
	}
}

func pgxEncoder(goType reflect.Type, t *sqlType) encoder {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	if types.PlanEncode(t.oid, pgtype.BinaryFormatCode, reflect.Zero(goType).Interface()) != nil {
		return func(w *writer, p unsafe.Pointer) error {
			return w.other(t, reflect.NewAt(goType, p).Elem().Interface())
		}
	}
	if implementsValuer(goType) {
		return valuerEncoder(goType, t)
	}
	return nil
}
