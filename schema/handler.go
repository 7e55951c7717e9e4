package schema

import "reflect"

// Op is what an event does to its row.
type Op uint8

// The operations. The zero Op is none of them.
const (
	OpUpsert    Op = iota + 1 // store the snapshot, if it is the newest
	OpDelete                  // delete the row at the event's version
	OpTombstone               // delete the row at whatever version it holds
	OpIgnore                  // do nothing
)

// Change is what a mapper makes of an event: an [Upsert], a [Delete] or an [Ignore].
type Change[Row any] struct {
	op  Op
	row Row
}

// Upsert stores row, unless its key already has a newer version.
func Upsert[Row any](row Row) Change[Row] { return Change[Row]{OpUpsert, row} }

// Delete deletes a row. Only the key and version fields of row are read.
func Delete[Row any](row Row) Change[Row] { return Change[Row]{OpDelete, row} }

// Ignore leaves the view as it is. To filter a row out, return [Delete]
// instead: an ignored event leaves the key's older snapshot showing.
func Ignore[Row any]() Change[Row] { return Change[Row]{op: OpIgnore} }

// Handler says what becomes of the events of one type.
type Handler[Row any] struct {
	mapping Mapping
}

// On decodes the events of one type into an Event and maps them.
//
// The mapper must be pure: it runs concurrently, again at every rebuild, and
// sometimes more than once for an event. It must neither keep nor modify its
// arguments. An error or a panic parks the event.
func On[Event, Row any](eventType string, mapper func(Event, Record) (Change[Row], error)) Handler[Row] {
	mapping := Mapping{Type: eventType, Event: reflect.TypeFor[Event]()}
	byPointer := mapping.Event.Kind() == reflect.Pointer
	if byPointer {
		mapping.Event = mapping.Event.Elem()
	}
	if mapper == nil {
		return Handler[Row]{mapping}
	}
	mapping.Map = func(event, row any, rec *Record) (Op, error) {
		var change Change[Row]
		var err error
		if byPointer {
			change, err = mapper(event.(Event), *rec)
		} else {
			change, err = mapper(*event.(*Event), *rec)
		}
		*row.(*Row) = change.row
		return change.op, err
	}
	return Handler[Row]{mapping}
}

// OnAny is [On] for every event that no other handler takes, with or without a type.
func OnAny[Event, Row any](mapper func(Event, Record) (Change[Row], error)) Handler[Row] {
	handler := On("", mapper)
	handler.mapping.AnyType = true
	return handler
}

// IgnoreType ignores the events of one type without decoding their data.
func IgnoreType[Row any](eventType string) Handler[Row] {
	return Handler[Row]{Mapping{Type: eventType}}
}

// Mapping is a [Handler] with its types erased: a part of a [Spec].
type Mapping struct {
	Type    string
	AnyType bool
	Event   reflect.Type // never a pointer; nil if the type is ignored

	// Map reads a pointer to an Event and overwrites a *Row.
	Map func(event, row any, rec *Record) (Op, error)
}
