package schema

import (
	"errors"
	"strings"
	"time"
)

// DateOnly is the location of a time.Time that was read from a bare date, such
// as "2026-01-02". It has UTC's offset. Such a time fits a date column, but is
// parked for a timestamptz column, since it names no instant.
var DateOnly = time.FixedZone("date", 0)

// ParseTime reads a time as events may spell it: RFC 3339 in either letter
// case, with a space for the "T", or with an offset like +0100 or +01. A bare
// date is midnight in [DateOnly]. A time with no zone is an error.
func ParseTime(text string) (time.Time, error) {
	const (
		local   = "2006-01-02T15:04:05"
		longest = 128
	)
	if len(text) > longest {
		return time.Time{}, errNotTime
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range [...]string{time.RFC3339, local + "Z0700", local + "Z07"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if t, err := time.ParseInLocation(time.DateOnly, text, DateOnly); err == nil {
		return t, nil
	}
	if _, err := time.Parse(local, text); err == nil {
		return time.Time{}, errors.New("the time has no zone: add Z or an offset")
	}
	if len(text) >= len(local) && text[len(local)-3:len(local)] == ":60" {
		return time.Time{}, errors.New("a leap second has no place in a timestamp")
	}
	return time.Time{}, errNotTime
}

var errNotTime = errors.New("not an RFC 3339 time")
