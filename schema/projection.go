// Package schema declares projections: which topic feeds which GORM model, and
// how an event becomes a row.
//
// The model's primary key is the business key, and the fields tagged
// `ratchet:"version"` order the snapshots of one key. Where the event is the
// row, a [Projection] needs only a topic. Otherwise [On] maps each event type
// to an [Upsert], a [Delete] or an [Ignore].
//
// A [Format] reads the bytes. [JSON] and [CloudEvents] are here; Avro, Protobuf
// and Debezium are subpackages, linked only when imported.
package schema

import (
	"cmp"
	"reflect"
)

// Projection declares a read model whose rows are the GORM model Row.
type Projection[Row any] struct {
	// Name is the view that readers query. Default: GORM's table name for Row.
	Name string

	// Topic holds the events. Required.
	Topic string

	// MoreTopics also feed the projection. Listing them states that all the
	// topics share one version sequence for each key.
	MoreTopics []string

	// Revision must be raised when the model or the mapping changes. Default: 1.
	Revision int

	// Format reads the records. Default: JSON{}.
	Format Format

	// Events maps events to changes, by type. An event of any other type is
	// parked. Default: every event is a Row.
	Events []Handler[Row]

	// RecordKey returns a Row with the key fields that a record's key names, as
	// a tombstone needs. Default: the record key is the text of a single key
	// column, or a JSON object with a member for each key column.
	RecordKey func(Record) (Row, error)

	// VersionsRestart states that a key may start its versions again after a
	// tombstone.
	VersionsRestart bool

	// PartialHistory states that the topic drops old events, so the table is
	// the only full copy.
	PartialHistory bool

	// SQL runs on each generation before anyone sees it. {{table}} stands for
	// the generation's table.
	SQL []string
}

// Declaration is a [Projection] of any row type.
type Declaration interface {
	Spec() Spec
}

// Spec is a [Projection] with its row type erased and its defaults filled in,
// except for Name. Only the engine and a [Checker] need it.
type Spec struct {
	Name            string
	Topics          []string
	Revision        int
	Format          Format
	VersionsRestart bool
	PartialHistory  bool
	SQL             []string

	Row       reflect.Type
	Mappings  []Mapping                        // empty if every event is a row
	RecordKey func(rec *Record, row any) error // fills a *Row; nil for the default
}

// Spec implements [Declaration].
func (p Projection[Row]) Spec() Spec {
	spec := Spec{
		Name:            p.Name,
		Topics:          append([]string{p.Topic}, p.MoreTopics...),
		Revision:        cmp.Or(p.Revision, 1),
		Format:          p.Format,
		VersionsRestart: p.VersionsRestart,
		PartialHistory:  p.PartialHistory,
		SQL:             p.SQL,
		Row:             reflect.TypeFor[Row](),
	}
	if spec.Format == nil {
		spec.Format = JSON{}
	}
	for _, handler := range p.Events {
		spec.Mappings = append(spec.Mappings, handler.mapping)
	}
	if p.RecordKey != nil {
		spec.RecordKey = func(rec *Record, row any) (err error) {
			*row.(*Row), err = p.RecordKey(*rec)
			return err
		}
	}
	return spec
}
