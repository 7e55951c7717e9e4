// Command product keeps the three parts of a product that three services own.
//
// Each service counts its own versions, so each topic has a projection of its
// own. Once they exist, products.sql joins them.
package main

import (
	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/schema"
)

// Listing is what the catalog says of a product.
type Listing struct {
	SKU     string `json:"sku" gorm:"primaryKey"`
	Version int64  `json:"version" ratchet:"version"`
	Name    string `json:"name"`
}

// Price is what a product costs.
type Price struct {
	SKU     string          `json:"sku" gorm:"primaryKey"`
	Version int64           `json:"version" ratchet:"version"`
	Amount  decimal.Decimal `json:"amount" gorm:"type:numeric(10,2)"`
}

// Stock is how many of a product one warehouse holds.
type Stock struct {
	SKU       string `json:"sku" gorm:"primaryKey"`
	Warehouse string `json:"warehouse" gorm:"primaryKey"`
	Version   int64  `json:"version" ratchet:"version"`
	Quantity  int32  `json:"quantity"`
}

func main() {
	cmd.Main(
		schema.Projection[Listing]{Name: "catalog", Topic: "catalog"},
		schema.Projection[Price]{Name: "prices", Topic: "prices"},
		schema.Projection[Stock]{Name: "stock", Topic: "stock"},
	)
}
