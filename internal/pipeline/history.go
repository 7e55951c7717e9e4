package pipeline

import (
	"fmt"
	"time"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// IncompleteError refuses a first build from a log that has lost its start.
type IncompleteError struct {
	Projection string
	Log        source.Log
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("refused: offsets 0-%d of %s have expired, so a first build would look healthy and be incomplete. "+
		"Declare PartialHistory, bring the old rows with `import %[3]s`, or accept the loss with `replay %[3]s --trust-log`",
		e.Log.Start-1, e.Log.Partition, e.Projection)
}

// CheckWhole refuses logs that a first build cannot read from their start.
func (e *Engine) CheckWhole(logs []source.Log) error {
	for _, log := range logs {
		if log.Start > 0 && log.Expires && !e.Model.PartialHistory {
			return &IncompleteError{e.Model.Name, log}
		}
	}
	return nil
}

// LostHistory says why reading cannot go on from a checkpoint, as far as the
// log's description shows. It returns nil if it can.
func LostHistory(c store.Checkpoint, log source.Log) *source.HistoryError {
	switch {
	case c.TopicID != log.TopicID:
		return historyError(c.Position, log, source.Recreated)
	case c.Retired:
		return historyError(c.Position, log, source.Truncated)
	case c.Offset < log.Start && log.Expires:
		return historyError(c.Position, log, source.Expired)
	}
	return nil
}

func historyError(at source.Position, log source.Log, cause source.Cause) *source.HistoryError {
	return &source.HistoryError{Position: at, Cause: cause, Start: log.Start, End: log.End}
}

// mayCross refuses to read over offsets that compaction removed, if it may have
// had time to remove a tombstone for a row that the generation holds.
func (w *Writer) mayCross(c *cursor) error {
	allowed := c.DeleteRetention
	if w.Generation.State == store.Building {
		// Or a topic that keeps tombstones for only moments could never be built.
		allowed = max(allowed, time.Minute)
	}
	if w.SkipLost || !c.Compacted || c.at.Offset == 0 || time.Since(c.committed.CurrentAt) <= allowed {
		return nil
	}
	return historyError(c.at, c.Log, source.Compacted)
}
