package pipeline

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

const (
	// confirmInterval is how often a writer confirms its generation and all its
	// checkpoints, which is how an idle one notices a cutover or a restore.
	confirmInterval = 5 * time.Second
	// Under a backlog a batch keeps folding, though not for longer than this.
	servedBatchAge = time.Second
	otherBatchAge  = 5 * time.Second
	// worthWriting is the size of batch that is written when its partition ends,
	// so that the database works while the next one is decoded.
	worthWriting = 1 << 20
)

// pass is one attempt to bring a queue's events into the table.
type pass struct {
	*Writer
	outer *store.Tx // the caller's transaction, if there is one
	tx    *store.Tx // the batch's transaction, nil between batches
	began time.Time // of the batch
	room  int       // for dead letters; -1 until counted

	follows   bool // it has no end, so a batch must not wait for one
	confirmed time.Time
	done      int64
	total     int64
}

func (w *Writer) advance(ctx context.Context, tx *store.Tx, goals []Goal) error {
	goals = slices.Clone(goals)
	for {
		if err := w.open(ctx, w.querier(tx)); err != nil {
			return err
		}
		ranges, err := w.place(ctx, tx, goals)
		if err != nil {
			return err
		}
		p := &pass{Writer: w, outer: tx}
		streams := map[source.Partition]int32{}
		for partition, c := range w.cursors {
			streams[partition] = c.committed.Stream
			p.follows = p.follows || c.Until == source.Forever
			p.total += max(min(c.Until, c.End)-c.Start, 0)
			p.done += max(min(c.at.Offset, c.Until, c.End)-c.Start, 0)
		}
		err = p.run(ctx, func(ctx context.Context, q *queue) error { return w.read(ctx, ranges, streams, q) })
		if !w.skipExpired(err, goals) {
			return err
		}
	}
}

// run writes whatever produce queues. What came before produce's error is kept.
func (p *pass) run(ctx context.Context, produce func(context.Context, *queue) error) error {
	q := newQueue(p.budget.queue())
	producing, stop := context.WithCancel(ctx)
	var producer sync.WaitGroup
	var produced error
	defer producer.Wait()
	defer stop()
	defer p.abort(ctx)
	producer.Go(func() {
		defer close(q.pieces)
		produced = produce(producing, q)
	})
	if err := p.consume(ctx, q); err != nil {
		return err
	}
	if produced != nil && p.tx == nil {
		return produced
	}
	if err := p.commit(ctx, produced == nil); err != nil {
		return err
	}
	return produced
}

func (p *pass) consume(ctx context.Context, q *queue) error {
	maxAge := otherBatchAge
	if p.Generation.State == store.Served && !p.scratch {
		maxAge = servedBatchAge
	}
	p.confirmed = time.Now()
	// All projections confirm on one beat, so an idle process wakes once for them all.
	beat := p.confirmed.Add(source.UntilBeat(confirmInterval))
	timer := time.NewTimer(confirmInterval)
	defer timer.Stop()
	for {
		due := beat
		if p.tx != nil {
			due = p.began.Add(maxAge)
		}
		timer.Reset(time.Until(due))
		var ready bool
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
			ready = true
		case first, ok := <-q.pieces:
			if !ok {
				return ctx.Err()
			}
			arrived, err := p.absorb(ctx, p.gather(q, first))
			if err != nil {
				return err
			}
			ready = p.isFull() || arrived && (p.batch.size >= worthWriting || p.follows && len(q.pieces) == 0)
		}
		if !ready {
			continue
		}
		confirm := !time.Now().Before(beat)
		if err := p.commit(ctx, confirm); err != nil {
			return err
		}
		if confirm {
			beat = time.Now().Add(source.UntilBeat(confirmInterval))
		}
	}
}

// gather takes the pieces that are waiting, so that one lookup serves them all.
func (p *pass) gather(q *queue, first *piece) []*piece {
	pieces := []*piece{q.take(first)}
	for size := first.size(); size < p.gatherLimit() && len(q.pieces) > 0; {
		// While loading, a batch has to end where its partition does.
		if last := pieces[len(pieces)-1]; p.loading() && last.chunk != nil && last.next >= p.cursors[last.chunk.From.Partition].Until {
			break
		}
		next := q.take(<-q.pieces)
		pieces, size = append(pieces, next), size+next.size()
	}
	return pieces
}

func (p *pass) gatherLimit() int {
	if p.limiter != nil {
		return 0
	}
	return min(2*p.budget.piece(), p.batchLimit)
}

func (p *pass) isFull() bool {
	return p.batch.size >= p.batchLimit || p.limiter != nil && len(p.batch.changed) >= p.limiter.Burst()
}

// absorb folds pieces into the batch, and reports whether the last one reached
// its partition's end. If it has to stop, it first commits what came before.
func (p *pass) absorb(ctx context.Context, pieces []*piece) (arrived bool, err error) {
	p.begin()
	if err := p.batch.prepare(ctx, p, pieces); err != nil {
		return false, err
	}
	for _, piece := range pieces {
		if piece.chunk == nil {
			p.foldImported(piece)
		} else if arrived, err = p.foldFetched(ctx, piece); err != nil {
			return false, err
		}
		if piece.stop != nil {
			if err := p.commit(ctx, false); err != nil {
				return false, err
			}
			return false, piece.stop
		}
		piece.recycle()
	}
	if p.OnRead != nil {
		p.OnRead(p.done, p.total)
	}
	return arrived, nil
}

func (p *pass) foldFetched(ctx context.Context, piece *piece) (arrived bool, err error) {
	c := p.cursors[piece.chunk.From.Partition]
	if piece.chunk.Holes {
		if err := p.mayCross(c); err != nil {
			return false, err
		}
	}
	var parked []*event
	for i := range piece.events {
		e := &piece.events[i]
		if e.row != nil {
			p.novelty.saw(!e.row.Exists)
		}
		if p.batch.judge(e) && !p.scratch {
			fits, err := p.makeRoom(ctx)
			if err != nil {
				return false, err
			}
			if !fits {
				piece.next, piece.stop = e.at.Offset, &PausedError{p.Model.Name, p.MaxDeadLetters}
				break
			}
			parked = append(parked, e)
		}
		p.batch.fold(e)
	}
	if err := piece.makeLetters(parked); err != nil {
		return false, err
	}
	for _, e := range parked {
		p.batch.park(*e.letter)
	}
	p.done += piece.next - c.at.Offset
	c.at, c.End = piece.chunk.PositionAt(piece.next), piece.chunk.End
	return c.arrived(), nil
}

// makeRoom counts one more dead letter, if the limit allows it.
func (p *pass) makeRoom(ctx context.Context) (bool, error) {
	if p.room < 0 {
		held, err := store.CountLetters(ctx, p.tx, p.Generation)
		if err != nil {
			return false, err
		}
		p.room = max(p.MaxDeadLetters-held, 0)
	}
	if p.room == 0 {
		return false, nil
	}
	p.room--
	return true, nil
}
