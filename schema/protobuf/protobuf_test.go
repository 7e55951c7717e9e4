package protobuf_test

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/internal/shoppb"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/internal/registrytest"
	"github.com/ratchet/ratchet/schema/protobuf"
)

type profile = projections.CustomerShippingProfile

func updated(e *shoppb.CustomerUpdated, _ schema.Record) (schema.Change[profile], error) {
	address := e.GetShippingAddress()
	row := profile{
		CustomerID: e.GetCustomerId(), Version: e.GetVersion(), Name: e.GetName(), Email: e.GetEmail(),
		Line1: address.GetLine1(), City: address.GetCity(), PostalCode: address.GetPostalCode(), Country: address.GetCountry(),
	}
	if e.GetUpdatedAt() != nil {
		row.UpdatedAt = new(e.GetUpdatedAt().AsTime())
	}
	return schema.Upsert(row), nil
}

func deleted(e *shoppb.CustomerDeleted, _ schema.Record) (schema.Change[profile], error) {
	return schema.Delete(profile{CustomerID: e.GetCustomerId(), Version: e.GetVersion()}), nil
}

func byType(format *protobuf.Format) schema.Projection[profile] {
	return schema.Projection[profile]{Format: format, Events: []schema.Handler[profile]{
		schema.On("shop.CustomerUpdated", updated), schema.On("shop.CustomerDeleted", deleted),
	}}
}

func onlyUpdates(format *protobuf.Format) schema.Projection[profile] {
	return schema.Projection[profile]{Format: format, Events: []schema.Handler[profile]{schema.OnAny(updated)}}
}

func marshal(t testing.TB, message proto.Message) string {
	payload, err := proto.Marshal(message)
	require.NoError(t, err)
	return string(payload)
}

const customerC1 = "\x0a\x03C-1"

func TestBareMessages(t *testing.T) {
	rig := modeltest.New(t, onlyUpdates(&protobuf.Format{}))
	event := &shoppb.CustomerUpdated{CustomerId: "C-1", Version: new(int64(0)), ShippingAddress: &shoppb.CustomerUpdated_Address{City: "York"}}
	assert.Equal(t, profile{CustomerID: "C-1", City: "York"}, rig.Want(model.Upsert, modeltest.Record(marshal(t, event))))
	assert.Equal(t, profile{CustomerID: "C-1", Version: 2}, rig.Want(model.Upsert, modeltest.Record(customerC1+"\x10\x02"+"\x78\x01")), "a newer writer's field 15")
	assert.Equal(t, profile{CustomerID: "C-1"}, rig.Want(model.Tombstone, modeltest.Tombstone("C-1")))
	rig.Parks(modeltest.Record(customerC1), model.ReasonNoVersion, `"version"`)
	rig.Parks(modeltest.Record("\x10\x02"), model.ReasonNoKey, "customer_id")
	rig.Parks(modeltest.Record(customerC1+"\x12\x012"), model.ReasonBadValue, `"version" was not written as`)
	rig.Parks(modeltest.Record(customerC1+"\x10\x02"+"\x32\x02\x10\x01"), model.ReasonBadValue, `"city" was not written as`)
	rig.Parks(modeltest.Record("\x0a\x01\xff"), model.ReasonMalformed, "UTF-8")
	rig.Parks(modeltest.Record("\x0a\x7f"), model.ReasonMalformed, "invalid Protobuf")

	typed := modeltest.New(t, byType(&protobuf.Format{TypeHeader: "type"}))
	assert.Equal(t, profile{CustomerID: "C-1"}, typed.Want(model.Delete, modeltest.Record(customerC1, "type", "shop.CustomerDeleted")),
		"without `optional`, version 0 is not written")
	typed.Parks(modeltest.Record(customerC1), model.ReasonMalformed, `header "type"`)
}

func TestAbsentTimestampVersion(t *testing.T) {
	type row struct {
		ID string
		At time.Time `ratchet:"version"`
	}
	rig := modeltest.New(t, schema.Projection[row]{Format: &protobuf.Format{}, Events: []schema.Handler[row]{
		schema.OnAny(func(e *shoppb.CustomerUpdated, _ schema.Record) (schema.Change[row], error) {
			return schema.Upsert(row{e.GetCustomerId(), e.GetUpdatedAt().AsTime()}), nil
		}),
	}})
	rig.Parks(modeltest.Record(customerC1), model.ReasonNoVersion, "updated_at")
	rig.Want(model.Upsert, modeltest.Record(customerC1+"\x2a\x00"))
}

func TestMessageIndexes(t *testing.T) {
	server := registrytest.Start(t)
	rig := modeltest.New(t, byType(&protobuf.Format{Registry: server.Client}))
	const payload = customerC1 + "\x10\x02"
	descriptor := base64.StdEncoding.EncodeToString([]byte(marshal(t, protodesc.ToFileDescriptorProto(shoppb.File_shop_proto))))
	for _, prefix := range []string{server.Add("text", sr.TypeProtobuf, shoppb.Source), server.Add("descriptor", sr.TypeProtobuf, descriptor)} {
		rig.Want(model.Upsert, modeltest.Record(prefix+"\x00"+payload))
		rig.Want(model.Upsert, modeltest.Record(prefix+"\x02\x00"+payload))
		rig.Want(model.Delete, modeltest.Record(prefix+"\x02\x02"+payload))
		rig.Parks(modeltest.Record(prefix+"\x04\x00\x00"), model.ReasonUnknownType, "shop.CustomerUpdated.Address")
		rig.Parks(modeltest.Record(prefix+"\x02\x04"), model.ReasonMalformed, "no message")
		rig.Parks(modeltest.Record(prefix+"\xfe\xff\xff\xff\x0f"), model.ReasonMalformed, "indexes")
	}

	reordered := server.Add("newer", sr.TypeProtobuf, `syntax = "proto3"; package shop; import "confluent/meta.proto";
		message CustomerDeleted { string customer_id = 1; int64 version = 2; map<string, string> tags = 3; message Why {} }`)
	rig.Want(model.Delete, modeltest.Record(reordered+"\x00"+payload))
	rig.Parks(modeltest.Record(reordered+"\x04\x00\x00"), model.ReasonUnknownType, "shop.CustomerDeleted.Why")
	modeltest.New(t, onlyUpdates(&protobuf.Format{Registry: server.Client})).
		Parks(modeltest.Record(reordered+"\x00"+payload), model.ReasonMalformed, "the mapper takes a shop.CustomerUpdated")
	rig.Parks(modeltest.Record(server.Add("broken", sr.TypeProtobuf, "message {")+"\x00"), model.ReasonMalformed, "unusable")

	unfetched := server.Add("late", sr.TypeProtobuf, shoppb.Source)
	server.Close()
	rig.Want(model.Delete, modeltest.Record(reordered+"\x00"+payload))
	_, err := rig.Decode(modeltest.Record(unfetched + "\x00" + payload))
	assert.ErrorAs(t, err, new(*schema.RetryError))
}

func TestKeyMessages(t *testing.T) {
	server := registrytest.Start(t)
	server.Add("region.proto", sr.TypeProtobuf, `syntax = "proto3"; enum Region { EU = 0; }`)
	prefix := server.Add("key", sr.TypeProtobuf, `syntax = "proto3"; import "region.proto"; import "google/protobuf/timestamp.proto";
		message Key { string customer_id = 1; Region region = 2; google.protobuf.Timestamp at = 3; }`, "region.proto")
	rig := modeltest.New(t, byType(&protobuf.Format{Registry: server.Client}))
	for _, key := range []string{prefix + "\x00" + customerC1, "C-1"} {
		assert.Equal(t, profile{CustomerID: "C-1"}, rig.Want(model.Tombstone, modeltest.Tombstone(key)))
	}
}

func TestDeclarationFaults(t *testing.T) {
	assert.Contains(t, modeltest.Faults(t, schema.Projection[profile]{Format: &protobuf.Format{}}), "cannot be the row")
	assert.Contains(t, modeltest.Faults(t, byType(&protobuf.Format{})), "set TypeHeader")
	faults := modeltest.Faults(t, schema.Projection[profile]{
		Format: &protobuf.Format{Registry: registrytest.Start(t).Client, TypeHeader: "type"},
		Events: []schema.Handler[profile]{
			schema.On("CustomerUpdated", updated),
			schema.OnAny(func(p profile, _ schema.Record) (schema.Change[profile], error) { return schema.Upsert(p), nil }),
		},
	})
	assert.Contains(t, faults, "TypeHeader is for bare")
	assert.Contains(t, faults, "takes message shop.CustomerUpdated")
	assert.Contains(t, faults, "not a generated")
}

func BenchmarkCustomer(b *testing.B) {
	server := registrytest.Start(b)
	event := marshal(b, &shoppb.CustomerUpdated{
		CustomerId: "C-123456", Version: new(int64(3)), Name: "Ada Lovelace", Email: "ada@example.com", UpdatedAt: timestamppb.Now(),
		ShippingAddress: &shoppb.CustomerUpdated_Address{Line1: "4 Mill Lane", City: "York", PostalCode: "YO1 7HH", Country: "GB"},
	})
	modeltest.Benchmark(b, byType(&protobuf.Format{Registry: server.Client}),
		modeltest.Record(server.Add("c", sr.TypeProtobuf, shoppb.Source)+"\x00"+event))
}
