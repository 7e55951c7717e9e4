package projector

import (
	"context"
	"iter"
	"time"

	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/schema"
)

// DeadLetter is an event that could not be applied, whole, with the reason.
type DeadLetter struct {
	schema.Record
	Reason   string // a short category, such as "malformed" or "conflict"
	Detail   string // the field and the cause; it may quote the event
	ParkedAt time.Time
}

// Selection picks dead letters. The zero Selection picks them all.
type Selection struct {
	Topic     string
	Partition *int32
	Offset    *int64
	Reason    string
}

func (s Selection) stored() store.Selection {
	return store.Selection{Topic: s.Topic, Partition: s.Partition, Offset: s.Offset, Reason: s.Reason}
}

// DeadLetters yields the selected dead letters, in each partition's order.
func (p *Projection) DeadLetters(ctx context.Context, selection Selection) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for after := (rule.Place{}); ; {
			page, err := p.engine.Store.Letters(ctx, p.Name(), selection.stored(), after)
			if err != nil {
				yield(DeadLetter{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, l := range page {
				if after = l.Place(); !yield(DeadLetter{l.Record, l.Reason, l.Detail, l.ParkedAt}, nil) {
					return
				}
			}
		}
	}
}

// RetryDeadLetters sends the selected events through the ordering rule again,
// so an old one cannot overwrite a newer row or undo a delete. Those that still
// fail stay parked. It is safe while services run.
func (p *Projection) RetryDeadLetters(ctx context.Context, selection Selection) (counts Counts, err error) {
	err = p.engine.Lead(ctx, func(ctx context.Context, state *store.Projection) error {
		served, err := state.ServedTo(p.engine.Model)
		if err != nil {
			return err
		}
		retried, err := p.engine.Writer(served, p.memory()).Redrive(ctx, selection.stored())
		counts.Parked, counts.Conflict = 0, 0 // each attempt meets these again
		counts.Add(retried)
		return err
	})
	return counts, err
}

// DropDeadLetters discards the selected events for good, and counts them. A
// rebuild does not park them again.
func (p *Projection) DropDeadLetters(ctx context.Context, selection Selection) (int, error) {
	return p.engine.Store.DropLetters(ctx, p.Name(), selection.stored())
}
