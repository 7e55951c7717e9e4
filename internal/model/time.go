package model

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet/schema"
)

// In Unix seconds: PostgreSQL's epoch, the range of its timestamps, and Go's zero time.
const (
	epoch         = 946_684_800       // 2000-01-01
	earliest      = -210_866_803_200  // 4714-11-24 BC
	pastLatest    = 9_224_318_016_000 // 294277-01-01
	zeroTime      = -62_135_596_800
	secondsPerDay = 86_400
)

func (w *writer) time(t *sqlType, v time.Time) error {
	seconds := v.Unix()
	if t.family == dateFamily {
		_, offset := v.Zone()
		seconds += int64(offset)
	}
	switch {
	case t.family != dateFamily && t.family != timestampFamily:
		return w.parse(t, v.UTC().Format(time.RFC3339Nano))
	case seconds < earliest || seconds >= pastLatest:
		return outOfRange(t)
	case t.family == dateFamily && (seconds%secondsPerDay != 0 || v.Nanosecond() != 0):
		return errors.New("has a time of day, which a date cannot hold")
	case t.family == dateFamily:
		w.buf = binary.BigEndian.AppendUint32(w.buf, uint32((seconds-epoch)/secondsPerDay))
		return nil
	case v.Location() == schema.DateOnly && t.oid == pgtype.TimestamptzOID:
		return errors.New("is a date with no time or zone")
	case t.limit != unlimited && t.limit < 6 && v.Nanosecond()%int(math.Pow10(9-t.limit)) != 0:
		return fmt.Errorf("has too many decimals for %s", t.name)
	}
	w.nanos = uint16(v.Nanosecond() % 1000)
	w.buf = binary.BigEndian.AppendUint64(w.buf, uint64((seconds-epoch)*1e6+int64(v.Nanosecond()/1000)))
	return nil
}

func (w *writer) parseTime(t *sqlType, text string) error {
	v, err := schema.ParseTime(text)
	if err != nil && t.oid == pgtype.TimestampOID { // the column has no zone either
		v, err = schema.ParseTime(text + "Z")
	}
	if err == nil {
		return w.time(t, v)
	}
	// PostgreSQL's own spelling of years before 1 and after 9999.
	if year, _, _ := strings.Cut(text, "-"); len(year) > 4 || strings.HasSuffix(text, " BC") {
		start := len(w.buf)
		if w.parseOther(t, text) == nil && timeText(t, w.buf[start:]) == text {
			w.nanos = 0
			return nil
		}
	}
	return fmt.Errorf("is not a valid %s: %w", t.name, err)
}

// timeOf reads a binary timestamp or date. It reports false for an infinite one.
func timeOf(value []byte) (time.Time, bool) {
	n := intOf(value)
	if len(value) == 4 {
		return time.Unix(epoch+n*secondsPerDay, 0).UTC(), n != math.MaxInt32 && n != math.MinInt32
	}
	return time.Unix(epoch+n/1e6, n%1e6*1000).UTC(), n != math.MaxInt64 && n != math.MinInt64
}

func timeText(t *sqlType, value []byte) string {
	v, _ := timeOf(value)
	switch {
	case v.Year() < 1 || v.Year() > 9999:
		return otherText(t, value)
	case t.family == dateFamily:
		return v.Format(time.DateOnly)
	default:
		return v.Format(time.RFC3339Nano)
	}
}
