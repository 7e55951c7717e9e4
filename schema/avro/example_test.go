package avro_test

import (
	"os"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/avro"
	"github.com/ratchet/ratchet/schema/registry"
)

func ExampleFormat() {
	server := srfake.New()
	defer server.Close()
	server.SeedSchema("customers-value", 1, 7, sr.Schema{Schema: `{"type": "record", "name": "Customer",
		"fields": [{"name": "id", "type": "string"}, {"name": "version", "type": "long"}]}`})
	registryURL := server.URL()

	type Customer struct {
		ID      string `gorm:"primaryKey"`
		Version int64  `ratchet:"version"`
	}
	schemas := registry.New(registry.Config{
		URL:      registryURL,
		Username: "ratchet",
		Password: os.Getenv("REGISTRY_PASSWORD"),
	})
	customers := schema.Projection[Customer]{Topic: "customers", Format: &avro.Format{Registry: schemas}}

	modeltest.Print(customers, schema.Record{Value: []byte("\x00\x00\x00\x00\x07" + "\x06C-1\x04")})
	// Output: upsert {ID:C-1 Version:2}
}
