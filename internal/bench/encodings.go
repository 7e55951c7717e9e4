package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"time"

	twmb "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ratchet/ratchet/internal/shoppb"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/avro"
	"github.com/ratchet/ratchet/schema/debezium"
	"github.com/ratchet/ratchet/schema/protobuf"
	"github.com/ratchet/ratchet/schema/registry"
)

// checkedCustomer is a customer with a rule that only PostgreSQL enforces.
type checkedCustomer struct {
	CustomerID string    `json:"customerId" avro:"customerId" gorm:"primaryKey"`
	Version    int64     `json:"version" avro:"version" ratchet:"version"`
	Name       string    `json:"name" avro:"name"`
	Email      string    `json:"email" avro:"email"`
	UpdatedAt  time.Time `json:"updatedAt" avro:"updatedAt"`
	Line1      string    `json:"line1" avro:"line1"`
	City       string    `json:"city" avro:"city"`
	PostalCode string    `json:"postalCode" avro:"postalCode" gorm:"index"`
	Country    string    `json:"country" avro:"country" gorm:"check:country >= 'A'"`
}

type checkedProjection = schema.Projection[checkedCustomer]

// formatShapes carry the same rows into the same table. Clean JSON comes first.
var formatShapes = []*shape{
	formatShape("JSON", func(*checkedProjection) {},
		func(s snapshot, r *kgo.Record) { r.Value = mustJSON(newCustomer(s)) }),
	formatShape("CloudEvents, structured", func(p *checkedProjection) { p.Format = schema.CloudEvents{} },
		func(s snapshot, r *kgo.Record) { r.Value = mustJSON(newCloudEvent(s, newCustomer(s))) }),
	formatShape("CloudEvents, binary", func(p *checkedProjection) { p.Format = schema.CloudEvents{} }, encodeBinaryCloudEvent),
	formatShape("JSON, registry", func(p *checkedProjection) { p.Format = registry.JSON{} },
		func(s snapshot, r *kgo.Record) { r.Value = append(frame(jsonID), mustJSON(newCustomer(s))...) }),
	formatShape("Avro", func(p *checkedProjection) { p.Format = &avro.Format{Registry: registryClient()} },
		func(s snapshot, r *kgo.Record) {
			r.Value = must(avroSchema().AppendEncode(frame(avroID), new(checkedCustomer(newCustomer(s)))))
		}),
	formatShape("Protobuf", declareProtobuf, encodeProtobuf),
	formatShape("Debezium", func(p *checkedProjection) { p.Format = &debezium.Format{} }, encodeChange),
	formatShape("Debezium, with schemas", func(p *checkedProjection) { p.Format = &debezium.Format{} },
		func(s snapshot, r *kgo.Record) {
			encodeChange(s, r)
			r.Key = fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, changeKeySchema, r.Key)
			r.Value = fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, changeSchema(), r.Value)
		}),
}

func formatShape(name string, declare func(*checkedProjection), encode func(snapshot, *kgo.Record)) *shape {
	return &shape{
		name: name,
		row:  customerShape.row,
		encode: func(s snapshot) *kgo.Record {
			record := &kgo.Record{Key: []byte(s.id())}
			encode(s, record)
			return record
		},
		declare: func(topic string) schema.Declaration {
			projection := checkedProjection{Name: view, Topic: topic}
			declare(&projection)
			return projection
		},
	}
}

func encodeBinaryCloudEvent(s snapshot, r *kgo.Record) {
	event := newCloudEvent(s, newCustomer(s))
	r.Value = mustJSON(event.Data)
	r.Headers = []kgo.RecordHeader{
		{Key: "ce_specversion", Value: []byte(event.SpecVersion)},
		{Key: "ce_id", Value: []byte(event.ID)},
		{Key: "ce_source", Value: []byte(event.Source)},
		{Key: "ce_type", Value: []byte(event.Type)},
		{Key: "content-type", Value: []byte("application/json")},
	}
}

// The registry's schema ids.
const (
	avroID = iota + 1
	protobufID
	jsonID
)

const avroText = `{"type": "record", "name": "Customer", "fields": [
	{"name": "customerId", "type": "string"}, {"name": "version", "type": "long"},
	{"name": "name", "type": "string"}, {"name": "email", "type": "string"},
	{"name": "updatedAt", "type": {"type": "long", "logicalType": "timestamp-millis"}},
	{"name": "line1", "type": "string"}, {"name": "city", "type": "string"},
	{"name": "postalCode", "type": "string"}, {"name": "country", "type": "string"}]}`

var avroSchema = sync.OnceValue(func() *twmb.Schema { return must(twmb.Parse(avroText)) })

var registered = map[int]map[string]string{
	avroID:     {"schema": avroText},
	protobufID: {"schema": shoppb.Source, "schemaType": "PROTOBUF"},
	jsonID:     {"schema": `{"type": "object"}`, "schemaType": "JSON"},
}

func registryClient() *registry.Client {
	return registry.New(registry.Config{URL: os.Getenv(registryVariable)})
}

// frame starts a value in the Confluent wire format.
func frame(id uint32) []byte { return binary.BigEndian.AppendUint32([]byte{0}, id) }

func encodeProtobuf(s snapshot, r *kgo.Record) {
	const firstMessageOfTheFile = 0
	c := newCustomer(s)
	r.Value = must(proto.MarshalOptions{}.MarshalAppend(append(frame(protobufID), firstMessageOfTheFile), &shoppb.CustomerUpdated{
		CustomerId: c.CustomerID, Version: &c.Version, Name: c.Name, Email: c.Email, UpdatedAt: timestamppb.New(c.UpdatedAt),
		ShippingAddress: &shoppb.CustomerUpdated_Address{Line1: c.Line1, City: c.City, PostalCode: c.PostalCode, Country: c.Country},
	}))
}

func declareProtobuf(p *checkedProjection) {
	p.Format = &protobuf.Format{Registry: registryClient()}
	p.Events = append(p.Events, schema.OnAny(func(e *shoppb.CustomerUpdated, _ schema.Record) (schema.Change[checkedCustomer], error) {
		a := e.GetShippingAddress()
		return schema.Upsert(checkedCustomer{e.GetCustomerId(), e.GetVersion(), e.GetName(), e.GetEmail(), e.GetUpdatedAt().AsTime(),
			a.GetLine1(), a.GetCity(), a.GetPostalCode(), a.GetCountry()}), nil
	}))
}
