package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/schema"
)

// event is one decoded record. Its Op is Ignore if it has a fault or does not count.
type event struct {
	model.Change
	at      rule.Place
	fault   *model.Fault
	letter  *store.Letter // made at once for a fault found in decoding
	row     *store.Row    // its key's row in the batch
	outcome rule.Outcome
}

// piece is a run of decoded events, of bounded size. It does not keep their
// records: the few that are parked later are read again from the compressed chunk.
type piece struct {
	events []event
	buffer []byte // the events' rows
	faulty int    // bytes in the events' letters

	chunk *source.Chunk // nil unless it came from the log
	next  int64         // the offset after it
	stop  error         // why nothing follows it, if something should
}

var pieces = sync.Pool{New: func() any { return new(piece) }}

const eventSize = int(unsafe.Sizeof(event{}))

// newPiece gives a piece that will be filled to about size, and at most to limit.
func newPiece(size, limit int) *piece {
	p := pieces.Get().(*piece)
	if p.weight() > 4*limit {
		p = new(piece)
	}
	// Rows and events take about half each. Growing into that would copy it several times.
	half := min(size, limit) * 5 / 8
	*p = piece{events: slices.Grow(p.events[:0], half/eventSize), buffer: slices.Grow(p.buffer[:0], half)}
	return p
}

func (p *piece) recycle() {
	clear(p.events)
	p.chunk = nil
	pieces.Put(p)
}

func (p *piece) size() int {
	return len(p.buffer) + p.faulty + len(p.events)*eventSize
}

// weight is the memory that the piece keeps alive.
func (p *piece) weight() int {
	weight := cap(p.buffer) + p.faulty + cap(p.events)*eventSize
	if p.chunk != nil && p.next == p.chunk.Next.Offset {
		weight += p.chunk.Size()
	}
	return weight
}

// decoder turns records into events. It belongs to one goroutine.
type decoder struct {
	*model.Decoder
	filter  *filter
	skipped map[rule.Place]bool
}

// add appends a record's event to the piece. An event's own fault is no error.
func (d decoder) add(ctx context.Context, p *piece, rec *schema.Record, stream int32, unreadable error) error {
	e := event{at: rule.Place{Stream: stream, Offset: rec.Offset}}
	switch {
	case d.filter.excludes(e.at), len(d.skipped) > 0 && d.skipped[e.at]:
	case unreadable != nil:
		e.fault = &model.Fault{Reason: "unreadable", Detail: unreadable.Error()}
	default:
		change, buffer, err := d.Decode(ctx, rec, p.buffer)
		if err == nil {
			e.Change, p.buffer = change, buffer
		} else if e.fault, _ = errors.AsType[*model.Fault](err); e.fault == nil {
			return fmt.Errorf("at offset %d of %s/%d: %w", rec.Offset, rec.Topic, rec.Partition, err)
		}
	}
	p.add(e, d.filter, rec.Key)
	if added := &p.events[len(p.events)-1]; added.fault != nil {
		added.letter = new(letter(rec, added))
		p.faulty += letterSize(added.letter)
	}
	return nil
}

func (p *piece) add(e event, f *filter, recordKey []byte) {
	if f.erases(&e, recordKey) {
		e = event{at: e.at}
	}
	p.events = append(p.events, e)
}

// letter copies a record into the dead letter for its event.
func letter(rec *schema.Record, e *event) store.Letter {
	l := store.Letter{Record: *rec, Stream: e.at.Stream, RowKey: e.fault.Key, Reason: e.fault.Reason, Detail: e.fault.Detail}
	l.Key, l.Value, l.Headers = bytes.Clone(rec.Key), bytes.Clone(rec.Value), nil
	for _, h := range rec.Headers {
		l.Headers = append(l.Headers, schema.Header{Key: string([]byte(h.Key)), Value: bytes.Clone(h.Value)})
	}
	return l
}

func letterSize(l *store.Letter) int {
	size := int(unsafe.Sizeof(*l)) + len(l.Key) + len(l.Value) + len(l.Detail)
	for _, h := range l.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

var errEnough = errors.New("enough records")

// makeLetters makes the letters of some of the piece's events, in order, from their records.
func (p *piece) makeLetters(parked []*event) error {
	parked = slices.DeleteFunc(slices.Clone(parked), func(e *event) bool { return e.letter != nil })
	if len(parked) == 0 {
		return nil
	}
	err := p.chunk.Each(func(rec *schema.Record, _ error) error {
		if e := parked[0]; rec.Offset == e.at.Offset {
			if e.letter, parked = new(letter(rec, e)), parked[1:]; len(parked) == 0 {
				return errEnough
			}
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		return errors.Join(errors.New("a parked event is not in its chunk"), err)
	}
	return nil
}
