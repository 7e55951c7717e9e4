package pipeline

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/schema"
)

// queue holds decoded pieces, up to a number of bytes, while a batch is written.
type queue struct {
	pieces chan *piece
	room   *semaphore.Weighted
	limit  int
}

func newQueue(limit int) *queue {
	return &queue{pieces: make(chan *piece, 1024), room: semaphore.NewWeighted(int64(limit)), limit: limit}
}

func (q *queue) weigh(p *piece) int64 { return int64(min(p.weight(), q.limit)) }

func (q *queue) put(ctx context.Context, p *piece) error {
	if err := q.room.Acquire(ctx, q.weigh(p)); err != nil {
		return err
	}
	return send(ctx, q.pieces, p)
}

// take is called with each piece received.
func (q *queue) take(p *piece) *piece {
	q.room.Release(q.weigh(p))
	return p
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read fetches ranges and decodes their chunks on several cores, and queues
// the pieces in the order fetched.
func (w *Writer) read(ctx context.Context, ranges []source.Range, streams map[source.Partition]int32, q *queue) (err error) {
	workers := min(runtime.GOMAXPROCS(0), 1+int(w.budget)>>25, 8)
	idle := make(chan decoder, workers)
	for range workers {
		idle <- w.newDecoder()
	}
	const usualChunk = 512 << 10
	fetched := make(chan *source.Chunk, w.budget.fetch()/usualChunk) // keeps the decoders busy during the next fetch
	inOrder := make(chan chan *piece, 2*workers-2)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(fetched)
		err = w.fetch(ctx, ranges, func(chunk *source.Chunk) error { return send(ctx, fetched, chunk) })
	})
	running.Go(func() {
		for decoded := range inOrder {
			for p := range decoded {
				_ = q.put(ctx, p) // fails only once the context has ended
			}
		}
	})
	for chunk := range fetched {
		d, decoded := <-idle, make(chan *piece, 2)
		running.Go(func() {
			defer close(decoded)
			d.decodeChunk(ctx, chunk, streams[chunk.From.Partition], w.pieceSize(), decoded)
			idle <- d
		})
		inOrder <- decoded
	}
	close(inOrder)
	running.Wait()
	return err
}

func (w *Writer) fetch(ctx context.Context, ranges []source.Range, deliver func(*source.Chunk) error) error {
	if !w.loading() {
		return w.Source.Read(ctx, ranges, w.budget.fetch(), deliver)
	}
	// A key's events share a partition, so one partition at a time writes each row once.
	for i := range ranges {
		if err := w.Source.Read(ctx, ranges[i:i+1], w.budget.fetch(), deliver); err != nil {
			return err
		}
	}
	return nil
}

// pieceSize is smaller under a rate limit, so that rows are written in an even flow.
func (w *Writer) pieceSize() int {
	const smallEvent = 200
	if w.limiter != nil {
		return min(w.budget.piece(), w.limiter.Burst()*smallEvent)
	}
	return w.budget.piece()
}

func (d decoder) decodeChunk(ctx context.Context, chunk *source.Chunk, stream int32, pieceSize int, out chan<- *piece) {
	const usualGrowth = 4 // from compressed records to events
	p := newPiece(usualGrowth*chunk.Size(), pieceSize)
	next := chunk.From.Offset
	err := chunk.Each(func(rec *schema.Record, unreadable error) error {
		next = rec.Offset
		if p.size() >= pieceSize {
			p.chunk, p.next = chunk, next
			full := p
			p = newPiece(pieceSize, pieceSize)
			if err := send(ctx, out, full); err != nil {
				return err
			}
		}
		return d.add(ctx, p, rec, stream, unreadable)
	})
	if err == nil {
		next = chunk.Next.Offset
	}
	p.chunk, p.next, p.stop = chunk, next, err
	_ = send(ctx, out, p) // fails only once the context has ended
}
