package debezium_test

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/debezium"
)

func ExampleFormat() {
	type Item struct {
		ID    int32 `gorm:"primaryKey"`
		LSN   int64 `json:"-" ratchet:"version"`
		Price decimal.Decimal
		Seen  time.Time
	}
	items := schema.Projection[Item]{
		Topic: "shop.public.items",
		Format: &debezium.Format{
			VersionFromPosition: true,
			Columns: map[string]debezium.Encoding{ // only without the schema wrapper
				"price": debezium.Decimal(2),
				"seen":  debezium.Timestamp(time.Microsecond),
			},
		},
	}

	modeltest.Print(items,
		schema.Record{Value: []byte(`{"op": "c", "after": {"id": 1, "price": "/w==", "seen": 1709201472123456}, "source": {"lsn": 100}}`)},
		schema.Record{Key: []byte(`{"id": 1}`), Value: []byte(`{"op": "d", "source": {"lsn": 200}}`)},
	)
	// Output:
	// upsert {ID:1 LSN:100 Price:-0.01 Seen:2024-02-29 10:11:12.123456 +0000 UTC}
	// delete 1 at version 200
}
