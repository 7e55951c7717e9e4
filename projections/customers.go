package projections

import (
	"time"

	"github.com/ratchet/ratchet/schema"
)

// The CloudEvent types on the customers topic.
const (
	ShippingProfileUpdatedType = "com.acme.customer.shipping-profile-updated.v1"
	CustomerDeletedType        = "com.acme.customer.deleted.v1"
)

// CustomerShippingProfile is a row of customer_shipping_profiles.
type CustomerShippingProfile struct {
	CustomerID string `gorm:"primaryKey"`
	Version    int64  `ratchet:"version"`
	Name       string
	Email      string
	UpdatedAt  *time.Time
	Line1      string
	City       string
	PostalCode string `gorm:"index"`
	Country    string
}

// CustomerShippingProfiles keeps each customer's newest shipping address, from CloudEvents.
func CustomerShippingProfiles() schema.Projection[CustomerShippingProfile] {
	return schema.Projection[CustomerShippingProfile]{
		Topic:  "customers",
		Format: schema.CloudEvents{},
		Events: []schema.Handler[CustomerShippingProfile]{
			schema.On(ShippingProfileUpdatedType, updateProfile),
			schema.On(CustomerDeletedType, deleteProfile),
		},
	}
}

type shippingProfileUpdated struct {
	CustomerID string     `json:"customerId"`
	Version    int64      `json:"version"`
	Name       string     `json:"name"`
	Email      string     `json:"email"`
	UpdatedAt  *time.Time `json:"updatedAt"`
	Address    struct {
		Line1      string `json:"line1"`
		City       string `json:"city"`
		PostalCode string `json:"postalCode"`
		Country    string `json:"country"`
	} `json:"shippingAddress"`
}

func updateProfile(e shippingProfileUpdated, _ schema.Record) (schema.Change[CustomerShippingProfile], error) {
	return schema.Upsert(CustomerShippingProfile{
		CustomerID: e.CustomerID,
		Version:    e.Version,
		Name:       e.Name,
		Email:      e.Email,
		UpdatedAt:  e.UpdatedAt,
		Line1:      e.Address.Line1,
		City:       e.Address.City,
		PostalCode: e.Address.PostalCode,
		Country:    e.Address.Country,
	}), nil
}

type customerDeleted struct {
	CustomerID string `json:"customerId"`
	Version    int64  `json:"version"`
}

func deleteProfile(e customerDeleted, _ schema.Record) (schema.Change[CustomerShippingProfile], error) {
	return schema.Delete(CustomerShippingProfile{CustomerID: e.CustomerID, Version: e.Version}), nil
}
