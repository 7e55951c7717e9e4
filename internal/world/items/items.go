// Package items declares the projection that end-to-end tests run, in two revisions.
package items

import "github.com/ratchet/ratchet/schema"

// Event is a snapshot of an item, or its delete.
type Event struct {
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Name    string `json:"name"`
	Deleted bool   `json:"deleted,omitempty"`
}

// Item is a row of revision 1.
type Item struct {
	ID      string `gorm:"primaryKey"`
	Version int64  `ratchet:"version"`
	Name    string `gorm:"index"`
}

// Measured is a row of revision 2, which adds a column.
type Measured struct {
	Item
	Length int64
}

// Declare declares the view "items" with any row type.
func Declare[Row any](topic string, revision int, row func(Event) Row) schema.Projection[Row] {
	return schema.Projection[Row]{
		Name: "items", Topic: topic, Revision: revision,
		Events: []schema.Handler[Row]{schema.OnAny(func(e Event, _ schema.Record) (schema.Change[Row], error) {
			if e.Deleted {
				return schema.Delete(row(e)), nil
			}
			return schema.Upsert(row(e)), nil
		})},
	}
}

// Row is an event's row in revision 1.
func Row(e Event) Item { return Item{e.ID, e.Version, e.Name} }

// First is revision 1.
func First(topic string) schema.Projection[Item] { return Declare(topic, 1, Row) }

// Second is revision 2.
func Second(topic string) schema.Projection[Measured] {
	return Declare(topic, 2, func(e Event) Measured { return Measured{Row(e), int64(len(e.Name))} })
}
