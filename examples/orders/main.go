// Command orders keeps orders with their lines, and a view of daily revenue.
//
// Revenue is a query over the newest snapshots and not a counter, so no
// duplicate, late event or replay can add an order twice.
package main

import (
	"time"

	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/schema"
)

// Order is a row of the view "orders". Its lines change with it, under one version.
type Order struct {
	ID       string          `gorm:"primaryKey"`
	Version  int64           `ratchet:"version"`
	PlacedAt time.Time       `gorm:"index"`
	Total    decimal.Decimal `gorm:"type:numeric(12,2)"`
	Lines    []Line          `gorm:"type:jsonb;serializer:json"`
}

// Line is one line of an order.
type Line struct {
	SKU      string          `json:"sku"`
	Quantity int64           `json:"quantity"`
	Price    decimal.Decimal `json:"price"`
}

type orderEvent struct {
	ID       string    `json:"orderId"`
	Version  int64     `json:"version"`
	PlacedAt time.Time `json:"placedAt"`
	Lines    []Line    `json:"lines"`
}

func saved(e orderEvent, _ schema.Record) (schema.Change[Order], error) {
	order := Order{ID: e.ID, Version: e.Version, PlacedAt: e.PlacedAt, Lines: e.Lines}
	for _, line := range e.Lines {
		order.Total = order.Total.Add(line.Price.Mul(decimal.NewFromInt(line.Quantity)))
	}
	return schema.Upsert(order), nil
}

func cancelled(e orderEvent, _ schema.Record) (schema.Change[Order], error) {
	return schema.Delete(Order{ID: e.ID, Version: e.Version}), nil
}

var orders = schema.Projection[Order]{
	Topic:  "orders",
	Format: schema.JSON{Type: schema.FromField("type")},
	Events: []schema.Handler[Order]{
		schema.On("order.saved", saved),
		schema.On("order.cancelled", cancelled),
	},
	SQL: []string{`
		CREATE OR REPLACE VIEW daily_revenue AS
		SELECT (placed_at AT TIME ZONE 'UTC')::date AS day, count(*) AS orders, sum(total) AS revenue
		FROM {{view}} GROUP BY day`,
	},
}

func main() { cmd.Main(orders) }
