// Package model compiles declarations, and turns records into rows in
// PostgreSQL's binary COPY format. Whatever PostgreSQL would round, trim or
// reject late is refused here, before events are folded.
package model

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/ratchet/ratchet/schema"
)

// Model is a checked declaration. It is safe for concurrent use.
type Model struct {
	Name            string
	Revision        int
	Topics          []string
	VersionsRestart bool // also true when the format implies it
	PartialHistory  bool
	Columns         []Column // key columns first, then the rest in declared order
	KeyColumns      int
	Indexes         []Index
	Checks          []Check
	SQL             []string

	spec     schema.Spec
	fields   []field // parallel to Columns
	versions []*field
	handlers []handler
	entries  []indexEntry
}

// Column is a column of the view.
type Column struct {
	Name      string
	Type      string // with modifiers
	BaseType  string // without, so that a cast to it never rounds or trims; "text" if Custom
	Declared  int    // position in the struct
	NotNull   bool
	IsVersion bool
	Custom    bool // a type unknown to pgx, sent as its text
}

// Index is a secondary index.
type Index struct {
	Name       string
	Definition string // what follows "CREATE INDEX ON table "
}

// Check is a CHECK constraint.
type Check struct{ Name, Expression string }

// Op is what a Change does.
type Op uint8

// The operations.
const (
	Ignore Op = iota
	Upsert
	Delete
	Tombstone
)

// Change is a decoded event.
type Change struct {
	Op Op

	// Row holds binary COPY fields in the order of Columns, with no field count.
	// A Delete has NULL outside the key and version; a Tombstone has only the key.
	Row []byte

	// Key is the prefix of Row that holds the key fields. Two keys are equal in
	// PostgreSQL exactly when these bytes are.
	Key []byte

	// Version orders under bytes.Compare, and is nil for a Tombstone. This is a
	// stored format: each component is a big-endian int64 with its sign bit
	// flipped. A time is PostgreSQL's microseconds so encoded, and then two
	// bytes of nanoseconds.
	Version []byte
}

// The reasons for a Fault.
const (
	ReasonMalformed   = "malformed"
	ReasonUnknownType = "unknown-type"
	ReasonNoKey       = "no-key"
	ReasonNoVersion   = "no-version"
	ReasonBadValue    = "bad-value"
	ReasonMapper      = "mapper"
	ReasonTooLarge    = "too-large"
)

// Fault says why an event must be parked.
type Fault struct {
	Reason string // a short, stable category
	Detail string // the field and the cause; errors from users' code may quote the event
	Key    []byte // the row's key, if it can be known
}

func (f *Fault) Error() string { return f.Reason + ": " + f.Detail }

func faultf(reason, format string, args ...any) *Fault {
	const maxDetail = 500
	detail := fmt.Sprintf(format, args...)
	if len(detail) > maxDetail {
		detail = detail[:maxDetail] + "..."
	}
	detail = strings.ReplaceAll(strings.ToValidUTF8(detail, "\uFFFD"), "\x00", "\uFFFD")
	return &Fault{Reason: reason, Detail: strings.Clone(detail)}
}

// HaltError says that the projection must stop.
type HaltError = schema.HaltError

// DeclarationError lists every fault in a set of declarations.
type DeclarationError struct{ Faults []string }

func (e *DeclarationError) Error() string {
	return "invalid declaration:\n  " + strings.Join(e.Faults, "\n  ")
}

// field ties a column to its place in the Go row.
type field struct {
	Column
	position  int // in Model.Columns
	isKey     bool
	component int // of the version, if IsVersion
	jsonName  string
	index     []int // for reflect
	typ       *sqlType
	asJSON    bool // the Go value is marshalled
	encode    encoder
	offset    uintptr
	pointers  []uintptr // offsets of the embedded pointers on the way
}

func (f *field) write(w *writer, row unsafe.Pointer) error {
	for _, offset := range f.pointers {
		if row = *(*unsafe.Pointer)(unsafe.Add(row, offset)); row == nil {
			return errNull
		}
	}
	return f.encode(w, unsafe.Add(row, f.offset))
}
