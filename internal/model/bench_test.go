package model_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

const customerEvent = `{"id":"E-1234567","source":"urn:acme:customers","type":"com.acme.customer.shipping-profile-updated.v1",` +
	`"specversion":"1.0","time":"2026-01-02T03:04:05Z","data":{"customerId":"C-123456","version":3,"name":"Ada Lovelace",` +
	`"email":"ada@example.com","updatedAt":"2026-01-02T03:04:05Z",` +
	`"shippingAddress":{"line1":"4 Mill Lane","city":"York","postalCode":"YO1 7HH","country":"GB"}}}`

const customerDeleted = `{"id":"E-1234568","source":"urn:acme:customers","type":"com.acme.customer.deleted.v1",` +
	`"specversion":"1.0","time":"2026-01-02T03:04:05Z","data":{"customerId":"C-123456","version":4}}`

func benchmarkDecode[Row any](b *testing.B, projection schema.Projection[Row], events ...string) {
	var records []schema.Record
	for _, event := range events {
		records = append(records, modeltest.Record(event))
	}
	modeltest.Benchmark(b, projection, records...)
}

func BenchmarkCustomer(b *testing.B) {
	for name, events := range map[string][]string{
		"clean":          {customerEvent},
		"a third delete": {customerEvent, customerEvent, customerDeleted},
		"version 0":      {strings.Replace(customerEvent, `"version":3`, `"version":0`, 1)},
		"quoted version": {strings.Replace(customerEvent, `"version":3`, `"version":"3"`, 1)},
	} {
		b.Run(name, func(b *testing.B) { benchmarkDecode(b, projections.CustomerShippingProfiles(), events...) })
	}
}

func BenchmarkProduct(b *testing.B) {
	benchmarkDecode(b, projections.ProductSearchView(),
		`{"productId":"P-1","version":7,"name":"Kettle","price":49.99,"available":true,"tags":["kitchen","steel"]}`)
}

func BenchmarkSixtyColumns(b *testing.B) {
	type Ten struct {
		A, B, C, D, E string
		F, G, H, I    int64
		J             bool
	}
	type wide struct {
		ID      string
		Version int64 `ratchet:"version"`
		P       Ten   `gorm:"embedded;embeddedPrefix:p_"`
		Q       Ten   `gorm:"embedded;embeddedPrefix:q_"`
		R       Ten   `gorm:"embedded;embeddedPrefix:r_"`
		S       Ten   `gorm:"embedded;embeddedPrefix:s_"`
		T       Ten   `gorm:"embedded;embeddedPrefix:t_"`
		U       Ten   `gorm:"embedded;embeddedPrefix:u_"`
	}
	const ten = `{"A":"first value","B":"second value","C":"third","D":"fourth","E":"fifth","F":1,"G":22,"H":333,"I":4444,"J":true}`
	benchmarkDecode(b, schema.Projection[wide]{Topic: "t"},
		fmt.Sprintf(`{"ID":"k","Version":1,"P":%[1]s,"Q":%[1]s,"R":%[1]s,"S":%[1]s,"T":%[1]s,"U":%[1]s}`, ten))
}

func BenchmarkLargeDocument(b *testing.B) {
	lines := strings.Repeat(`{"sku":"SKU-123456","description":"A stainless steel kettle, 1.7 litres","quantity":2,"price":49.99},`, 200)
	event := `{"ID":"k","Version":1,"V":{"lines":[` + lines + `{}]}}`
	b.Run("raw", func(b *testing.B) {
		type row struct {
			ID      string
			Version int64 `ratchet:"version"`
			V       json.RawMessage
		}
		benchmarkDecode(b, schema.Projection[row]{Topic: "t"}, event)
	})
	b.Run("map", func(b *testing.B) {
		type row struct {
			ID      string
			Version int64          `ratchet:"version"`
			V       map[string]any `gorm:"serializer:json"`
		}
		benchmarkDecode(b, schema.Projection[row]{Topic: "t"}, event)
	})
}
