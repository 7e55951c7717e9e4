package schema_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/schema"
)

type Customer struct {
	ID      string `json:"id" gorm:"primaryKey"`
	Email   string `json:"email" gorm:"index"`
	Version int64  `json:"version" ratchet:"version"`
}

func ExampleProjection() {
	customers := schema.Projection[Customer]{Topic: "customers"}

	modeltest.Print(customers,
		schema.Record{Value: []byte(`{"id": "C-1", "email": "ada@example.com", "version": 0}`)},
		schema.Record{Value: []byte(`{"ID": "C-1", "Version": "2", "colour": "red"}`)},
		schema.Record{Value: []byte(`{"id": "C-1", "email": "ada@example.com"}`)},
		schema.Record{Key: []byte("C-1")},
	)
	// Output:
	// upsert {ID:C-1 Email:ada@example.com Version:0}
	// upsert {ID:C-1 Email: Version:2}
	// no-version: field "version" is absent or null, and column version comes from it
	// tombstone C-1
}

type OpenOrder struct {
	ID      string          `gorm:"primaryKey"`
	Version int64           `ratchet:"version"`
	Total   decimal.Decimal `gorm:"precision:12;scale:2"`
}

type OrderChanged struct {
	OrderID string          `json:"orderId"`
	Seq     int64           `json:"seq"`
	Status  string          `json:"status"`
	Total   decimal.Decimal `json:"total"`
}

func keepIfOpen(e OrderChanged, _ schema.Record) (schema.Change[OpenOrder], error) {
	order := OpenOrder{ID: e.OrderID, Version: e.Seq, Total: e.Total}
	if e.Status != "open" {
		return schema.Delete(order), nil
	}
	return schema.Upsert(order), nil
}

func ExampleOn() {
	orders := schema.Projection[OpenOrder]{
		Topic:  "orders",
		Format: schema.CloudEvents{},
		Events: []schema.Handler[OpenOrder]{
			schema.On("order.changed", keepIfOpen),
			schema.IgnoreType[OpenOrder]("order.viewed"),
		},
	}

	modeltest.Print(orders,
		schema.Record{Value: []byte(`{"type": "order.changed", "data": {"orderId": "O-1", "seq": 1, "status": "open", "total": 9.99}}`)},
		schema.Record{Value: []byte(`{"type": "order.changed", "data": {"orderId": "O-1", "seq": 2, "status": "open", "total": 9.999}}`)},
		schema.Record{Value: []byte(`{"type": "order.changed", "data": {"orderId": "O-1", "seq": 3, "status": "paid"}}`)},
		schema.Record{Value: []byte(`{"type": "order.viewed"}`)},
		schema.Record{Value: []byte(`{"type": "order.split"}`)},
	)
	// Output:
	// upsert {ID:O-1 Version:1 Total:9.99}
	// bad-value: column total has too many decimals for numeric(12,2)
	// delete O-1 at version 3
	// ignore
	// unknown-type: no handler for event type "order.split"
}

func ExampleProjection_recordKey() {
	type Stock struct {
		Warehouse string    `gorm:"primaryKey"`
		SKU       int64     `gorm:"primaryKey"`
		CountedAt time.Time `ratchet:"version"`
		Sequence  int32     `ratchet:"version"`
		Quantity  int32
	}
	stock := schema.Projection[Stock]{
		Topic: "stock",
		RecordKey: func(rec schema.Record) (Stock, error) {
			warehouse, number, _ := strings.Cut(string(rec.Key), "/")
			sku, err := strconv.ParseInt(number, 10, 64)
			return Stock{Warehouse: warehouse, SKU: sku}, err
		},
	}

	modeltest.Print(stock, schema.Record{Key: []byte("York/12")})
	// Output: tombstone York 12
}

func ExampleJSON() {
	outbox := schema.JSON{
		Type:    schema.FromHeader("eventType"),
		Key:     schema.FromRecordKey(),
		Version: schema.FromField("meta.sequence"),
		Data:    "payload",
	}

	modeltest.Print(schema.Projection[Customer]{Topic: "outbox", Format: outbox}, schema.Record{
		Key:     []byte("C-1"),
		Headers: []schema.Header{{Key: "eventType", Value: []byte("CustomerChanged")}},
		Value:   []byte(`{"meta": {"sequence": 7}, "payload": {"email": "ada@example.com"}}`),
	})
	// Output: upsert {ID:C-1 Email:ada@example.com Version:7}
}

func ExampleCloudEvents() {
	format := schema.CloudEvents{Key: schema.FromField("subject"), Version: schema.FromField("sequence")}

	modeltest.Print(schema.Projection[Customer]{Topic: "customers", Format: format}, schema.Record{
		Value: []byte(`{"type": "changed", "subject": "C-1", "sequence": "7", "data": {"email": "ada@example.com"}}`),
	})
	// Output: upsert {ID:C-1 Email:ada@example.com Version:7}
}

type XML struct{}

func (XML) Decode(_ context.Context, rec *schema.Record, into schema.Target) (schema.Envelope, error) {
	event := into.For(string(rec.Header("type")))
	if event == nil { // the type is ignored or unknown
		return schema.Envelope{}, nil
	}
	return schema.Envelope{}, xml.Unmarshal(rec.Value, event)
}

func ExampleFormat() {
	modeltest.Print(schema.Projection[Customer]{Topic: "customers", Format: XML{}},
		schema.Record{Value: []byte(`<Customer><ID>C-1</ID><Version>0</Version></Customer>`)},
		schema.Record{Value: []byte(`<Customer><ID>C-1</ID></Customer>`)},
	)
	// Output:
	// upsert {ID:C-1 Email: Version:0}
	// no-version: field "version" is absent or null, and column version comes from it
}

func ExampleParseTime() {
	fmt.Println(schema.ParseTime("2026-01-02 03:04:05.5z"))
	_, err := schema.ParseTime("2026-01-02T03:04:05")
	fmt.Println(err)
	// Output:
	// 2026-01-02 03:04:05.5 +0000 UTC <nil>
	// the time has no zone: add Z or an offset
}
