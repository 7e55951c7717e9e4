package pipeline

import (
	"context"

	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/store"
)

// Redrive sends dead letters through the pipeline again. Those that still fail
// stay, with their new reason.
func (w *Writer) Redrive(ctx context.Context, sel store.Selection) (Counts, error) {
	return w.redrive(ctx, sel, true)
}

// Reconcile clears the dead letters that the generation already accounts for,
// and changes no row.
func (w *Writer) Reconcile(ctx context.Context) error {
	_, err := w.redrive(ctx, store.Selection{Inherited: w.Generation}, false)
	return err
}

func (w *Writer) redrive(ctx context.Context, sel store.Selection, apply bool) (counts Counts, err error) {
	w.cursors = nil
	for after := (rule.Place{}); ; {
		letters, err := w.Store.Letters(ctx, w.Model.Name, sel, after)
		if err != nil || len(letters) == 0 {
			return counts, err
		}
		if err := w.Persevere(ctx, func() error { return w.redrivePage(ctx, letters, apply) }); err != nil {
			return counts, err
		}
		counts.Add(w.batch.counts)
		after = letters[len(letters)-1].Place()
	}
}

func (w *Writer) redrivePage(ctx context.Context, letters []store.Letter, apply bool) error {
	if err := w.open(ctx, w.Store); err != nil {
		return err
	}
	d, page := w.newDecoder(), new(piece)
	for i := range letters {
		if err := d.add(ctx, page, &letters[i].Record, letters[i].Stream, nil); err != nil {
			return err
		}
	}
	p := &pass{Writer: w}
	p.begin()
	defer p.abort(ctx)
	if err := p.batch.prepare(ctx, p, []*piece{page}); err != nil {
		return err
	}
	var resolved []rule.Place
	for i := range page.events {
		e := &page.events[i]
		switch parks := p.batch.judge(e); {
		case !apply && (parks || e.wins()):
			continue
		case parks:
			p.batch.park(letter(&letters[i].Record, e))
		default:
			resolved = append(resolved, e.at)
		}
		p.batch.fold(e)
	}
	if err := p.tx.Resolve(ctx, w.Model.Name, resolved); err != nil {
		return err
	}
	return p.commit(ctx, false)
}
