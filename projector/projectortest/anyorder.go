package projectortest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/schema"
)

// ExpectAnyOrder fails the test if the mapping gives an event different results
// at different times, or if the rows change when the events are shuffled,
// duplicated and batched otherwise. It reports the seed and the fewest events
// that show it. The seeds are fixed, so a failure comes back on every run.
//
// A tombstone acts by its position, so its key's events stay on their side of
// it. Two snapshots with one version and different content fail the test, unless
// a later version supersedes both: whichever came first would stay.
func (r *Result[Row]) ExpectAnyOrder() *Result[Row] {
	r.t.Helper()
	mappings := r.mapAll(slices.All(r.events))
	if !r.deterministic(mappings) {
		return r
	}
	const shuffles = 32 // each finds a conflict at least half the time
	for seed := 1; seed <= shuffles; seed++ {
		deliveries := shuffle(mappings, rand.New(rand.NewPCG(uint64(seed), 0)))
		shuffled := r.deliver(deliveries)
		if keys := r.changedIn(shuffled); len(keys) > 0 {
			r.reportOrder(seed, keys[0], deliveries, shuffled)
			break
		}
	}
	return r
}

// delivery is one arrival of an event.
type delivery struct {
	event, offset, batch int
}

// shuffle delivers each event at least once, and never across a tombstone of its key.
func shuffle(mappings []mapping, random *rand.Rand) []delivery {
	var order []int
	eras, tombstones := make([]int, len(mappings)), map[string]int{}
	for event, m := range mappings {
		eras[event] = 2 * tombstones[string(m.Key)]
		if m.Op == model.Tombstone {
			eras[event]++
			tombstones[string(m.Key)]++
		}
		for order = append(order, event); random.IntN(4) == 0; {
			order = append(order, event)
		}
	}
	random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })

	queues := map[string][]int{}
	for _, event := range order {
		key := string(mappings[event].Key)
		queues[key] = append(queues[key], event)
	}
	for _, queue := range queues {
		slices.SortStableFunc(queue, func(a, b int) int { return cmp.Compare(eras[a], eras[b]) })
	}
	deliveries := make([]delivery, len(order))
	batch, batchSize := 0, 1<<random.IntN(8)
	for offset, event := range order {
		key := string(mappings[event].Key)
		deliveries[offset], queues[key] = delivery{queues[key][0], offset, batch}, queues[key][1:]
		if random.IntN(batchSize) == 0 {
			batch++
		}
	}
	return deliveries
}

func (r *Result[Row]) deliver(deliveries []delivery) *pipeline.Memory {
	var batches [][]schema.Record
	for i, d := range deliveries {
		if i == 0 || d.batch != deliveries[i-1].batch {
			batches = append(batches, nil)
		}
		record, last := r.events[d.event], len(batches)-1
		record.Offset = int64(d.offset)
		batches[last] = append(batches[last], record)
	}
	return r.project(batches...)
}

// asGiven is the delivered events, once each and in their first order.
func (r *Result[Row]) asGiven(deliveries []delivery) []schema.Record {
	var events []schema.Record
	for _, d := range deliveries {
		events = append(events, r.events[d.event])
	}
	slices.SortFunc(events, func(a, b schema.Record) int { return cmp.Compare(a.Offset, b.Offset) })
	return slices.CompactFunc(events, func(a, b schema.Record) bool { return a.Offset == b.Offset })
}

// changedIn gives the keys whose rows are other than the given order made them.
func (r *Result[Row]) changedIn(other *pipeline.Memory) []string {
	keys := append(r.memory.Keys(), other.Keys()...)
	return r.sorted(slices.DeleteFunc(keys, func(key string) bool { return r.agree(r.memory, other, key) }))
}

func (r *Result[Row]) agree(a, b *pipeline.Memory, key string) bool {
	return r.model.SameContent(a.Row(key), b.Row(key))
}

func (r *Result[Row]) reportOrder(seed int, key string, deliveries []delivery, shuffled *pipeline.Memory) {
	r.t.Helper()
	// Holding both rows fixed keeps it from drifting to a conflict that the whole log settles.
	deliveries = shrink(deliveries, func(fewer []delivery) bool {
		return r.agree(r.deliver(fewer), shuffled, key) && r.agree(r.project(r.asGiven(fewer)), r.memory, key)
	})
	var given, delivered []string
	for _, event := range r.asGiven(deliveries) {
		given = append(given, showEvent(event))
	}
	eventAt := map[int64]int{}
	for _, d := range deliveries {
		eventAt[int64(d.offset)] = d.event
		delivered = append(delivered, fmt.Sprintf("event %d, at offset %d", d.event, d.offset))
	}
	report := fmt.Sprintf("row %s of %s depends on the order of events (seed %d).\nAs given:%s\nit is %s\nDelivered as:%s\nit is %s",
		r.keyText(key), r.model.Name, seed, list(given), r.showRow(r.memory.Row(key)), list(delivered), r.showRow(shuffled.Row(key)))
	for _, l := range r.deliver(deliveries).Letters {
		report += fmt.Sprint("\nParked: ", DeadLetter{eventAt[l.Offset], l.Reason, l.Detail})
	}
	r.t.Errorf("%s", report)
}

func (r *Result[Row]) showRow(stored []byte) string {
	if stored == nil {
		return "absent"
	}
	return show(r.scan(stored))
}

// shrink removes ever smaller runs of deliveries, until none can go without losing the failure.
func shrink(deliveries []delivery, fails func([]delivery) bool) []delivery {
	for run := max(len(deliveries)/2, 1); ; run = max(run/2, 1) {
		before := len(deliveries)
		for start := 0; start < len(deliveries); {
			if fewer := slices.Concat(deliveries[:start], deliveries[min(start+run, len(deliveries)):]); fails(fewer) {
				deliveries = fewer
			} else {
				start += run
			}
		}
		if run == 1 && len(deliveries) == before {
			return deliveries
		}
	}
}
