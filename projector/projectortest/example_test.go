package projectortest_test

import (
	"fmt"
	"log"

	"github.com/ratchet/ratchet/projector/projectortest"
	"github.com/ratchet/ratchet/schema"
)

type Customer struct {
	ID      string `json:"id" gorm:"primaryKey"`
	Email   string `json:"email"`
	Version int64  `json:"version" ratchet:"version"`
}

var customers = schema.Projection[Customer]{Topic: "customers"}

// printer stands in for a test's *testing.T, and prints its failures.
type printer struct{}

func (printer) Helper()                           {}
func (printer) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (printer) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

var t printer

func ExampleGiven() {
	result := projectortest.Given(t, customers,
		projectortest.Event(Customer{ID: "C-1", Email: "new@example.com", Version: 2}),
		projectortest.Event(Customer{ID: "C-1", Email: "old@example.com", Version: 1}),
		projectortest.Event(`{"id": "C-2", "email": "ben@example.com"}`),
	)
	result.ExpectRows(Customer{ID: "C-1", Email: "new@example.com", Version: 2})
	result.ExpectDeadLetters(projectortest.DeadLetter{Event: 2, Reason: "no-version"})
	result.ExpectAnyOrder()

	fmt.Printf("%+v\n", result.Counts)
	// Output: {Applied:1 Deleted:0 Duplicate:0 Stale:1 Conflict:0 Parked:1 Ignored:0}
}

func ExampleReadLines() {
	events := projectortest.ReadLines(t, "testdata/customers.jsonl")
	result := projectortest.Given(t, customers, events...).ExpectDeadLetters().ExpectAnyOrder()

	fmt.Println(result.Rows)
	// Output: [{C-1 ada@example.org 2} {C-2 ben@example.com 1}]
}

func ExampleResult_ExpectRows() {
	projectortest.Given(t, customers, projectortest.Event(`{"id": "C-1", "mail": "ada@example.com", "version": 1}`)).
		ExpectRows(Customer{ID: "C-1", Email: "ada@example.com", Version: 1})
	// Output:
	// customers has other rows than expected:
	//   row "C-1": Email is "", want "ada@example.com"
}

// This producer changed an address without raising the version.
func ExampleResult_ExpectAnyOrder() {
	projectortest.Given(t, customers,
		projectortest.Event(Customer{ID: "C-1", Email: "a@example.com", Version: 1}),
		projectortest.Event(Customer{ID: "C-2", Email: "b@example.com", Version: 1}),
		projectortest.Event(Customer{ID: "C-1", Email: "c@example.com", Version: 1}),
	).ExpectAnyOrder()
	// Output:
	// row "C-1" of customers depends on the order of events (seed 1).
	// As given:
	//   event 0: {"id":"C-1","email":"a@example.com","version":1}
	//   event 2: {"id":"C-1","email":"c@example.com","version":1}
	// it is {"id":"C-1","email":"a@example.com","version":1}
	// Delivered as:
	//   event 2, at offset 1
	//   event 0, at offset 2
	// it is {"id":"C-1","email":"c@example.com","version":1}
	// Parked: event 0, conflict: version 1 is already stored with other content
}
