package schema

import (
	"context"
	"errors"
)

// Format reads records. It must be safe for concurrent use.
type Format interface {
	// Decode unmarshals the record's event into into.For(eventType), and returns
	// whatever else it knows. It never sees a null or empty value.
	//
	// An error parks the event, unless it is a [RetryError] or a [HaltError].
	//
	// Decode should leave the fields that the event lacks untouched, as
	// encoding/json does. That is how an absent version is told from version 0,
	// by decoding the record a second time.
	Decode(ctx context.Context, rec *Record, into Target) (Envelope, error)
}

// Target gives a [Format] the Go values to fill.
type Target interface {
	// For returns a pointer to a fresh value for an event of the given type,
	// which is "" if events have no types. It returns nil if the projection
	// ignores the type or does not know it. The last call counts.
	For(eventType string) any

	// LikelyType is the type of most recent events. A format that learns the
	// type only by parsing can try it first, and save a pass.
	LikelyType() string
}

// Envelope is what a [Format] knows of an event besides its data. The zero
// Envelope leaves everything to the mapping.
type Envelope struct {
	// Op, if set, replaces a mapper's upsert. A format that deletes need not
	// call [Target.For]: the record key then names the row.
	Op Op

	// Key, if not empty, replaces the row's key. It is read as a record key is.
	Key []byte

	// Version, if not empty, replaces the row's version: an integer, an RFC 3339
	// time, or several of these with commas between them.
	Version string
}

// KeyDecoder is a [Format] whose record keys have an encoding of their own.
type KeyDecoder interface {
	// DecodeKey returns the record's key as plain text or as a JSON object.
	// That is the key that [Projection.RecordKey] sees.
	DecodeKey(ctx context.Context, rec *Record) ([]byte, error)
}

// Checker is a [Format] that has a say in the declaration.
type Checker interface {
	// Check runs once, before connecting. It returns the declaration's faults,
	// joined by [errors.Join], and may set spec.VersionsRestart.
	Check(spec *Spec) error
}

// A [Format] wraps these errors to file a parked event under the right reason.
var (
	ErrNoKey     = errors.New("no key")
	ErrNoVersion = errors.New("no version")
	ErrBadValue  = errors.New("bad value")
)

// RetryError from a [Format] blames the surroundings, such as a registry that
// is down. The event is not parked, and is decoded again after a pause.
type RetryError struct{ Cause error }

func (e *RetryError) Error() string { return e.Cause.Error() }
func (e *RetryError) Unwrap() error { return e.Cause }

// HaltError from a [Format] stops the projection at this event.
type HaltError struct{ Cause error }

func (e *HaltError) Error() string { return e.Cause.Error() }
func (e *HaltError) Unwrap() error { return e.Cause }
