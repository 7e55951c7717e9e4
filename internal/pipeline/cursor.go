package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// cursor is a writer's place in one partition.
type cursor struct {
	Goal
	committed store.Checkpoint
	at        source.Position // what has been folded
}

func (c *cursor) atEnd() bool { return c.at.Offset >= c.End }

func (c *cursor) arrived() bool { return c.at.Offset >= min(c.End, c.Until) }

// Starts gives the offset at which each log began when it was last read.
func (w *Writer) Starts() map[source.Partition]int64 {
	starts := map[source.Partition]int64{}
	for partition, c := range w.cursors {
		starts[partition] = c.Start
	}
	return starts
}

// checkpoints reads the generation's checkpoints, and makes one for each log that has none.
func (w *Writer) checkpoints(ctx context.Context, tx *store.Tx, logs []source.Log) (map[source.Partition]store.Checkpoint, error) {
	checkpoints, err := store.Checkpoints(ctx, w.querier(tx), w.Generation)
	unread := slices.DeleteFunc(slices.Clone(logs), func(log source.Log) bool { return checkpoints[log.Partition].Stream != 0 })
	if err != nil || len(unread) == 0 {
		return checkpoints, err
	}
	first := len(checkpoints) == 0
	if first && !w.SkipLost {
		if err := w.CheckWhole(logs); err != nil {
			return nil, err
		}
	}
	start := func(tx *store.Tx) error {
		for _, log := range unread {
			// A partition added later is read from 0, so that any loss from it is noticed.
			at := source.Position{Partition: log.Partition, TopicID: log.TopicID}
			if first {
				at.Offset = log.Start
			}
			tx.Start(w.Generation, at)
		}
		return nil
	}
	if tx != nil {
		err = start(tx)
	} else {
		err = w.Store.Transact(ctx, start)
	}
	if err != nil {
		return nil, err
	}
	return store.Checkpoints(ctx, w.querier(tx), w.Generation)
}

func (w *Writer) querier(tx *store.Tx) store.Querier {
	if tx == nil {
		return w.Store
	}
	return tx
}

// scratchCheckpoints reads the generation's streams from their start, or from
// where the scratch table has got to.
func (w *Writer) scratchCheckpoints(ctx context.Context, tx *store.Tx) (map[source.Partition]store.Checkpoint, error) {
	checkpoints, err := store.Checkpoints(ctx, tx, w.Generation)
	for partition, c := range checkpoints {
		if c.Offset, c.Epoch = 0, -1; w.cursors[partition] != nil {
			c = w.cursors[partition].committed
		}
		checkpoints[partition] = c
	}
	return checkpoints, err
}

// place puts a cursor at each goal's checkpoint, and gives the ranges left to read.
func (w *Writer) place(ctx context.Context, tx *store.Tx, goals []Goal) ([]source.Range, error) {
	logs := make([]source.Log, len(goals))
	for i, goal := range goals {
		logs[i] = goal.Log
	}
	var checkpoints map[source.Partition]store.Checkpoint
	var err error
	if w.scratch {
		checkpoints, err = w.scratchCheckpoints(ctx, tx)
	} else {
		checkpoints, err = w.checkpoints(ctx, tx, logs)
	}
	if err != nil {
		return nil, err
	}
	w.cursors = make(map[source.Partition]*cursor, len(goals))
	var ranges []source.Range
	for _, goal := range goals {
		checkpoint := checkpoints[goal.Partition]
		c := &cursor{Goal: goal, committed: checkpoint, at: checkpoint.Position}
		if err := w.checkHistory(ctx, c); err != nil {
			return nil, err
		}
		w.cursors[goal.Partition] = c
		if c.at.Offset < goal.Until {
			ranges = append(ranges, source.Range{Position: c.at, Until: goal.Until})
		}
	}
	return ranges, nil
}

func (w *Writer) checkHistory(ctx context.Context, c *cursor) error {
	if lost := LostHistory(c.committed, c.Log); lost != nil && (lost.Cause != source.Expired || !w.SkipLost) {
		return lost
	}
	if c.at.Offset < c.Start {
		if err := w.mayCross(c); err != nil {
			return err
		}
		c.at.Offset, c.at.Epoch = c.Start, -1
	}
	if c.at.Offset > c.End && c.at.Offset >= c.Until && !w.SkipLost {
		// Nothing will be fetched to show whether the log has shrunk, or its description is just old.
		return w.Source.Check(ctx, c.at)
	}
	return nil
}

// skipExpired moves a goal's start past events that left the log during the
// read, and reports whether reading may go on from there.
func (w *Writer) skipExpired(err error, goals []Goal) bool {
	lost, ok := errors.AsType[*source.HistoryError](err)
	if !ok || lost.Cause != source.Expired {
		return false
	}
	i := slices.IndexFunc(goals, func(g Goal) bool { return g.Partition == lost.Partition })
	if goals[i].Start >= lost.Start || goals[i].Expires && !w.SkipLost {
		return false
	}
	goals[i].Start = lost.Start
	return true
}
