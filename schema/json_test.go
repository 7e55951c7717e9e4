package schema_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

func TestOrdinarySpellingsGiveTheSameRow(t *testing.T) {
	rig := modeltest.New(t, projections.ProductSearchView())
	want := rig.Want(model.Upsert, modeltest.Record(`{"productId":"1","version":7,"price":2.5,"available":true}`))
	for _, event := range []string{
		"\xef\xbb\xbf {\"productId\":\"1\",\n\t\"version\":7,\"price\":2.5,\"available\":true}\r\n",
		`{"PRODUCTID":"1","Version":7,"Price":2.5,"Available":true}`,
		`{"product_id":1,"version":"7","price":"2.5","available":"true"}`,
		`{"product\u0049d":"1","version":7.0,"price":25e-1,"available":true,"name":null,"colour":{"a":[1e999]}}`,
		`{"_version":1,"productId":"1","version":"7","price":2.5,"available":true}`,
		`"{\"productId\":\"1\",\"version\":7,\"price\":2.5,\"available\":true}"`,
	} {
		assert.Equal(t, want, rig.Want(model.Upsert, modeltest.Record(event)), event)
	}
}

func TestMalformedJSONIsParkedWithItsCause(t *testing.T) {
	rig := modeltest.New(t, projections.ProductSearchView())
	for event, cause := range map[string]string{
		`{"productId":`:                      "unexpected EOF",
		` `:                                  "invalid JSON",
		`null`:                               "null",
		`[]`:                                 "array",
		`"text"`:                             "string",
		`{"version":1}{"version":2}`:         "after top-level value",
		`{"version":1,"version":2}`:          `"version": duplicate`,
		`{"version":1,"Version":2}`:          "duplicate",
		"{\"colour\":\"\xf6\"}":              `"colour": invalid UTF-8`,
		`{"x":` + strings.Repeat("[", 1<<20): "max depth",
	} {
		rig.Parks(modeltest.Record(event), model.ReasonMalformed, cause)
	}
	rig.Parks(modeltest.Record(`{"tags":["a",{}]}`), model.ReasonBadValue, `field "tags.1"`)
}

type note struct {
	ID      string
	Version int64 `ratchet:"version"`
	Text    string
}

func notes(format schema.Format) schema.Projection[note] {
	return schema.Projection[note]{Format: format, Events: []schema.Handler[note]{
		schema.On("written", func(n note, _ schema.Record) (schema.Change[note], error) { return schema.Upsert(n), nil }),
		schema.On("erased", func(n note, _ schema.Record) (schema.Change[note], error) { return schema.Delete(n), nil }),
		schema.IgnoreType[note]("read"),
	}}
}

func TestTypeKeyAndVersionFromFields(t *testing.T) {
	rig := modeltest.New(t, notes(schema.JSON{
		Type: schema.FromField("type"), Key: schema.FromField("meta.id"), Version: schema.FromField("meta.seq"), Data: "payload",
	}))
	for _, event := range []string{
		`{"type":"written","meta":{"id":"1","seq":0},"payload":{"text":"a"}}`,
		`{"Payload":"{\"text\":\"a\",\"version\":9}", "Meta" : {"ID":1, "Seq":"0"}, "TYPE":"x", "type":"written"}`,
	} {
		assert.Equal(t, note{"1", 0, "a"}, rig.Want(model.Upsert, modeltest.Record(event)))
	}
	assert.Equal(t, note{"1", 2, ""}, rig.Want(model.Delete, modeltest.Record(`{"type":"erased","meta":{"id":"1","seq":2},"payload":{}}`)))
	rig.Want(model.Ignore, modeltest.Record(`{"type":"read"}`))
	rig.Parks(modeltest.Record(`{"type":"sung"}`), model.ReasonUnknownType, `"sung"`)
	rig.Parks(modeltest.Record(`{"payload":{}}`), model.ReasonMalformed, `field "type" is absent`)
	rig.Parks(modeltest.Record(`{"type":"written"}`), model.ReasonMalformed, `field "payload" is absent`)
	rig.Parks(modeltest.Record(`{"type":"written","payload":{},"meta":{"id":"1","seq":1},`), model.ReasonMalformed, "invalid JSON")
	rig.Parks(modeltest.Record(`{"type":"written","payload":{},"meta":{"seq":1}}`), model.ReasonNoKey, "meta.id")
	rig.Parks(modeltest.Record(`{"type":"written","payload":{},"meta":{"id":"1","seq":null}}`), model.ReasonNoVersion, "meta.seq")
	rig.Parks(modeltest.Record(`{"type":"written","payload":{},"meta":{"id":"1","seq":1.5}}`), model.ReasonBadValue, "column version")
}

func TestTypeKeyAndVersionFromTheRecord(t *testing.T) {
	rig := modeltest.New(t, notes(schema.JSON{Type: schema.FromHeader("eventType"), Key: schema.FromRecordKey(), Version: schema.FromHeader("seq")}))
	rec := modeltest.Record(`{"text":"a"}`, "eventtype", "written", "seq", "1", "seq", "2")
	rig.Parks(rec, model.ReasonNoKey, "the record key")
	rec.Key = []byte("N-1")
	assert.Equal(t, note{"N-1", 2, "a"}, rig.Want(model.Upsert, rec))
	rec.Headers = rec.Headers[:1]
	assert.Equal(t, []string{"N-1"}, rig.KeyText(rig.Parks(rec, model.ReasonNoVersion, `header "seq"`).Key))
}

// Which type the decoder guesses must never show in the result.
func TestCloudEventsInAnyOrder(t *testing.T) {
	projection := notes(schema.CloudEvents{})
	projection.Events = append(projection.Events,
		schema.On("touchy", func(touchy, schema.Record) (schema.Change[note], error) { return schema.Ignore[note](), nil }))
	const data = `{"id":"N-1","version":0,"text":"a"}`
	events := []schema.Record{
		modeltest.Record(`{"type":"written","data":` + data + `}`),
		modeltest.Record(`{"data":` + data + `,"type":"erased"}`),
		modeltest.Record(`{"type":"written","data":{"id":"N-1","version":"3"}}`),
		modeltest.Record(`{"type":"written","data":{"id":"N-1"}}`),
		modeltest.Record(`{"type":"written","data":null}`),
		modeltest.Record(`{"type":"written","data":{"id":"N-1","version":1},"data_base64":"e30="}`),
		modeltest.Record(`{"type":"written","data_base64":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"}`),
		modeltest.Record(`{"type":"read","data":[5]}`),
		modeltest.Record(`{"type":"sung","data":` + data + `}`),
		modeltest.Record(`{"type":"touchy","data":true}`),
		modeltest.Record(`{"type":"read","data":` + data),
		modeltest.Record(`{"type":"sung","data":` + data),
		modeltest.Record(data),
		modeltest.Record(data, "ce_type", "written"),
	}
	for _, event := range events {
		want, wantErr := modeltest.New(t, projection).Decode(event)
		for _, usual := range events {
			rig := modeltest.New(t, projection)
			_, _ = rig.Decode(usual)
			got, err := rig.Decode(event)
			assert.Equal(t, want, got, "%s after %s", event.Value, usual.Value)
			assert.Equal(t, wantErr, err, "%s after %s", event.Value, usual.Value)
		}
	}
}

type touchy struct{}

func (*touchy) UnmarshalJSON(data []byte) error {
	if string(data) != "true" {
		panic("not my data")
	}
	return nil
}
