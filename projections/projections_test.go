package projections_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/projector/projectortest"
	"github.com/ratchet/ratchet/schema"
)

func TestCustomerShippingProfiles(t *testing.T) {
	profile := func(id, version, rest string) schema.Record {
		return projectortest.CloudEvent(projections.ShippingProfileUpdatedType, fmt.Sprintf(
			`{"customerId": %q, "version": %s, %s "shippingAddress": {"line1": "9 Bridge St", "city": "Ely", "postalCode": "CB7 4AA", "country": "GB"}}`,
			id, version, rest))
	}
	bare := projections.CustomerShippingProfile{CustomerID: "C-1", Line1: "9 Bridge St", City: "Ely", PostalCode: "CB7 4AA", Country: "GB"}
	whole := bare
	whole.CustomerID, whole.Version, whole.Name, whole.Email = "C-2", 10, "Ada", "ada@example.com"
	whole.UpdatedAt = new(time.Date(2026, 3, 1, 11, 0, 0, 0, time.UTC))

	projectortest.Given(t, projections.CustomerShippingProfiles(),
		profile("C-1", "0", ""),
		profile("C-2", `"10"`, `"name": "Ada", "email": "ada@example.com", "updatedAt": "2026-03-01T12:00:00+01:00",`),
		profile("C-2", "9", ""),
		profile("C-3", "1", ""),
		projectortest.CloudEvent(projections.CustomerDeletedType, `{"customerId": "C-3", "version": 1}`),
		profile("C-4", "null", ""),
		profile("C-4", "1.5", ""),
		profile("C-4", "1", `"name": "A\u0000",`),
		projectortest.CloudEvent("com.acme.customer.merged.v1", `{}`),
	).ExpectRows(bare, whole).ExpectDeadLetters(
		projectortest.DeadLetter{Event: 5, Reason: "no-version"},
		projectortest.DeadLetter{Event: 6, Reason: "bad-value", Detail: "version"},
		projectortest.DeadLetter{Event: 7, Reason: "bad-value", Detail: "NUL"},
		projectortest.DeadLetter{Event: 8, Reason: "unknown-type"},
	).ExpectAnyOrder()
}

func TestProductSearchViewTakesWholeSnapshotsAndExactNumbers(t *testing.T) {
	projectortest.Given(t, projections.ProductSearchView(),
		projectortest.Event(`{"productId": "P-1", "version": 9007199254740992, "name": "Lamp", "price": 20, "available": true, "tags": ["home"]}`),
		projectortest.Event(`{"productId": "P-1", "version": 9007199254740993, "name": "", "price": 0, "available": false, "tags": []}`),
		projectortest.Event(`{"ProductId": "P-2", "version": 1, "price": 98765432109876543.21, "tags": ["x,y", "NULL"], "colour": "red"}`),
	).ExpectRows(
		projections.Product{ProductID: "P-1", Version: 1<<53 + 1, Tags: pq.StringArray{}},
		projections.Product{ProductID: "P-2", Version: 1, Price: decimal.RequireFromString("98765432109876543.21"), Tags: pq.StringArray{"x,y", "NULL"}},
	).ExpectDeadLetters().ExpectAnyOrder()
}
