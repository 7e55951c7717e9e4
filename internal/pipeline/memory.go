package pipeline

import (
	"bytes"
	"context"
	"sync"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/schema"
)

// Memory is a generation held in memory, for the test kit. It decodes and folds
// as a Writer does, but has no PostgreSQL to apply CHECK constraints.
type Memory struct {
	Letters []store.Letter
	Counts  Counts

	rows    map[string]rule.State // by encoded key
	decoder decoder
	streams map[source.Partition]int32
	rule    rule.Rule
}

// spareBatches saves a batch's arenas: the test kit makes many small generations.
var spareBatches = sync.Pool{New: func() any { return new(batch) }}

// NewMemory makes an empty generation.
func NewMemory(m *model.Model) *Memory {
	return &Memory{
		rows: map[string]rule.State{}, streams: map[source.Partition]int32{},
		decoder: decoder{Decoder: m.NewDecoder(0), filter: &filter{}}, rule: rule.Rule{Model: m},
	}
}

// Apply applies records as one batch.
func (m *Memory) Apply(ctx context.Context, records []schema.Record) error {
	p := new(piece)
	for i := range records {
		partition := source.Partition{Topic: records[i].Topic, Index: records[i].Partition}
		if m.streams[partition] == 0 {
			m.streams[partition] = int32(len(m.streams) + 1)
		}
		if err := m.decoder.add(ctx, p, &records[i], m.streams[partition], nil); err != nil {
			return err
		}
	}
	b := spareBatches.Get().(*batch)
	defer spareBatches.Put(b)
	b.rule = m.rule
	b.reset()
	if err := b.prepare(ctx, m, []*piece{p}); err != nil {
		return err
	}
	for i := range p.events {
		e := &p.events[i]
		if b.judge(e) {
			m.Letters = append(m.Letters, letter(&records[i], e))
		}
		b.fold(e)
	}
	for _, row := range b.changed {
		m.rows[string(row.Key)] = clone(row.State)
	}
	m.Counts.Add(b.counts)
	return nil
}

// Keys gives the encoded keys of the visible rows, in no order.
func (m *Memory) Keys() (keys []string) {
	for key, state := range m.rows {
		if !state.Deleted {
			keys = append(keys, key)
		}
	}
	return keys
}

// Row gives a key's visible row, or nil.
func (m *Memory) Row(key string) []byte {
	if state := m.rows[key]; !state.Deleted {
		return state.Row
	}
	return nil
}

func clone(s rule.State) rule.State {
	s.Version, s.Row = bytes.Clone(s.Version), bytes.Clone(s.Row)
	return s
}

func (m *Memory) vet(context.Context, []*piece) error { return nil }

func (m *Memory) lookup(_ context.Context, rows []*store.Row, _ bool, _ func([]byte) *store.Row) error {
	for _, row := range rows {
		row.State = clone(m.rows[string(row.Key)])
	}
	return nil
}
