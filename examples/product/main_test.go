package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestThePartsJoinInAnyOrderAndAcrossAReplay(t *testing.T) {
	s := exampletest.Start(t, "catalog", "prices", "stock")
	view, err := os.ReadFile("products.sql")
	require.NoError(t, err)
	const products = "SELECT sku, name, price, in_stock FROM products ORDER BY sku"

	s.Publish("prices", `{"sku": "K-1", "version": 9, "amount": 45}`, `{"sku": "K-1", "version": 8, "amount": 49.99}`)
	s.Publish("stock",
		`{"sku": "K-1", "warehouse": "York", "version": 40, "quantity": 3}`,
		`{"sku": "K-1", "warehouse": "Hull", "version": 2, "quantity": 4}`)
	s.Run("run", "--until-caught-up", "--fail-on-parked")
	s.Query(string(view))
	assert.Empty(t, s.Query(products), "nothing is listed yet")

	s.Publish("catalog", `{"sku": "K-1", "version": 1, "name": "Kettle"}`, `{"sku": "M-1", "version": 1, "name": "Mug"}`)
	s.Run("run", "--until-caught-up", "--fail-on-parked")
	assert.Equal(t, []string{"K-1 Kettle 45.00 7", "M-1 Mug NULL 0"}, s.Query(products))

	s.Publish("prices", `{"sku": "M-1", "version": 1, "amount": 7.5}`)
	s.Run("replay", "prices")
	assert.Equal(t, []string{"K-1 Kettle 45.00 7", "M-1 Mug 7.50 0"}, s.Query(products))
}
