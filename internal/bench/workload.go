package main

import (
	"math/rand/v2"
	"time"
)

// A workload describes the events on a topic.
type workload struct {
	name       string
	shape      *shape
	events     int
	partitions int
	keys       int           // drawn uniformly; 0 makes every event a new key
	late       float64       // share of events that repeat an earlier one
	hot        float64       // share of events that go to hotKeys keys
	deletes    float64       // share of versions that are deletes
	bad        float64       // share of events that must be parked
	spread     bool          // a key's events go to any partition
	twice      bool          // the whole history is published a second time
	delay      time.Duration // added to each round trip to the database
}

const hotKeys = 10

func mixed(events int) workload {
	return workload{name: "mixed", shape: customerShape, events: events, partitions: 8, keys: events / 5, late: 0.05}
}

func unique(events int) workload {
	return workload{name: "unique", shape: customerShape, events: events, partitions: 8}
}

// with returns a variation on w.
func (w workload) with(name string, change func(*workload)) workload {
	w.name = name
	change(&w)
	return w
}

// A snapshot is one version of one key. Its content follows from the two, which
// is what lets the oracle know every row without reading the topic.
type snapshot struct {
	key     int
	version int64
	deleted bool
	flaw    flaw
}

type flaw int

const (
	sound     flaw = iota
	malformed      // no decoder can read it
	rejected       // only PostgreSQL objects, by a CHECK constraint
)

func (s snapshot) random() *rand.Rand { return rand.New(rand.NewPCG(uint64(s.key), uint64(s.version))) }

// history generates a workload's events, the same ones every time, and remembers the outcome.
type history struct {
	workload
	random *rand.Rand
	newest []int64 // by key; 0 for a key never seen
	flawed int
}

func newHistory(w workload) *history {
	return &history{workload: w, random: rand.New(rand.NewPCG(1, 2)), newest: make([]int64, w.keys)}
}

// next returns the next event, and whether it changes its row.
func (h *history) next() (s snapshot, fresh bool) {
	key := h.nextKey()
	newest := h.newest[key]
	switch draw := h.random.Float64(); {
	case draw < h.bad:
		h.flawed++
		return snapshot{key: key, version: newest + 1, flaw: malformed + flaw(h.flawed%2)}, false
	case draw < h.bad+h.late && newest > 0:
		return h.snapshot(key, 1+h.random.Int64N(newest)), false
	}
	h.newest[key]++
	return h.snapshot(key, newest+1), true
}

func (h *history) nextKey() int {
	switch {
	case h.keys == 0:
		h.newest = append(h.newest, 0)
		return len(h.newest) - 1
	case h.random.Float64() < h.hot:
		return h.random.IntN(hotKeys)
	}
	return h.random.IntN(h.keys)
}

func (h *history) snapshot(key int, version int64) snapshot {
	s := snapshot{key: key, version: version}
	s.deleted = h.deletes > 0 && s.random().Float64() < h.deletes
	return s
}

func (h *history) partition(s snapshot) int32 {
	if h.spread {
		return h.random.Int32N(int32(h.partitions))
	}
	return int32(s.key % h.partitions)
}

// visible yields the snapshots that a correct table shows after the events so far.
func (h *history) visible(yield func(snapshot) bool) {
	for key, version := range h.newest {
		if s := h.snapshot(key, version); version > 0 && !s.deleted && !yield(s) {
			return
		}
	}
}
