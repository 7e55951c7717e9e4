package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ratchet/ratchet/internal/model"
)

// Import folds a query's rows into the generation, as events that came before
// the whole log. It stops at the first row that is at fault, which has no place
// in the log to be parked under.
func (w *Writer) Import(ctx context.Context, query string) (counts Counts, err error) {
	w.cursors, w.OnRead = nil, nil
	defer func(onCommit func(Commit)) { w.OnCommit = onCommit }(w.OnCommit)
	w.OnCommit = func(c Commit) { counts.Add(c.Counts) }
	err = w.Persevere(ctx, func() error {
		if err := w.open(ctx, w.Store); err != nil {
			return err
		}
		counts = Counts{} // the query starts over
		return (&pass{Writer: w}).run(ctx, func(ctx context.Context, q *queue) error { return w.readQuery(ctx, query, q) })
	})
	return counts, err
}

func (w *Writer) readQuery(ctx context.Context, query string, q *queue) error {
	size := w.pieceSize()
	p := newPiece(size, size)
	err := w.Store.Query(ctx, w.Model, query, func(row []byte) error {
		change, buffer, err := w.Model.ChangeOfRow(row, p.buffer)
		if fault, ok := errors.AsType[*model.Fault](err); ok {
			return w.importFault(fault)
		}
		if err != nil {
			return err
		}
		p.buffer = buffer
		if p.add(event{Change: change}, w.filter, nil); p.size() < size {
			return nil
		}
		full := p
		p = newPiece(size, size)
		return q.put(ctx, full)
	})
	if err != nil {
		return err
	}
	return q.put(ctx, p)
}

func (p *pass) foldImported(piece *piece) {
	for i := range piece.events {
		e := &piece.events[i]
		if p.batch.judge(e) && e.Op == model.Ignore {
			piece.stop = p.importFault(e.fault)
			return
		}
		p.batch.fold(e)
	}
}

func (w *Writer) importFault(fault *model.Fault) error {
	if fault.Key == nil {
		return fmt.Errorf("a row cannot be imported: %w", fault)
	}
	return fmt.Errorf("the row with key %q cannot be imported: %w", strings.Join(w.Model.KeyText(fault.Key), ", "), fault)
}
