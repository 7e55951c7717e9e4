package projectortest_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	. "github.com/ratchet/ratchet/projector/projectortest"
	"github.com/ratchet/ratchet/schema"
)

func anyOrder(projection schema.Projection[Customer], events ...schema.Record) string {
	return failureOf(func(t T) { Given(t, projection, events...).ExpectAnyOrder() })
}

func noise(count int) (events []schema.Record) {
	for i := range count {
		events = append(events, snapshot(fmt.Sprint("n", i%50), int64(i), "noise"))
	}
	return events
}

func TestSoundLogsPassInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		projection := mapped(func(c Customer, _ schema.Record) (schema.Change[Customer], error) {
			if c.Email == "delete" {
				return schema.Delete(c), nil
			}
			return schema.Upsert(c), nil
		})
		projection.VersionsRestart = rapid.Bool().Draw(t, "restart")
		events := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) schema.Record {
			id, version := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "id"), rapid.Int64Range(0, 4).Draw(t, "version")
			same := snapshot(id, version, fmt.Sprint("v", version))
			return rapid.SampledFrom([]schema.Record{same, same, snapshot(id, version, "delete"), Tombstone(id), Event("{")}).Draw(t, "event")
		}), 0, 12).Draw(t, "events")
		assert.Empty(t, anyOrder(projection, events...))
	})
}

func TestAConflictShrinksToItsTwoEvents(t *testing.T) {
	events := append(noise(1000),
		snapshot("a", 1, "settled"), snapshot("a", 1, "by version 2"), snapshot("a", 2, "first"), snapshot("a", 2, "second"))
	failure := anyOrder(customers, events...)

	assert.Regexp(t, `^row "a" of customers depends on the order of events \(seed \d+\).
As given:
  event 1002: {"id":"a","email":"first","version":2}
  event 1003: {"id":"a","email":"second","version":2}
it is {"id":"a","email":"first","version":2}
Delivered as:
  event 1003, at offset \d+
  event 1002, at offset \d+
it is {"id":"a","email":"second","version":2}
Parked: event 1002, conflict: version 2 is already stored with other content$`, failure)
	assert.Equal(t, failure, anyOrder(customers, events...), "the same failure comes back")
}

func TestAConflictMattersOnlyWhileItShows(t *testing.T) {
	x, y := snapshot("a", 1, "x"), snapshot("a", 1, "y")
	assert.Empty(t, anyOrder(customers, x, y, snapshot("a", 2, "z")))
	assert.Empty(t, anyOrder(customers, x, y, Tombstone("a")))
	assert.Contains(t, anyOrder(customers, Tombstone("a"), x, y), "depends on the order")
}

func TestARowThatHoldsItsOffsetDependsOnOrder(t *testing.T) {
	failure := anyOrder(mapped(func(c Customer, record schema.Record) (schema.Change[Customer], error) {
		c.Version = record.Offset
		return schema.Upsert(c), nil
	}), noise(200)...)
	assert.Contains(t, failure, "depends on the order")
	assert.LessOrEqual(t, strings.Count(failure, ", at offset"), 2, failure)
}

func TestImpureMappersAreCaught(t *testing.T) {
	var previous string
	seen := map[Customer]bool{}
	for name, email := range map[string]func(Customer) string{
		"clock":  func(Customer) string { return fmt.Sprint(time.Now().UnixMilli()) },
		"chance": func(Customer) string { return fmt.Sprint(rand.IntN(2)) },
		"map order": func(Customer) (keys string) {
			for key := range map[string]bool{"a": true, "b": true} {
				keys += key
			}
			return keys
		},
		"the event before": func(c Customer) (before string) {
			before, previous = previous, c.ID
			return before
		},
		"its own inbox": func(c Customer) string {
			defer func() { seen[c] = true }()
			return fmt.Sprint(seen[c])
		},
		"a panic now and then": func(Customer) string { return []string{""}[rand.IntN(2)] },
	} {
		projection := mapped(func(c Customer, _ schema.Record) (schema.Change[Customer], error) {
			c.Email = email(c)
			return schema.Upsert(c), nil
		})
		assert.Contains(t, anyOrder(projection, noise(3)...), "is not deterministic", name)
	}
}
