package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"gorm.io/gorm"

	"github.com/ratchet/ratchet/schema"
)

// A shape is a model, its events, and each contender's way from the one to the other.
type shape struct {
	name    string
	row     func(snapshot) any // a pointer to the GORM model
	encode  func(snapshot) *kgo.Record
	declare func(topic string) schema.Declaration
	upsert  func(*gorm.DB, []kafka.Message) error // nil where no peer runs
}

// jsonShape is a shape whose event is its row, as plain JSON.
func jsonShape[Row keyed](name string, newRow func(snapshot) Row) *shape {
	return &shape{
		name: name,
		row:  func(s snapshot) any { return new(newRow(s)) },
		encode: func(s snapshot) *kgo.Record {
			row := newRow(s)
			key, _ := row.identity()
			return kgo.KeySliceRecord([]byte(key), mustJSON(row))
		},
		declare: func(topic string) schema.Declaration { return schema.Projection[Row]{Name: view, Topic: topic} },
		upsert: upserter(func(value []byte) (row Row, err error) {
			err = json.Unmarshal(value, &row)
			return row, err
		}),
	}
}

// must is for calls that only a mistake in the benchmark can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func mustJSON(value any) []byte { return must(json.Marshal(value)) }

// Details are the columns that the shapes below have besides their keys.
type Details struct {
	Name     string    `json:"name"`
	Email    string    `json:"email"`
	Line1    string    `json:"line1"`
	Visits   int64     `json:"visits"`
	Rank     int32     `json:"rank"`
	Score    float64   `json:"score"`
	Active   bool      `json:"active"`
	LastSeen time.Time `json:"lastSeen"`
}

func newDetails(random *rand.Rand) Details {
	c := newCustomer(snapshot{key: random.Int(), version: 1})
	return Details{c.Name, c.Email, c.Line1, random.Int64N(1e6), random.Int32N(100), float64(random.IntN(1e4)) / 100, random.IntN(2) == 0, c.UpdatedAt}
}

type uuidRow struct {
	ID         uuid.UUID `json:"id" gorm:"primaryKey;type:uuid"`
	Version    int64     `json:"version" ratchet:"version"`
	PostalCode string    `json:"postalCode" gorm:"index"`
	Details
}

func (r uuidRow) identity() (string, int64) { return r.ID.String(), r.Version }

var uuidShape = jsonShape("uuid", func(s snapshot) uuidRow {
	return uuidRow{uuid.NewSHA1(uuid.Nil, []byte(s.id())), s.version, newCustomer(s).PostalCode, newDetails(s.random())}
})

type compositeRow struct {
	Tenant     int64  `json:"tenant" gorm:"primaryKey;autoIncrement:false"`
	Account    string `json:"account" gorm:"primaryKey"`
	Version    int64  `json:"version" ratchet:"version"`
	PostalCode string `json:"postalCode" gorm:"index"`
	Details
}

func (r compositeRow) identity() (string, int64) {
	return strconv.FormatInt(r.Tenant, 10) + "/" + r.Account, r.Version
}

var compositeShape = jsonShape("composite", func(s snapshot) compositeRow {
	const tenants = 100
	return compositeRow{int64(1 + s.key%tenants), snapshot{key: s.key / tenants}.id(), s.version, newCustomer(s).PostalCode, newDetails(s.random())}
})

// wideRow has 4 + 7 × 8 = 60 columns.
type wideRow struct {
	ID         string  `json:"id" gorm:"primaryKey"`
	Version    int64   `json:"version" ratchet:"version"`
	PostalCode string  `json:"postalCode" gorm:"index"`
	Country    string  `json:"country"`
	Owner      Details `json:"owner" gorm:"embedded;embeddedPrefix:owner_"`
	Billing    Details `json:"billing" gorm:"embedded;embeddedPrefix:billing_"`
	Shipping   Details `json:"shipping" gorm:"embedded;embeddedPrefix:shipping_"`
	Legal      Details `json:"legal" gorm:"embedded;embeddedPrefix:legal_"`
	Sales      Details `json:"sales" gorm:"embedded;embeddedPrefix:sales_"`
	Support    Details `json:"support" gorm:"embedded;embeddedPrefix:support_"`
	Security   Details `json:"security" gorm:"embedded;embeddedPrefix:security_"`
}

func (r wideRow) identity() (string, int64) { return r.ID, r.Version }

var wideShape = jsonShape("wide", func(s snapshot) wideRow {
	c, random := newCustomer(s), s.random()
	row := wideRow{ID: c.CustomerID, Version: c.Version, PostalCode: c.PostalCode, Country: c.Country}
	for _, details := range []*Details{&row.Owner, &row.Billing, &row.Shipping, &row.Legal, &row.Sales, &row.Support, &row.Security} {
		*details = newDetails(random)
	}
	return row
})

type documentRow struct {
	ID       string          `json:"id" gorm:"primaryKey"`
	Version  int64           `json:"version" ratchet:"version"`
	Document json.RawMessage `json:"document" gorm:"type:jsonb"`
}

func (r documentRow) identity() (string, int64) { return r.ID, r.Version }

var documentShape = jsonShape("document", func(s snapshot) documentRow {
	random := s.random()
	contacts := make([]Details, 120) // about 170 bytes each
	for i := range contacts {
		contacts[i] = newDetails(random)
	}
	return documentRow{s.id(), s.version, fmt.Appendf(nil, `{"contacts":%s}`, mustJSON(contacts))}
})
