package main

import (
	"testing"

	"github.com/ratchet/ratchet/projector/projectortest"
)

func TestBooks(t *testing.T) {
	projectortest.Given(t, books,
		projectortest.Event(BookChanged{ISBN: "111", Version: 1, Title: "Emma", Copies: 3}),
		projectortest.Event(BookChanged{ISBN: "222", Version: 1, Title: "Dracula"}),
		projectortest.Event(BookChanged{ISBN: "222", Version: 2, Withdrawn: true}),
		projectortest.Event(`{"isbn": "333", "title": "Kim"}`),
	).
		ExpectRows(Book{ISBN: "111", Version: 1, Title: "Emma", InStock: true}).
		ExpectDeadLetters(projectortest.DeadLetter{Event: 3, Reason: "no-version"}).
		ExpectAnyOrder()
}
