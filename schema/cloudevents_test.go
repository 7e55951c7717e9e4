package schema_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/binding/format"
	"github.com/cloudevents/sdk-go/v2/binding/spec"
	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

// recordWriter receives an event from the CloudEvents SDK, as the Kafka binding lays it out.
type recordWriter struct{ schema.Record }

func (w *recordWriter) header(name string, value any) error {
	text, err := types.Format(value)
	w.Headers = append(w.Headers, schema.Header{Key: name, Value: []byte(text)})
	return err
}

func (w *recordWriter) SetStructuredEvent(_ context.Context, f format.Format, event io.Reader) error {
	if err := w.header("content-type", f.MediaType()); err != nil {
		return err
	}
	return w.SetData(event)
}

func (w *recordWriter) SetAttribute(attribute spec.Attribute, value any) error {
	if attribute.Kind() == spec.DataContentType {
		return w.header("content-type", value)
	}
	return w.header("ce_"+attribute.Name(), value)
}

func (w *recordWriter) SetExtension(name string, value any) error { return w.header("ce_"+name, value) }
func (w *recordWriter) Start(context.Context) error               { return nil }
func (w *recordWriter) End(context.Context) error                 { return nil }

func (w *recordWriter) SetData(data io.Reader) (err error) {
	w.Value, err = io.ReadAll(data)
	return err
}

// fromSDK returns the event in structured and binary mode.
func fromSDK(t *testing.T, eventType string, data any) (records []schema.Record) {
	e := event.New()
	e.SetID("E-1")
	e.SetSource("urn:acme")
	e.SetType(eventType)
	e.SetSubject("S-1")
	e.SetTime(time.Now())
	e.SetExtension("sequence", 42)
	require.NoError(t, e.SetData(event.ApplicationJSON, data))
	for _, mode := range []func(context.Context) context.Context{binding.WithForceStructured, binding.WithForceBinary} {
		var w recordWriter
		_, err := binding.Write(mode(t.Context()), binding.ToMessage(&e), &w, &w)
		require.NoError(t, err)
		records = append(records, w.Record)
	}
	require.NotEqual(t, records[0].Value, records[1].Value)
	return records
}

func TestCloudEventsFromTheSDK(t *testing.T) {
	rig := modeltest.New(t, projections.CustomerShippingProfiles())
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	asValue := fromSDK(t, projections.ShippingProfileUpdatedType, map[string]any{
		"customerId": "C-1", "version": 0, "updatedAt": at.In(time.FixedZone("", 3600)), "shippingAddress": map[string]string{"city": "<Köln>"},
	})
	asBytes := fromSDK(t, projections.ShippingProfileUpdatedType,
		[]byte(`{"customerId":"C-1","version":0,"updatedAt":"2026-01-02T03:04:05Z","shippingAddress":{"city":"<Köln>"}}`))
	require.Contains(t, string(asBytes[0].Value), "data_base64")
	for _, rec := range append(asValue, asBytes...) {
		assert.Equal(t, projections.CustomerShippingProfile{CustomerID: "C-1", UpdatedAt: &at, City: "<Köln>"}, rig.Want(model.Upsert, rec))
	}
	for _, rec := range fromSDK(t, projections.CustomerDeletedType, map[string]any{"customerId": "C-1", "version": 4}) {
		assert.Equal(t, projections.CustomerShippingProfile{CustomerID: "C-1", Version: 4}, rig.Want(model.Delete, rec))
	}
	for _, rec := range fromSDK(t, projections.CustomerDeletedType, []byte(`{"customerId":"C-1"}`)) {
		rig.Parks(rec, model.ReasonNoVersion, `"version"`)
	}

	byAttributes := modeltest.New(t, notes(schema.CloudEvents{Key: schema.FromField("subject"), Version: schema.FromField("sequence")}))
	for _, rec := range fromSDK(t, "written", map[string]string{"text": "a"}) {
		assert.Equal(t, note{"S-1", 42, "a"}, byAttributes.Want(model.Upsert, rec))
	}
	assert.Equal(t, note{"S-1", 43, ""}, byAttributes.Want(model.Delete, modeltest.Record(`{"type":"erased","subject":"S-1","sequence":"43"}`)))
}

func TestCloudEventsEnvelopes(t *testing.T) {
	rig := modeltest.New(t, notes(schema.CloudEvents{}))
	const data = `{"id":"N-1","version":1}`
	structured := fmt.Sprintf(`{"type":"written","data":%s}`, data)
	rig.Want(model.Upsert, modeltest.Record("\xef\xbb\xbf"+structured))
	rig.Want(model.Upsert, modeltest.Record(fmt.Sprintf(`{"Type":"written","Data":%q}`, data)))
	rig.Want(model.Upsert, modeltest.Record(structured, "content-type", "application/json"))
	rig.Want(model.Upsert, modeltest.Record(structured, "Content-Type", "Application/CloudEvents+JSON; charset=UTF-8", "ce_type", "erased"))
	rig.Want(model.Ignore, modeltest.Record("<xml/>", "ce_type", "read"))
	rig.Parks(modeltest.Record(data), model.ReasonMalformed, `no "type"`)
	rig.Parks(modeltest.Record("["+structured+"]"), model.ReasonMalformed, "not a CloudEvent")
	rig.Parks(modeltest.Record(`{"type":"written","data":{},"data_base64":"e30="}`), model.ReasonMalformed, "both")
	rig.Parks(modeltest.Record(`{"type":"written","data_base64":"!"}`), model.ReasonMalformed, "data_base64")
	rig.Parks(modeltest.Record(`{"type":"written.v2","data":{}}`), model.ReasonUnknownType, "written.v2")
}
