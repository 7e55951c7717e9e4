// Package projectortest tests projections in memory, through the service's own
// decoding and ordering code.
//
//	projectortest.Given(t, customers, events...).
//		ExpectRows(Customer{ID: "C-1", Email: "new@example.com", Version: 2}).
//		ExpectDeadLetters().
//		ExpectAnyOrder()
//
// There is no PostgreSQL here, so CHECK constraints and a declaration's SQL do not run.
package projectortest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// T is the part of [testing.TB] that this package uses.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Result is what a projection made of some events.
type Result[Row any] struct {
	// Rows is what the view would show, ordered by the keys' text. Times are in UTC.
	Rows []Row
	// DeadLetters is the parked events, in order.
	DeadLetters []DeadLetter
	Counts      projector.Counts

	t      T
	model  *model.Model
	events []schema.Record
	memory *pipeline.Memory
}

// DeadLetter is a parked event.
type DeadLetter struct {
	Event  int    // its index among the given events
	Reason string // such as "malformed", "no-version" or "conflict"
	Detail string // when expected, any part of the detail, or nothing
}

func (l DeadLetter) String() string {
	return strings.TrimSuffix(fmt.Sprintf("event %d, %s: %s", l.Event, l.Reason, l.Detail), ": ")
}

// Given checks a declaration and projects events in order. Each record's offset
// becomes its index, and its topic defaults to the projection's.
func Given[Row any](t T, projection schema.Projection[Row], events ...schema.Record) *Result[Row] {
	t.Helper()
	models, err := model.Compile(projection)
	if err != nil {
		t.Fatalf("%v", err)
	}
	r := &Result[Row]{t: t, model: models[0], events: slices.Clone(events)}
	for i := range r.events {
		e := &r.events[i]
		e.Topic, e.Offset = cmp.Or(e.Topic, projection.Topic), int64(i)
		if !slices.Contains(r.model.Topics, e.Topic) {
			t.Fatalf("event %d is on topic %q, which %s does not read", i, e.Topic, r.model.Name)
		}
	}
	r.memory = r.project(r.events)
	r.Counts = r.memory.Counts
	for _, key := range r.sorted(r.memory.Keys()) {
		r.Rows = append(r.Rows, r.scan(r.memory.Row(key)))
	}
	for _, l := range r.memory.Letters {
		r.DeadLetters = append(r.DeadLetters, DeadLetter{int(l.Offset), l.Reason, l.Detail})
	}
	return r
}

// ExpectRows fails the test unless the view holds exactly these rows, in any order.
func (r *Result[Row]) ExpectRows(want ...Row) *Result[Row] {
	r.t.Helper()
	wanted := map[string]*Row{}
	for i := range want {
		key, _, err := r.model.Identify(&want[i])
		if err != nil {
			r.t.Fatalf("expected row %d could never be stored: %v", i, err)
		}
		if wanted[string(key)] != nil {
			r.t.Fatalf("key %s is expected twice", r.keyText(string(key)))
		}
		wanted[string(key)] = &want[i]
	}
	var problems []string
	for _, key := range r.sorted(slices.AppendSeq(r.memory.Keys(), maps.Keys(wanted))) {
		switch stored := r.memory.Row(key); {
		case stored == nil:
			problems = append(problems, fmt.Sprintf("row %s is missing: %s", r.keyText(key), show(wanted[key])))
		case wanted[key] == nil:
			problems = append(problems, fmt.Sprintf("row %s is not expected: %s", r.keyText(key), show(r.scan(stored))))
		default:
			for _, d := range differences(*wanted[key], r.scan(stored)) {
				problems = append(problems, fmt.Sprintf("row %s: %s is %s, want %s", r.keyText(key), d.field, d.second, d.first))
			}
		}
	}
	if len(problems) == 0 {
		return r
	}
	report := r.model.Name + " has other rows than expected:" + list(problems)
	if len(r.DeadLetters) > 0 {
		report += "\nThese events were parked:" + list(r.DeadLetters)
	}
	r.t.Errorf("%s", report)
	return r
}

// ExpectDeadLetters fails the test unless exactly these events were parked. With
// no arguments, it expects none.
func (r *Result[Row]) ExpectDeadLetters(want ...DeadLetter) *Result[Row] {
	r.t.Helper()
	var problems []string
	unmet := slices.Clone(want)
	for _, got := range r.DeadLetters {
		i := slices.IndexFunc(unmet, func(want DeadLetter) bool {
			return got.Event == want.Event && got.Reason == want.Reason && strings.Contains(got.Detail, want.Detail)
		})
		if i < 0 {
			problems = append(problems, "not expected: "+got.String())
		} else {
			unmet = slices.Delete(unmet, i, i+1)
		}
	}
	for _, want := range unmet {
		problems = append(problems, "missing: "+want.String())
	}
	if len(problems) > 0 {
		r.t.Errorf("%s has other dead letters than expected:%s", r.model.Name, list(problems))
	}
	return r
}

func (r *Result[Row]) project(batches ...[]schema.Record) *pipeline.Memory {
	r.t.Helper()
	memory := pipeline.NewMemory(r.model)
	for _, batch := range batches {
		if err := memory.Apply(context.Background(), batch); err != nil {
			r.t.Fatalf("%s cannot go on %v", r.model.Name, err)
		}
	}
	return memory
}

func (r *Result[Row]) scan(stored []byte) (row Row) {
	if err := r.model.Scan(stored, &row); err != nil {
		r.t.Fatalf("a row of %s cannot be read back: %v", r.model.Name, err)
	}
	return row
}

// sorted orders keys by their text, and drops repeats.
func (r *Result[Row]) sorted(keys []string) []string {
	texts := map[string][]string{}
	for _, key := range keys {
		texts[key] = r.model.KeyText([]byte(key))
	}
	return slices.SortedFunc(maps.Keys(texts), func(a, b string) int { return slices.Compare(texts[a], texts[b]) })
}

func (r *Result[Row]) keyText(key string) string {
	return fmt.Sprintf("%q", strings.Join(r.model.KeyText([]byte(key)), ", "))
}
