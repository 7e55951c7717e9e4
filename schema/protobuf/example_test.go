package protobuf_test

import (
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/internal/shoppb"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/protobuf"
)

func ExampleFormat() {
	type Customer struct {
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
	}
	customers := schema.Projection[Customer]{
		Topic:  "customers",
		Format: &protobuf.Format{},
		Events: []schema.Handler[Customer]{
			schema.OnAny(func(e *shoppb.CustomerUpdated, _ schema.Record) (schema.Change[Customer], error) {
				return schema.Upsert(Customer{ID: e.GetCustomerId(), Version: e.GetVersion()}), nil
			}),
		},
	}

	modeltest.Print(customers, schema.Record{Value: []byte("\x0a\x03C-1\x10\x02")})
	// Output: upsert {ID:C-1 Version:2}
}
