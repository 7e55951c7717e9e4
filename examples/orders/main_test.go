package main

import (
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"

	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/projector/projectortest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestOrdersAreTotalled(t *testing.T) {
	price := decimal.RequireFromString
	projectortest.Given(t, orders, projectortest.ReadLines(t, "testdata/orders.jsonl")...).
		ExpectRows(
			Order{"O-1", 2, time.Date(2030, 3, 1, 9, 0, 0, 0, time.UTC), price("64.99"), []Line{{"kettle", 1, price("49.99")}, {"mug", 2, price("7.50")}}},
			Order{"O-2", 1, time.Date(2030, 3, 1, 23, 30, 0, 0, time.UTC), price("0.30"), []Line{{"spoon", 3, price("0.10")}}},
			Order{"O-4", 1, time.Date(2030, 3, 2, 12, 0, 0, 0, time.UTC), price("7.50"), []Line{{"mug", 1, price("7.50")}}},
		).
		ExpectDeadLetters().
		ExpectAnyOrder()
}

func TestRevenueSurvivesDuplicatesAndAReplay(t *testing.T) {
	s := exampletest.Start(t, "orders")
	const revenue = "SELECT day, orders, revenue FROM daily_revenue ORDER BY day"
	want := []string{"2030-03-01 2 65.29", "2030-03-02 1 7.50"}
	for range 2 {
		for _, event := range projectortest.ReadLines(t, "testdata/orders.jsonl") {
			s.Publish("orders", string(event.Value))
		}
		s.Run("run", "--until-caught-up", "--fail-on-parked")
		assert.Equal(t, want, s.Query(revenue))
	}
	assert.Equal(t, []string{"O-1", "O-4"}, s.Query(`SELECT id FROM orders WHERE lines @> '[{"sku": "mug"}]' ORDER BY id`))

	assert.Contains(t, s.Run("replay", "orders"), "generation 2")
	assert.Equal(t, want, s.Query(revenue))

	s.Publish("orders", `{"type": "order.cancelled", "orderId": "O-4", "version": 2}`)
	s.Run("run", "--until-caught-up")
	assert.Equal(t, want[:1], s.Query(revenue), "the view follows the new generation")
}
