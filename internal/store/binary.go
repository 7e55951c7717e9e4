package store

import "encoding/binary"

// PostgreSQL's binary forms for COPY, arrays and records all frame a value as
// a 32-bit length, or -1 for NULL, and its bytes. The model encodes rows that
// way once, and they are only framed here.

const null = 0xFFFFFFFF

var (
	be         = binary.BigEndian
	copyHeader = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
)

func appendField(dst, value []byte) []byte {
	if value == nil {
		return be.AppendUint32(dst, null)
	}
	return append(be.AppendUint32(dst, uint32(len(value))), value...)
}

// cutField splits off the first field, with its length.
func cutField(fields []byte) (field, rest []byte) {
	end := 4
	if length := be.Uint32(fields); length != null {
		end += int(length)
	}
	return fields[:end], fields[end:]
}

func appendBool(dst []byte, value bool) []byte {
	if value {
		return append(dst, 0, 0, 0, 1, 1)
	}
	return append(dst, 0, 0, 0, 1, 0)
}

func appendInt32(dst []byte, value int32) []byte {
	return be.AppendUint32(be.AppendUint32(dst, 4), uint32(value))
}

func appendInt64(dst []byte, value int64) []byte {
	return be.AppendUint64(be.AppendUint32(dst, 8), uint64(value))
}

// appendArrayHeader starts a one-dimensional array without NULLs.
func appendArrayHeader(dst []byte, elementType uint32, length int) []byte {
	for _, word := range [...]uint32{1, 0, elementType, uint32(length), 1} {
		dst = be.AppendUint32(dst, word)
	}
	return dst
}
