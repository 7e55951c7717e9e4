package pipeline

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// ErrSuperseded means that a writer's generation is no longer in the state that it was given.
var ErrSuperseded = errors.New("the generation was replaced by another process")

// cautionLasts is how long a writer keeps to a slower way after the fast one failed.
const cautionLasts = 30 * time.Second

// Writer writes to one generation. It is not safe for concurrent use, but any
// number of writers may work on a generation at once.
type Writer struct {
	*Engine
	Generation *store.Generation
	// SkipLost reads on past events that the log has lost. It is for a
	// generation that the guard will check, or that is known to be partial.
	SkipLost bool
	// OnCommit, if set, is told of each batch.
	OnCommit func(Commit)
	// OnRead, if set, is told how many offsets have been folded and how many there are.
	OnRead func(done, total int64)

	budget  budget
	limiter *rate.Limiter
	scratch bool // its table is temporary, and has no checkpoints or dead letters

	table      *store.Table
	keys       *keySet // set if the table was empty and had no primary key
	amendments *store.Amendments
	filter     *filter
	skipped    map[rule.Place]bool // for a scratch table: events that the generation parked
	cursors    map[source.Partition]*cursor
	batch      batch
	novelty    novelty
	guessed    bool // the batch took some keys to be new without looking

	batchLimit                int
	thoroughUntil, aloneUntil time.Time
}

// Writer makes a writer that works within a memory budget, in bytes.
func (e *Engine) Writer(g *store.Generation, memory int) *Writer {
	return &Writer{Engine: e, Generation: g, budget: budget(memory), batchLimit: budget(memory).batch()}
}

// Limit caps the rows written each second. Zero is no cap.
func (w *Writer) Limit(rowsPerSecond int) {
	if w.limiter = nil; rowsPerSecond > 0 {
		w.limiter = rate.NewLimiter(rate.Limit(rowsPerSecond), max(rowsPerSecond/10, 1))
	}
}

// Advance reads up to the goals, committing rows, dead letters and checkpoints
// together batch by batch.
func (w *Writer) Advance(ctx context.Context, goals []Goal) error {
	return w.Persevere(ctx, func() error { return w.advance(ctx, nil, goals) })
}

// AdvanceIn is Advance within the caller's transaction. The caller runs the
// whole transaction under Persevere.
func (w *Writer) AdvanceIn(ctx context.Context, tx *store.Tx, goals []Goal) error {
	return w.advance(ctx, tx, goals)
}

// UseScratch turns the writer to an empty temporary copy of its generation,
// which lasts as long as the transaction.
func (w *Writer) UseScratch(ctx context.Context, tx *store.Tx) (table *store.Table, err error) {
	if w.skipped, err = store.Unrepeatable(ctx, tx, w.Model.Name); err != nil {
		return nil, err
	}
	w.table, err = tx.Scratch(ctx, w.Generation, w.Model)
	w.scratch, w.SkipLost = true, true
	w.keys, w.cursors = newKeySet(w.budget.keys()), nil
	return w.table, err
}

// Amendments gives the count of amendments under which the writer last worked.
func (w *Writer) Amendments() int64 { return w.amendments.Count }

// Persevere repeats work for as long as the writer can adapt to its errors.
func (w *Writer) Persevere(ctx context.Context, work func() error) error {
	for {
		err := work()
		if store.IsSuperseded(err) {
			// Either the amendments changed, which a new attempt picks up, or the generation did.
			if known := w.amendments; w.refresh(ctx, w.Store) == nil && known == w.amendments {
				return ErrSuperseded
			}
		}
		if err == nil || ctx.Err() != nil || !w.adapt(err) {
			return err
		}
	}
}

// adapt changes the writer's ways after an error, and reports whether another
// attempt should follow at once.
func (w *Writer) adapt(err error) (again bool) {
	// What the writer knew of the table may have been rolled back.
	w.table = nil
	now := time.Now()
	switch {
	case store.IsSuperseded(err), store.IsMoved(err):
		return true
	case store.IsContended(err) && w.guessed:
		w.novelty.wrong()
		w.guessed = false
		return true
	case store.IsContended(err) && now.After(w.aloneUntil):
		w.aloneUntil = now.Add(cautionLasts)
		return true
	case store.IsRejected(err) && now.After(w.thoroughUntil):
		w.Logger.Info("looking for the events that PostgreSQL rejects", "error", err)
		w.thoroughUntil = now.Add(cautionLasts)
		return true
	case store.IsSilent(err):
		w.batchLimit = max(w.batchLimit/4, 1)
	}
	return false
}

// open reads what the writer needs to know of the database.
func (w *Writer) open(ctx context.Context, q store.Querier) (err error) {
	if err := w.refresh(ctx, q); err != nil || w.table != nil {
		return err
	}
	table, err := store.OpenTable(ctx, q, w.Generation, w.Model)
	if store.IsMissing(err) && w.wasReplaced(ctx) {
		return ErrSuperseded
	}
	if err != nil {
		return err
	}
	w.keys = nil
	if !table.HasKey {
		empty, err := store.IsEmpty(ctx, q, w.Generation)
		if err != nil {
			return err
		}
		if empty {
			w.keys = newKeySet(w.budget.keys())
		}
	}
	w.table = table
	return nil
}

// loading reports whether the writer fills a table from nothing.
func (w *Writer) loading() bool { return w.keys != nil }

// wasReplaced tells a table that was dropped after a cutover from one that is lost.
func (w *Writer) wasReplaced(ctx context.Context) bool {
	p, err := w.Store.Projection(ctx, w.Model.Name)
	if err != nil {
		return false
	}
	current := p.In(w.Generation.State)
	return current == nil || current.Number != w.Generation.Number
}

func (w *Writer) refresh(ctx context.Context, q store.Querier) error {
	amendments, err := store.ReadAmendments(ctx, q, w.Model.Name, w.amendments)
	if err != nil || amendments == w.amendments {
		return err
	}
	if w.filter, err = newFilter(w.Model, amendments); err != nil {
		w.amendments = nil
		return err
	}
	w.amendments, w.batch.rule = amendments, rule.Rule{Model: w.Model, Retired: amendments.Retired}
	return nil
}

func (w *Writer) newDecoder() decoder {
	return decoder{w.Model.NewDecoder(w.MaxEventBytes), w.filter, w.skipped}
}
