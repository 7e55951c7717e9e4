package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratchet/ratchet/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestTheNewestSnapshotWins(t *testing.T) {
	s := exampletest.Start(t, "customers")
	s.Publish("customers",
		`{"id": "C-1", "email": "new@example.com", "version": 2}`,
		`{"id": "C-1", "email": "old@example.com", "version": 1}`)
	s.Run("run", "--until-caught-up")
	assert.Equal(t, []string{"C-1 new@example.com 2"}, s.Query("TABLE customers"))
}
