package model

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

const signBit = 1 << 63

// Fields yields each column's index and its bytes, which are nil for NULL.
func (m *Model) Fields(row []byte) iter.Seq2[int, []byte] { return fields(row) }

func fields(row []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i, rest := 0, row; len(rest) > 0; i++ {
			var value []byte
			if value, rest = nextField(rest); !yield(i, value) {
				return
			}
		}
	}
}

func nextField(row []byte) (value, rest []byte) {
	length := binary.BigEndian.Uint32(row)
	if length == nullLength {
		return nil, row[4:]
	}
	end := 4 + int(length)
	return row[4:end:end], row[end:]
}

func fieldAt(row []byte, position int) []byte {
	for i, value := range fields(row) {
		if i == position {
			return value
		}
	}
	return nil
}

func intOf(value []byte) int64 {
	switch len(value) {
	case 2:
		return int64(int16(binary.BigEndian.Uint16(value)))
	case 4:
		return int64(int32(binary.BigEndian.Uint32(value)))
	default:
		return int64(binary.BigEndian.Uint64(value))
	}
}

// assemble appends a change to w.buf, calling write for each value it needs.
// On a fault it leaves w.buf as it was.
func (m *Model) assemble(w *writer, op Op, write func(*field) error) (Change, *Fault) {
	begin, keyEnd := len(w.buf), 0
	w.version = w.version[:0]
	columns := m.fields
	if op == Tombstone {
		columns = columns[:m.KeyColumns]
	}
	var fault *Fault
	for i := 0; i < len(columns) && fault == nil; i++ {
		f := &columns[i]
		start, identifies := w.open(), f.isKey || f.IsVersion
		if op == Delete && !identifies {
			continue
		}
		err := write(f)
		if err == nil && identifies {
			err = w.identify(f, w.buf[start:])
		}
		if err != nil {
			fault = f.fault(err)
			continue
		}
		w.close(start)
		if i == m.KeyColumns-1 {
			keyEnd = len(w.buf)
		}
	}
	end := len(w.buf)
	if fault == nil {
		fault = m.checkIndexEntries(w.buf[begin:])
	}
	if fault != nil {
		if keyEnd > 0 {
			fault.Key = bytes.Clone(w.buf[begin:keyEnd])
		}
		w.buf = w.buf[:begin]
		return Change{}, fault
	}
	w.buf = append(w.buf, w.version...)
	change := Change{Op: op, Row: w.buf[begin:end:end], Key: w.buf[begin:keyEnd:keyEnd]}
	if op != Tombstone {
		change.Version = slices.Clip(w.buf[end:])
	}
	return change, nil
}

// identify checks a key or version value, and adds the latter to w.version.
func (w *writer) identify(f *field, value []byte) error {
	switch f.typ.family {
	case timestampFamily, dateFamily:
		v, finite := timeOf(value)
		if !finite {
			return outOfRange(f.typ)
		}
		if v.Unix() == zeroTime {
			return errNull
		}
	case textFamily, bytesFamily:
		if len(value) == 0 || f.typ.oid == pgtype.BPCharOID && len(bytes.TrimRight(value, " ")) == 0 {
			return errNull
		}
	default:
	}
	if f.IsVersion {
		w.version = binary.BigEndian.AppendUint64(w.version, uint64(intOf(value))^signBit)
		if f.typ.family == timestampFamily {
			w.version = binary.BigEndian.AppendUint16(w.version, w.nanos)
		}
	}
	return nil
}

// fault is nil for a NULL that the column allows.
func (f *field) fault(err error) *Fault {
	switch isNull := errors.Is(err, errNull); {
	case (isNull || errors.Is(err, errEmpty)) && (f.isKey || f.IsVersion):
		return faultf(f.absentReason(), "column %s is absent, null or empty", f.Name)
	case isNull && !f.NotNull:
		return nil
	case isNull:
		return faultf(ReasonBadValue, "column %s is null, but is declared NOT NULL", f.Name)
	default:
		return faultf(ReasonBadValue, "column %s %v", f.Name, err)
	}
}

func (f *field) absentReason() string {
	if f.isKey {
		return ReasonNoKey
	}
	return ReasonNoVersion
}

// nextComponent splits the value of a version column off a stored version.
func (f *field) nextComponent(version []byte) (value int64, nanos uint16, rest []byte) {
	value = int64(binary.BigEndian.Uint64(version) ^ signBit)
	if f.typ.family == timestampFamily {
		return value, binary.BigEndian.Uint16(version[8:]), version[10:]
	}
	return value, 0, version[8:]
}

// DeletedRow appends a Row that has the key, the version if there is one, and NULLs.
func (m *Model) DeletedRow(dst, key, version []byte) []byte {
	w := writer{buf: append(dst, key...)}
	for i := m.KeyColumns; i < len(m.fields); i++ {
		start := w.open()
		if f := &m.fields[i]; f.IsVersion && len(version) > 0 {
			var value int64
			value, _, version = f.nextComponent(version)
			var wide [8]byte
			binary.BigEndian.PutUint64(wide[:], uint64(value))
			w.buf = append(w.buf, wide[8-f.typ.size:]...)
			w.close(start)
		}
	}
	return w.buf
}

// VersionText spells a version, with commas between the components of a tuple.
// The empty version, which is below all others, is "none".
func (m *Model) VersionText(version []byte) string {
	if len(version) == 0 {
		return "none"
	}
	size := 0
	for _, f := range m.versions {
		if size += 8; f.typ.family == timestampFamily {
			size += 2
		}
	}
	if len(version) != size { // of another revision
		return valueText(&sqlType{family: bytesFamily}, version)
	}
	parts := make([]string, len(m.versions))
	for i, f := range m.versions {
		value, nanos, rest := f.nextComponent(version)
		wide := binary.BigEndian.AppendUint64(nil, uint64(value))
		parts[i], version = valueText(f.typ, wide), rest
		if nanos > 0 {
			v, _ := timeOf(wide)
			parts[i] = v.Add(time.Duration(nanos)).Format(time.RFC3339Nano)
		}
	}
	return strings.Join(parts, ",")
}
