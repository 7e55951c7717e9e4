package pipeline

import (
	"bytes"
	"context"
	"unsafe"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/store"
)

// stored is the rows that a batch folds its events onto.
type stored interface {
	// vet gives a fault to each event whose row would be rejected.
	vet(ctx context.Context, pieces []*piece) error
	// lookup fills in the state of those rows that exist.
	lookup(ctx context.Context, rows []*store.Row, content bool, find func(key []byte) *store.Row) error
}

// batch folds events onto the stored state of their keys. Its size follows the
// number of keys, not of events.
type batch struct {
	rule    rule.Rule
	rows    map[string]*store.Row
	changed []*store.Row
	letters []store.Letter
	counts  Counts
	size    int

	rowSpace  arena[store.Row]
	byteSpace arena[byte]
	unknown   []*store.Row
	repeating bool // most keys lately needed their content, so it comes with the first lookup
}

func (b *batch) reset() {
	b.rows = make(map[string]*store.Row, len(b.rows))
	b.changed, b.letters, b.counts, b.size = b.changed[:0], nil, Counts{}, 0
	b.rowSpace.reset()
	b.byteSpace.reset()
}

func (b *batch) space(size int) []byte {
	b.size += size
	return b.byteSpace.take(size)[:0]
}

func (b *batch) find(key []byte) *store.Row { return b.rows[string(key)] }

// prepare gives each event its key's row, with all that judging it will need.
func (b *batch) prepare(ctx context.Context, from stored, pieces []*piece) error {
	if err := from.vet(ctx, pieces); err != nil {
		return err
	}
	b.unknown = b.unknown[:0]
	for _, p := range pieces {
		for i := range p.events {
			if e := &p.events[i]; e.Op != model.Ignore {
				if e.row = b.find(e.Key); e.row == nil {
					e.row = b.newRow(e)
				}
			}
		}
	}
	// For a few rows, their content costs less than a second round trip might.
	const few = 100
	if err := from.lookup(ctx, b.unknown, len(b.unknown) <= few || b.repeating, b.find); err != nil {
		return err
	}
	for _, row := range b.unknown {
		b.size += cap(row.Row)
	}
	tied, ties := b.unknown[:0], 0
	for _, p := range pieces {
		for i := range p.events {
			e := &p.events[i]
			if e.row == nil || e.row.Changed || !bytes.Equal(e.Version, e.row.Version) {
				continue
			}
			if ties++; rule.NeedsRow(&e.row.State, &e.Change) {
				tied = append(tied, e.row)
				b.size += len(e.Row)
			}
		}
	}
	b.repeating = len(b.unknown) > few && ties > len(b.unknown)/2
	return from.lookup(ctx, tied, true, b.find)
}

func (b *batch) newRow(e *event) *store.Row {
	const mapEntry = 48
	row := &b.rowSpace.take(1)[0]
	*row = store.Row{Key: append(b.space(len(e.Key)), e.Key...)}
	row.Version = b.space(len(e.Version))
	b.rows[unsafe.String(&row.Key[0], len(row.Key))] = row // the key's bytes stay put until the map is dropped
	b.unknown = append(b.unknown, row)
	b.size += int(unsafe.Sizeof(*row)) + mapEntry
	return row
}

// judge settles a prepared event's outcome, and reports whether it is to be parked.
func (b *batch) judge(e *event) (park bool) {
	if e.Op == model.Ignore {
		return e.fault != nil
	}
	if e.outcome = b.rule.Judge(&e.row.State, &e.Change, e.at); e.outcome.Parks() {
		e.fault = b.rule.Fault(e.outcome, &e.row.State, &e.Change)
	}
	return e.fault != nil
}

// fold counts a judged event, and applies it if it won.
func (b *batch) fold(e *event) {
	switch {
	case e.Op != model.Ignore:
		b.counts.count(e.outcome)
	case e.fault != nil:
		b.counts.Parked++
	default:
		b.counts.Ignored++
	}
	if !e.wins() {
		return
	}
	row := e.row
	if e.Op == model.Upsert && cap(row.Row) < len(e.Row) {
		row.Row = b.space(len(e.Row) + len(e.Row)/8) // room for most later snapshots
	}
	row.Take(&e.Change, e.at)
	if !row.Changed {
		row.Changed, b.changed = true, append(b.changed, row)
	}
}

func (e *event) wins() bool { return e.Op != model.Ignore && e.outcome.Changes() }

func (e *event) reject(cause string) {
	e.fault = &model.Fault{Reason: "rejected", Detail: cause, Key: bytes.Clone(e.Key)}
	e.Change = model.Change{}
}

func (b *batch) park(l store.Letter) {
	b.letters = append(b.letters, l)
	b.size += 4 * letterSize(&l) // it is held several times over on its way to PostgreSQL, in hex
}

// arena hands out slices from blocks that it keeps for the next batch.
type arena[T any] struct {
	blocks [][]T
	next   int
	free   []T
}

func (a *arena[T]) take(n int) []T {
	if n > len(a.free) {
		var element T
		block := (128 << 10) / int(unsafe.Sizeof(element))
		if n > block/2 {
			return make([]T, n)
		}
		if a.next == len(a.blocks) {
			a.blocks = append(a.blocks, make([]T, block))
		}
		a.free = a.blocks[a.next]
		a.next++
	}
	taken := a.free[:n:n]
	a.free = a.free[n:]
	return taken
}

func (a *arena[T]) reset() { a.next, a.free = 0, nil }
