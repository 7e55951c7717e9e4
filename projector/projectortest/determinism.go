package projectortest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/schema"
)

// mapping is what one event came to, before the ordering rule.
type mapping struct {
	model.Change
	parkedAs string // only the reason counts: a detail may well name the time or an address
}

// mapAll maps the events in the order in which they are yielded.
func (r *Result[Row]) mapAll(events iter.Seq2[int, schema.Record]) []mapping {
	r.t.Helper()
	mappings, decoder := make([]mapping, len(r.events)), r.model.NewDecoder(0)
	for i, event := range events {
		change, _, err := decoder.Decode(context.Background(), &event, nil)
		mappings[i].Change = change
		if fault, ok := errors.AsType[*model.Fault](err); ok {
			mappings[i].parkedAs = fault.Reason
		} else if err != nil {
			r.t.Fatalf("%s cannot go on at event %d: %v", r.model.Name, i, err)
		}
	}
	return mappings
}

// deterministic maps the events again and again, and reports the first that changes.
func (r *Result[Row]) deterministic(first []mapping) bool {
	r.t.Helper()
	time.Sleep(time.Millisecond) // so that a mapper that reads the clock sees it move

	// Ranging over a small map gives its usual order seven times in eight.
	for round := range min(max(50_000/(len(r.events)+1), 4), 200) {
		order := slices.All(r.events)
		if round%2 == 0 {
			order = slices.Backward(r.events)
		}
		for i, again := range r.mapAll(order) {
			if m := first[i]; m.Op != again.Op || m.parkedAs != again.parkedAs || !bytes.Equal(m.Version, again.Version) || !r.model.SameContent(m.Row, again.Row) {
				r.reportImpure(showEvent(r.events[i]), r.showMapping(m), r.showMapping(again))
				return false
			}
		}
	}
	// A mapper that remembers events differs only at first sight, and Given had that.
	again := r.project(r.events)
	keys := r.changedIn(again)
	if len(keys) > 0 {
		r.reportImpure("the events of key "+r.keyText(keys[0]), r.showRow(r.memory.Row(keys[0])), r.showRow(again.Row(keys[0])))
	}
	return len(keys) == 0
}

func (r *Result[Row]) reportImpure(subject, first, then string) {
	r.t.Helper()
	r.t.Errorf("the mapping of %s is not deterministic.\n  %s\nfirst gave %s\nthen gave  %s\n"+
		"A mapper must not depend on the clock, chance, a map's order or other events.", r.model.Name, subject, first, then)
}

func (r *Result[Row]) showMapping(m mapping) string {
	switch {
	case m.parkedAs != "":
		return "a dead letter: " + m.parkedAs
	case m.Op == model.Ignore:
		return "no change"
	case m.Op == model.Upsert:
		return fmt.Sprintf("%s at version %s", r.showRow(m.Row), r.model.VersionText(m.Version))
	default:
		return fmt.Sprintf("a delete of %s at version %s", r.keyText(string(m.Key)), r.model.VersionText(m.Version))
	}
}
