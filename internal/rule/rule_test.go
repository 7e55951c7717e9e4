package rule_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/schema"
)

const retired = 9

// step is an event, such as "5 York", "5 delete" or "tombstone", at a place.
type step struct {
	event          string
	stream, offset int
	want           rule.Outcome
}

func TestOrderingRule(t *testing.T) {
	for name, c := range map[string]struct {
		restart bool
		steps   []step
	}{
		"versions": {steps: []step{
			{"0 York", 1, 0, rule.Applied}, {"5 York", 2, 0, rule.Applied}, {"4 Hull", 1, 1, rule.Stale}, {"-1 Hull", 1, 2, rule.Stale},
			{"5 York", 1, 3, rule.Duplicate}, {"5 Hull", 1, 4, rule.Conflict},
		}},
		"a delete wins a tie and is remembered": {steps: []step{
			{"3 delete", 1, 0, rule.Deleted}, {"2 York", 1, 1, rule.Stale}, {"3 York", 1, 2, rule.Stale}, {"3 delete", 1, 3, rule.Duplicate},
			{"4 York", 1, 4, rule.Applied}, {"3 delete", 1, 5, rule.Stale}, {"4 delete", 1, 6, rule.Deleted},
		}},
		"a tombstone holds the row's version": {steps: []step{
			{"5 York", 1, 0, rule.Applied}, {"tombstone", 1, 1, rule.Deleted}, {"5 York", 1, 2, rule.AfterTombstone}, {"1 Hull", 1, 3, rule.AfterTombstone},
			{"1 delete", 1, 4, rule.AfterTombstone}, {"6 Ely", 1, 5, rule.Applied}, {"1 Hull", 1, 6, rule.Stale},
		}},
		"a tombstone for a new key is below every version": {steps: []step{{"tombstone", 1, 0, rule.Deleted}, {"-7 York", 1, 1, rule.Applied}}},
		"versions may restart": {restart: true, steps: []step{
			{"5 York", 1, 0, rule.Applied}, {"tombstone", 1, 1, rule.Deleted}, {"1 Hull", 2, 9, rule.AfterTombstone},
			{"1 Hull", 1, 2, rule.Applied}, {"0 Ely", 1, 3, rule.Stale},
		}},
		"an event from before the tombstone is stale, also once the row is back": {steps: []step{
			{"5 York", 1, 0, rule.Applied}, {"tombstone", 1, 2, rule.Deleted}, {"9 Hull", 1, 1, rule.Stale},
			{"6 Ely", 1, 3, rule.Applied}, {"9 Hull", 1, 1, rule.Stale}, {"9 Hull", rule.Imported, 0, rule.Stale},
		}},
		"a tombstone needs an order": {steps: []step{
			{"5 York", 1, 7, rule.Applied}, {"tombstone", 2, 8, rule.UnorderedTombstone}, {"tombstone", 1, 6, rule.Stale}, {"tombstone", retired, 99, rule.Stale},
			{"tombstone", 1, 8, rule.Deleted}, {"tombstone", 1, 8, rule.Duplicate},
		}},
		"a tombstone deletes an imported row":       {steps: []step{{"5 York", rule.Imported, 0, rule.Applied}, {"tombstone", 1, 0, rule.Deleted}}},
		"a tombstone deletes a row of a gone topic": {steps: []step{{"5 York", retired, 50, rule.Applied}, {"tombstone", 1, 0, rule.Deleted}}},
	} {
		t.Run(name, func(t *testing.T) {
			declaration := items.First("items")
			declaration.VersionsRestart = c.restart
			models, err := model.Compile(declaration)
			require.NoError(t, err)
			r := rule.Rule{Model: models[0], Retired: map[int32]bool{retired: true}}
			var state rule.State
			for i, s := range c.steps {
				record := schema.Record{Key: []byte("k")}
				if version, name, ok := strings.Cut(s.event, " "); ok {
					record.Value = fmt.Appendf(nil, `{"id":"k","version":%s,"name":%q,"deleted":%t}`, version, name, name == "delete")
				}
				change, _, err := r.Model.NewDecoder(0).Decode(t.Context(), &record, nil)
				require.NoError(t, err)
				at := rule.Place{Stream: int32(s.stream), Offset: int64(s.offset)}
				outcome := r.Judge(&state, &change, at)
				assert.Equal(t, s.want, outcome, "step %d: %s", i, s.event)
				if outcome.Changes() {
					state.Take(&change, at)
				}
			}
		})
	}
}
