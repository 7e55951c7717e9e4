package model

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
)

// errNull is how an encoder says that its value is NULL.
var errNull = errors.New("is null")

const nullLength = math.MaxUint32 // -1

// writer appends values in PostgreSQL's binary format, and refuses any that
// the column would not hold exactly.
type writer struct {
	buf     []byte
	version []byte // of the row being written
	nanos   uint16 // what the last timestamp had below a microsecond
}

// open starts a field, which is NULL until it is closed.
func (w *writer) open() (start int) {
	w.buf = binary.BigEndian.AppendUint32(w.buf, nullLength)
	return len(w.buf)
}

func (w *writer) close(start int) {
	binary.BigEndian.PutUint32(w.buf[start-4:], uint32(len(w.buf)-start))
}

func (w *writer) raw(value []byte) error {
	w.buf = append(w.buf, value...)
	return nil
}

func (w *writer) bool(v bool) error {
	if v {
		return w.raw([]byte{1})
	}
	return w.raw([]byte{0})
}

func (w *writer) int(t *sqlType, v int64) error {
	switch {
	case t.family != intFamily:
		return w.parse(t, strconv.FormatInt(v, 10))
	case t.size == 8:
		w.buf = binary.BigEndian.AppendUint64(w.buf, uint64(v))
	case t.size == 4 && v == int64(int32(v)):
		w.buf = binary.BigEndian.AppendUint32(w.buf, uint32(v))
	case t.size == 2 && v == int64(int16(v)):
		w.buf = binary.BigEndian.AppendUint16(w.buf, uint16(v))
	default:
		return outOfRange(t)
	}
	return nil
}

func (w *writer) uint(t *sqlType, v uint64) error {
	if v > math.MaxInt64 {
		return w.parse(t, strconv.FormatUint(v, 10))
	}
	return w.int(t, int64(v))
}

// float takes a Go float of the given size to mean its shortest decimal spelling.
func (w *writer) float(t *sqlType, v float64, bits int) error {
	switch {
	case t.family != floatFamily || t.size*8 != bits:
		return w.parse(t, strconv.FormatFloat(v, 'f', -1, bits))
	case bits == 64:
		w.buf = binary.BigEndian.AppendUint64(w.buf, math.Float64bits(v))
	default:
		w.buf = binary.BigEndian.AppendUint32(w.buf, math.Float32bits(float32(v)))
	}
	return nil
}

func (w *writer) text(t *sqlType, v string) error {
	if !isPlainASCII(v) {
		if !utf8.ValidString(v) {
			return errors.New("is not valid UTF-8")
		}
		if strings.IndexByte(v, 0) >= 0 {
			return errNUL
		}
	}
	w.buf = append(w.buf, v...)
	if t.limit == unlimited {
		return nil
	}
	room := t.limit - utf8.RuneCountInString(v)
	if room < 0 {
		return fmt.Errorf("has %d characters, too long for %s", t.limit-room, t.name)
	}
	if t.oid == pgtype.BPCharOID {
		w.buf = append(w.buf, strings.Repeat(" ", room)...)
	}
	return nil
}

var errNUL = errors.New("has a NUL character, which PostgreSQL cannot store")

// isPlainASCII settles short text, where one loop beats two library calls.
func isPlainASCII(s string) bool {
	const short = 32
	if len(s) > short {
		return false
	}
	for i := range len(s) {
		if s[i]-1 >= utf8.RuneSelf-1 {
			return false
		}
	}
	return true
}

// bytes writes a Go byte slice: binary for bytea, and otherwise text.
func (w *writer) bytes(t *sqlType, v []byte) error {
	switch {
	case v == nil:
		return errNull
	case t.family == bytesFamily || t.family == uuidFamily && len(v) == t.size:
		return w.raw(v)
	case t.family == jsonFamily:
		return w.json(t, v)
	default:
		return w.parse(t, string(v))
	}
}

// string writes a Go string: its bytes for bytea, and otherwise as text.
func (w *writer) string(t *sqlType, v string) error {
	if t.family == bytesFamily {
		return w.raw([]byte(v))
	}
	return w.parse(t, v)
}

var errEmpty = errors.New("is empty; a pointer field would make an absent value NULL")

// parse writes a value of any type from its text.
func (w *writer) parse(t *sqlType, text string) error {
	switch {
	case t.family == textFamily:
		return w.text(t, text)
	case t.family == jsonFamily:
		return w.json(t, []byte(text))
	case text == "":
		return errEmpty
	}
	switch t.family {
	case boolFamily:
		v, err := strconv.ParseBool(text)
		if err != nil {
			return invalid(t)
		}
		return w.bool(v)
	case intFamily:
		v, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return numberError(t, err)
		}
		return w.int(t, v)
	case floatFamily:
		return w.parseFloat(t, text)
	case numericFamily:
		return w.parseNumeric(t, text)
	case bytesFamily:
		return w.parseBytes(t, text)
	case uuidFamily:
		v, err := uuid.Parse(text)
		if err != nil || len(text) == 38 && (text[0] != '{' || text[37] != '}') { // it takes anything for braces
			return invalid(t)
		}
		return w.raw(v[:])
	case timestampFamily, dateFamily:
		return w.parseTime(t, text)
	case arrayFamily:
		return w.parseArray(t, text)
	default:
		return w.parseOther(t, text)
	}
}

func (w *writer) parseFloat(t *sqlType, text string) error {
	bits := t.size * 8
	v, err := strconv.ParseFloat(text, bits)
	if err != nil {
		return numberError(t, err)
	}
	if sent, ok := parseNumber(text, nil); ok {
		stored, _ := parseNumber(strconv.FormatFloat(v, 'e', -1, bits), nil)
		if !sent.equal(stored) {
			return fmt.Errorf("has more digits than %s holds", t.name)
		}
	}
	return w.float(t, v, bits)
}

// parseBytes reads PostgreSQL's hex spelling, and takes other text as it is.
func (w *writer) parseBytes(t *sqlType, text string) (err error) {
	digits, isHex := bytes.CutPrefix([]byte(text), []byte(`\x`))
	if !isHex {
		return w.raw(digits)
	}
	if w.buf, err = hex.AppendDecode(w.buf, digits); err != nil {
		return invalid(t)
	}
	return nil
}

func (w *writer) parseOther(t *sqlType, text string) error {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	known, _ := types.TypeForOID(t.oid)
	v, err := known.Codec.DecodeValue(types, t.oid, pgtype.TextFormatCode, []byte(text))
	if err != nil {
		return invalid(t)
	}
	return w.other(t, v)
}

// other has pgx write a value of a type that Ratchet has no checks for.
func (w *writer) other(t *sqlType, v any) error {
	if isFinerThanMicros(v) {
		return fmt.Errorf("has a fraction of a microsecond, which %s cannot hold", t.name)
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	buf, err := types.Encode(t.oid, pgtype.BinaryFormatCode, v, w.buf)
	switch {
	case err != nil:
		return invalid(t)
	case buf == nil:
		return errNull
	}
	w.buf = buf
	return nil
}

func isFinerThanMicros(v any) bool {
	d, isDuration := v.(time.Duration)
	return isDuration && d%time.Microsecond != 0
}

func invalid(t *sqlType) error    { return fmt.Errorf("is not a valid %s", t.name) }
func outOfRange(t *sqlType) error { return fmt.Errorf("is out of range for %s", t.name) }

func numberError(t *sqlType, err error) error {
	if errors.Is(err, strconv.ErrRange) {
		return outOfRange(t)
	}
	return invalid(t)
}
