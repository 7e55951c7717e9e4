package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/store"
)

// begin starts a batch and its transaction, unless one is under way.
func (p *pass) begin() {
	if p.tx != nil {
		return
	}
	p.batch.reset()
	p.began, p.room, p.guessed = time.Now(), -1, false
	if p.tx = p.outer; p.tx == nil {
		p.tx = p.Store.Begin(store.ReadCommitted)
	}
	if !p.scratch {
		// Writers that met on a key take turns for a while, so that each gets through.
		p.tx.Enter(p.Generation, p.amendments.Count, p.began.Before(p.aloneUntil))
	}
}

func (p *pass) abort(ctx context.Context) {
	if p.tx != nil && p.outer == nil {
		p.tx.Rollback(ctx)
	}
	p.tx = nil
}

// commit writes the batch with its checkpoints: those that moved, or all if confirming.
func (p *pass) commit(ctx context.Context, confirm bool) error {
	p.begin()
	defer p.abort(ctx)
	moves := p.moves(confirm)
	if !p.scratch {
		// First, so that of two writers on the same events the second stops here.
		p.tx.Move(p.Generation, moves)
		if err := p.tx.Park(ctx, p.Generation, p.batch.letters); err != nil {
			return err
		}
	}
	if err := p.table.Write(ctx, p.tx, p.batch.changed); err != nil {
		return err
	}
	finish := p.tx.Commit
	if p.outer != nil {
		finish = p.tx.Send
	}
	if err := finish(ctx); err != nil {
		return err
	}
	p.abort(ctx)
	p.committed(moves, confirm)
	return p.throttle(ctx)
}

func (p *pass) moves(confirm bool) []store.Move {
	// A process that was suspended has not yet fetched what it missed.
	awake := time.Since(p.confirmed) < 3*confirmInterval
	var moves []store.Move
	for _, c := range p.cursors {
		if confirm || c.at != c.committed.Position {
			moves = append(moves, store.Move{From: c.committed, To: c.at, Current: awake && c.atEnd()})
		}
	}
	slices.SortFunc(moves, func(a, b store.Move) int { return int(a.From.Stream - b.From.Stream) })
	return moves
}

func (p *pass) committed(moves []store.Move, confirm bool) {
	now := time.Now()
	report := Commit{Counts: p.batch.counts, Took: now.Sub(p.began)}
	for _, move := range moves {
		c := p.cursors[move.To.Partition]
		if c.committed.Position = move.To; move.Current {
			c.committed.CurrentAt = now
		}
		report.Positions = append(report.Positions, move.To)
	}
	for _, c := range p.cursors {
		report.Lag += max(c.End-c.at.Offset, 0)
	}
	if confirm {
		p.confirmed = now
	}
	if p.isFull() {
		p.batchLimit = min(2*p.batchLimit, p.budget.batch())
	}
	if len(p.batch.letters) > 0 {
		first := p.batch.letters[0]
		p.Logger.Warn("parked events", "count", len(p.batch.letters),
			"topic", first.Topic, "partition", first.Partition, "offset", first.Offset, "reason", first.Reason)
	}
	if p.OnCommit != nil {
		p.OnCommit(report)
	}
}

// throttle waits, outside any transaction, until the rows just written are paid for.
func (p *pass) throttle(ctx context.Context) error {
	if p.limiter == nil || p.outer != nil {
		return nil
	}
	for owed := len(p.batch.changed); owed > 0; owed -= p.limiter.Burst() {
		if err := p.limiter.WaitN(ctx, min(owed, p.limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) lookup(ctx context.Context, rows []*store.Row, content bool, find func([]byte) *store.Row) error {
	if p.loading() {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row *store.Row) bool { return !row.Exists && p.keys.add(row.Key) })
	}
	if len(rows) == 0 {
		return nil
	}
	if p.table.HasKey && p.outer == nil && p.cursors != nil && !rows[0].Exists && p.novelty.expectsNewKeys() {
		p.guessed = true
		return nil
	}
	if !p.table.HasKey {
		if err := p.table.AddKey(ctx, p.tx); err != nil {
			return err
		}
	}
	return p.table.Lookup(ctx, p.tx, rows, content, find)
}

// vet runs before folding, so that a rejected event is as if never sent.
func (p *pass) vet(ctx context.Context, pieces []*piece) error {
	thorough := time.Now().Before(p.thoroughUntil)
	if !thorough && !p.table.NeedsVetting() {
		return nil
	}
	var events []*event
	for _, piece := range pieces {
		for i := range piece.events {
			if e := &piece.events[i]; e.Op == model.Upsert || thorough && e.Op != model.Ignore {
				events = append(events, e)
			}
		}
	}
	if len(events) == 0 {
		return nil
	}
	space, rows := make([]store.Row, len(events)), make([]*store.Row, len(events))
	for i, e := range events {
		space[i] = store.Row{Key: e.Key, State: rule.State{Deleted: e.Op != model.Upsert, Row: e.Row, Version: e.Version}}
		rows[i] = &space[i]
	}
	causes, err := p.table.Vet(ctx, p.tx, rows, thorough)
	for i := 0; len(causes) > 0 && i < len(rows); i++ {
		if cause, rejected := causes[rows[i]]; rejected {
			events[i].reject(cause)
		}
	}
	return err
}
