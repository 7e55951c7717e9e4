package projections

import (
	"github.com/lib/pq"
	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/schema"
)

// Product is an event on the products topic, and a row of product_search_view.
type Product struct {
	ProductID string          `json:"productId" gorm:"primaryKey"`
	Version   int64           `json:"version" ratchet:"version"`
	Name      string          `json:"name"`
	Price     decimal.Decimal `json:"price" gorm:"type:numeric"`
	Available bool            `json:"available"`
	Tags      pq.StringArray  `json:"tags" gorm:"type:text[]"`
}

// TableName names the view, for the projection and for GORM's reads alike.
func (Product) TableName() string { return "product_search_view" }

// ProductSearchView keeps each product's newest snapshot, from plain JSON.
func ProductSearchView() schema.Projection[Product] {
	return schema.Projection[Product]{Topic: "products"}
}
