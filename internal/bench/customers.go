package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

// customer is the peers' and the oracle's copy of the stock customer_shipping_profiles row.
type customer struct {
	CustomerID string    `json:"customerId" gorm:"primaryKey"`
	Version    int64     `json:"version" ratchet:"version"`
	Name       string    `json:"name"`
	Email      string    `json:"email"`
	UpdatedAt  time.Time `json:"updatedAt" gorm:"autoUpdateTime:false"`
	Line1      string    `json:"line1"`
	City       string    `json:"city"`
	PostalCode string    `json:"postalCode" gorm:"index"`
	Country    string    `json:"country"`
}

func (c customer) identity() (string, int64) { return c.CustomerID, c.Version }

var (
	firstNames = strings.Fields("Ada Bilal Chloé Dmitri Emma Farah Giulia Hiro Ines Jonas Kwame Lucía Mei Noah Olga Priya")
	lastNames  = strings.Fields("Adams Brown Costa Dubois Evans Fischer Garcia Haddad Ito Jensen Khan Larsen Moreau Novak")
	streets    = strings.Fields("Mill Church Station Park Victoria Green Manor Kings Orchard Bridge Meadow Castle")
	cities     = strings.Fields("York Leeds Bristol Lyon Hamburg Zürich Porto Gdańsk Utrecht Aarhus Bologna Cork")
	countries  = strings.Fields("GB FR DE CH PT PL NL DK IT IE")
)

// rejectedCountry fails the CHECK constraint of the formats section.
const rejectedCountry = "??"

func pick(random *rand.Rand, words []string) string { return words[random.IntN(len(words))] }

// id scrambles the key, one to one, so that new keys do not arrive in index order.
func (s snapshot) id() string { return fmt.Sprintf("C-%010d", uint32(s.key)*2654435761) }

func newCustomer(s snapshot) customer {
	random := s.random()
	first, last := pick(random, firstNames), pick(random, lastNames)
	c := customer{
		CustomerID: s.id(),
		Version:    s.version,
		Name:       first + " " + last,
		Email:      fmt.Sprintf("%s%d@example.com", strings.ToLower(last), random.IntN(1e5)),
		UpdatedAt:  time.UnixMilli(1_750_000_000_000 + s.version*1e6 + random.Int64N(1e6)).UTC(),
		Line1:      fmt.Sprintf("%d %s Lane", 1+random.IntN(300), pick(random, streets)),
		City:       pick(random, cities),
		PostalCode: fmt.Sprintf("%c%c%d %d%c", 'A'+random.IntN(26), 'A'+random.IntN(26), random.IntN(20), random.IntN(10), 'A'+random.IntN(26)),
		Country:    pick(random, countries),
	}
	if s.flaw == rejected {
		c.Country = rejectedCountry
	}
	return c
}

type cloudEvent[Data any] struct {
	SpecVersion string `json:"specversion"`
	ID          string `json:"id"`
	Source      string `json:"source"`
	Type        string `json:"type"`
	Data        Data   `json:"data"`
}

func newCloudEvent[Data any](s snapshot, data Data) cloudEvent[Data] {
	event := cloudEvent[Data]{"1.0", fmt.Sprintf("E-%016x", s.random().Uint64()), "urn:acme:customers", projections.ShippingProfileUpdatedType, data}
	if s.deleted {
		event.Type = projections.CustomerDeletedType
	}
	return event
}

// profile is the data of the stock projection's events.
type profile struct {
	CustomerID string    `json:"customerId"`
	Version    int64     `json:"version"`
	Name       string    `json:"name,omitzero"`
	Email      string    `json:"email,omitzero"`
	UpdatedAt  time.Time `json:"updatedAt,omitzero"`
	Address    address   `json:"shippingAddress,omitzero"`
}

type address struct {
	Line1      string `json:"line1"`
	City       string `json:"city"`
	PostalCode string `json:"postalCode"`
	Country    string `json:"country"`
}

func encodeProfile(s snapshot) *kgo.Record {
	data := profile{CustomerID: s.id(), Version: s.version}
	if !s.deleted {
		c := newCustomer(s)
		data = profile{c.CustomerID, c.Version, c.Name, c.Email, c.UpdatedAt, address{c.Line1, c.City, c.PostalCode, c.Country}}
	}
	return kgo.KeySliceRecord([]byte(data.CustomerID), mustJSON(newCloudEvent(s, data)))
}

// deletableCustomer is how a hand-written consumer keeps a late event from undoing a delete.
type deletableCustomer struct {
	Customer customer `gorm:"embedded"`
	Deleted  bool
}

func (c deletableCustomer) identity() (string, int64) { return c.Customer.identity() }

func decodeProfile(value []byte) (deletableCustomer, error) {
	var event struct {
		Type string  `json:"type"`
		Data profile `json:"data"`
	}
	err := json.Unmarshal(value, &event)
	p, a := &event.Data, &event.Data.Address
	c := customer{p.CustomerID, p.Version, p.Name, p.Email, p.UpdatedAt, a.Line1, a.City, a.PostalCode, a.Country}
	return deletableCustomer{c, event.Type == projections.CustomerDeletedType}, err
}

func declareStock(topic string) schema.Declaration {
	stock := projections.CustomerShippingProfiles()
	stock.Name, stock.Topic = view, topic
	return stock
}

var customerShape = &shape{
	name:    "customer",
	row:     func(s snapshot) any { return new(newCustomer(s)) },
	encode:  encodeProfile,
	declare: declareStock,
	upsert: upserter(func(value []byte) (customer, error) {
		c, err := decodeProfile(value)
		return c.Customer, err
	}),
}

var deletableShape = &shape{
	name:    "deletable",
	row:     func(s snapshot) any { return &deletableCustomer{Customer: newCustomer(s)} },
	encode:  encodeProfile,
	declare: declareStock,
	upsert:  upserter(decodeProfile),
}
