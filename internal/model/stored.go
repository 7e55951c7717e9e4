package model

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
)

// SameContent reports whether PostgreSQL would hold two Rows equal.
func (m *Model) SameContent(a, b []byte) bool {
	return bytes.Equal(a, b) || sameFields(a, b, func(i int) *sqlType { return m.fields[i].typ })
}

func sameFields(a, b []byte, typeAt func(int) *sqlType) bool {
	for i := 0; len(a) > 0 && len(b) > 0; i++ {
		var x, y []byte
		x, a = nextField(a)
		y, b = nextField(b)
		if (x == nil) != (y == nil) || !bytes.Equal(x, y) && !sameValue(typeAt(i), x, y) {
			return false
		}
	}
	return len(a) == len(b)
}

// sameValue compares values whose bytes differ.
func sameValue(t *sqlType, a, b []byte) bool {
	switch t.family {
	case numericFamily: // all but the display scale
		return bytes.Equal(a[:numericHeader-2], b[:numericHeader-2]) && bytes.Equal(a[numericHeader:], b[numericHeader:])
	case floatFamily:
		x, y := floatOf(a), floatOf(b)
		return x == y || math.IsNaN(x) && math.IsNaN(y)
	case textFamily:
		return t.oid == pgtype.BPCharOID && bytes.Equal(bytes.TrimRight(a, " "), bytes.TrimRight(b, " "))
	case jsonFamily:
		return sameJSON(jsonText(t, a), jsonText(t, b))
	case arrayFamily:
		return bytes.Equal(arrayBounds(a), arrayBounds(b)) &&
			sameFields(arrayElements(a), arrayElements(b), func(int) *sqlType { return t.element })
	default:
		return false
	}
}

func floatOf(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.BigEndian.Uint64(value))
}

// ChangeOfRow makes an Upsert of a Row that PostgreSQL produced in each
// column's BaseType, with Decode's checks. It appends to buf, as Decode does.
func (m *Model) ChangeOfRow(row, buf []byte) (Change, []byte, error) {
	w := writer{buf: buf}
	change, fault := m.assemble(&w, Upsert, func(f *field) error {
		if len(row) == 0 {
			return errors.New("is missing from the row")
		}
		var value []byte
		value, row = nextField(row)
		return w.stored(f.typ, value)
	})
	if fault != nil {
		return Change{}, w.buf, fault
	}
	return change, w.buf, nil
}

// stored writes a binary value of t's base type as a t.
func (w *writer) stored(t *sqlType, value []byte) error {
	switch {
	case value == nil:
		return errNull
	case t.size > 0 && len(value) != t.size:
		return invalid(t)
	}
	switch t.family {
	case textFamily:
		return w.text(t, string(value))
	case numericFamily:
		return w.parseNumeric(t, numericText(value))
	case jsonFamily:
		return w.json(t, jsonText(t, value))
	case timestampFamily:
		if v, finite := timeOf(value); finite {
			return w.time(t, v)
		}
	case arrayFamily:
		elements := arrayElements(value)
		w.buf = append(w.buf, value[:len(value)-len(elements)]...)
		for _, element := range fields(elements) {
			start := w.open()
			if err := w.stored(t.element, element); err == nil {
				w.close(start)
			} else if !errors.Is(err, errNull) {
				return err
			}
		}
		return nil
	default:
	}
	return w.raw(value)
}
