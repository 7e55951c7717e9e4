package registry_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/internal/registrytest"
	"github.com/ratchet/ratchet/schema/registry"
)

func TestSchemasAreFetchedOnceWithTheirReferences(t *testing.T) {
	server := registrytest.Start(t)
	server.Add("a", sr.TypeProtobuf, "A")
	server.Add("b", sr.TypeProtobuf, "B", "a")
	server.Add("c", sr.TypeProtobuf, "C", "a")
	rec := modeltest.Record(server.Add("d", sr.TypeProtobuf, "D", "b", "c") + "payload")
	var requests atomic.Int32
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })

	first, payload, err := server.Client.Value(t.Context(), &rec)
	require.NoError(t, err)
	assert.Equal(t, "payload", string(payload))
	assert.Equal(t, &registry.Schema{Type: "PROTOBUF", Text: "D", References: []registry.Reference{
		{Name: "a", Text: "A"}, {Name: "b", Text: "B"}, {Name: "c", Text: "C"},
	}}, first)
	second, _, err := server.Client.Value(t.Context(), &rec)
	require.NoError(t, err)
	assert.Same(t, first, second)
	assert.EqualValues(t, 4, requests.Load())
}

func TestSchemaNamedInAHeader(t *testing.T) {
	server := registrytest.Start(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		assert.Equal(t, "/schemas/guids/30313233-3435-3637-3839-616263646566", r.URL.Path)
		_, _ = w.Write([]byte(`{"schema":"\"long\""}`))
		return true
	})
	rec := modeltest.Record("payload", "__value_schema_id", "\x010123456789abcdef")
	found, payload, err := server.Client.Value(t.Context(), &rec)
	require.NoError(t, err)
	assert.Equal(t, &registry.Schema{Type: "AVRO", Text: `"long"`}, found)
	assert.Equal(t, "payload", string(payload))
}

func TestAuthentication(t *testing.T) {
	const secret = "hunter2"
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("ada:"+secret))
	for _, c := range []struct {
		header, inURL string
		config        registry.Config
	}{
		{basic, "", registry.Config{Username: "ada", Password: secret}},
		{basic, "ada:" + secret + "@", registry.Config{}},
		{"Bearer " + secret, "", registry.Config{Token: secret}},
	} {
		server := registrytest.Start(t, srfake.WithAuth(c.header))
		rec := modeltest.Record(server.Add("a", sr.TypeAvro, `"long"`))
		c.config.URL = strings.Replace(server.URL(), "//", "//"+c.inURL, 1)
		_, _, err := registry.New(c.config).Value(t.Context(), &rec)
		assert.NoError(t, err)

		_, _, err = server.Client.Value(t.Context(), &rec)
		assert.ErrorAs(t, err, new(*schema.RetryError))
		assert.ErrorContains(t, err, "401 Unauthorized")

		server.Close()
		_, _, err = registry.New(c.config).Value(t.Context(), &rec)
		require.ErrorAs(t, err, new(*schema.RetryError))
		assert.NotContains(t, err.Error(), secret)
	}
	for _, url := range []string{"", "ada:" + secret + "@registry", "https://ada:" + secret + "%@registry"} {
		err := registry.New(registry.Config{URL: url}).Err()
		require.ErrorContains(t, err, "URL")
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestOnlyAnUnknownIDIsTheEventsFault(t *testing.T) {
	server := registrytest.Start(t)
	rec := modeltest.Record(server.Add("a", sr.TypeAvro, `"long"`))
	for status, body := range map[int]string{500: `{"error_code":50001}`, 429: "", 404: "no such page", 200: "{}", 203: "<html>"} {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
			return true
		})
		_, _, err := server.Client.Value(t.Context(), &rec)
		assert.ErrorAs(t, err, new(*schema.RetryError), status)
		server.ClearInterceptors()
	}
	_, _, err := server.Client.Value(t.Context(), &rec)
	assert.NoError(t, err, "failures are not cached")

	unknown := modeltest.Record("\x00\x00\x00\x00\x63")
	_, _, err = server.Client.Value(t.Context(), &unknown)
	assert.ErrorContains(t, err, "no schema 99")
	assert.NotErrorAs(t, err, new(*schema.RetryError))
}

func TestFramedJSON(t *testing.T) {
	const prefix = "\x00\x00\x00\x00\x07"
	projection := projections.ProductSearchView()
	projection.Format = registry.JSON{Key: schema.FromRecordKey()}
	rig := modeltest.New(t, projection)
	for _, key := range []string{"P-1", prefix + `"P-1"`, prefix + `{"productId":"P-1"}`} {
		product := rig.Want(model.Upsert, schema.Record{Key: []byte(key), Value: []byte(prefix + `{"version":"2"}`)})
		assert.Equal(t, "P-1", product.ProductID)
		assert.EqualValues(t, 2, product.Version)
		assert.Equal(t, "P-1", rig.Want(model.Tombstone, modeltest.Tombstone(key)).ProductID)
	}
	rig.Parks(modeltest.Record(`{"version":2}`), model.ReasonMalformed, "Confluent wire format")
	rig.Parks(modeltest.Tombstone(prefix+"\x06P-1"), model.ReasonNoKey, "not JSON")
}
