package main

import (
	"fmt"

	"github.com/ratchet/ratchet/projections"
)

const (
	customersTopic = "customers"
	productsTopic  = "products"
	profilesView   = "customer_shipping_profiles"
)

// event is one event of the demo. Its outcome is not here: the service reports that.
type event struct {
	customer, version string
	says, remark      string
	value             string
}

func story() []event {
	return []event{
		lives("C-1", "1", "Ada", "York", "YO1 7HH", "a new customer"),
		lives("C-1", "3", "Ada", "Bath", "BA1 1LT", "a newer snapshot"),
		lives("C-1", "2", "Ada", "Leeds", "LS1 4DY", "it arrives late"),
		lives("C-1", "3", "Ada", "Bath", "BA1 1LT", "it is sent again"),
		lives("C-2", "1", "Ben", "Hull", "HU1 2AA", "a new customer"),
		leaves("C-2", "2", "Ben", "a delete has a version too"),
		lives("C-2", "1", "Ben", "Hull", "HU1 2AA", "too old to bring Ben back"),
		lives("C-3", "null", "Cat", "Derby", "DE1 3AH", "the producer has a bug"),
		lives("C-3", "1", "Cat", "Ely", "CB7 4DL", "a bad event holds nothing up"),
	}
}

func lives(customer, version, name, city, postalCode, remark string) event {
	data := fmt.Sprintf(`{"customerId":%q,"version":%s,"name":%q,"shippingAddress":{"city":%q,"postalCode":%q,"country":"GB"}}`,
		customer, version, name, city, postalCode)
	return event{customer, version, name + " lives in " + city, remark, cloudEvent(projections.ShippingProfileUpdatedType, customer, version, data)}
}

func leaves(customer, version, name, remark string) event {
	data := fmt.Sprintf(`{"customerId":%q,"version":%s}`, customer, version)
	return event{customer, version, name + " is deleted", remark, cloudEvent(projections.CustomerDeletedType, customer, version, data)}
}

func cloudEvent(eventType, customer, version, data string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":"%s/%s","source":"urn:acme:customers","type":%q,"data":%s}`, customer, version, eventType, data)
}
