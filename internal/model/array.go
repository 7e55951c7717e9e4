package model

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

// A binary array is three 32-bit words (dimensions, whether it has a NULL, the
// element type), a length and a lower bound for each dimension, and then fields.
const (
	arrayHeader    = 12
	arrayDimension = 8
)

// array writes a one-dimensional array of n elements.
func (w *writer) array(t *sqlType, n int, element func(i int) error) error {
	header := len(w.buf)
	words := []uint32{1, 0, t.element.oid, uint32(n), 1}
	if n == 0 {
		words = []uint32{0, 0, t.element.oid}
	}
	for _, word := range words {
		w.buf = binary.BigEndian.AppendUint32(w.buf, word)
	}
	for i := range n {
		start := w.open()
		switch err := element(i); {
		case err == nil:
			w.close(start)
		case errors.Is(err, errNull):
			binary.BigEndian.PutUint32(w.buf[header+4:], 1)
		default:
			return fmt.Errorf("at index %d %w", i, err)
		}
	}
	return nil
}

// parseArray writes an array from a literal such as {a,b}.
func (w *writer) parseArray(t *sqlType, text string) error {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	var parsed pgtype.Array[*string]
	if err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(text), &parsed); err != nil || len(parsed.Dims) > 1 {
		return invalid(t)
	}
	return w.array(t, len(parsed.Elements), func(i int) error {
		if parsed.Elements[i] == nil {
			return errNull
		}
		return w.parse(t.element, *parsed.Elements[i])
	})
}

func arrayElements(value []byte) []byte {
	return value[arrayHeader+arrayDimension*int(binary.BigEndian.Uint32(value)):]
}

func arrayBounds(value []byte) []byte {
	return value[arrayHeader : len(value)-len(arrayElements(value))]
}
