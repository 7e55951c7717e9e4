// Package pipeline takes events from the log to a generation: fetch, decode,
// fold by the ordering rule, write. The service, rebuilds, redrives, imports
// and the test kit all run on it.
//
// A batch looks up the stored state of its keys, judges every event in Go, and
// writes only the rows that changed, each on condition that it is still as it
// was read. Duplicate and stale events therefore cost no write at all.
package pipeline

import (
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// Engine is one projection, with all that it runs on.
type Engine struct {
	Model          *model.Model
	Store          *store.Store
	Source         *source.Client
	Logger         hclog.Logger
	MaxEventBytes  int
	MaxDeadLetters int
	// Leaders is shared by a process's projections. Each lease takes a connection,
	// and too many at once would leave none to work with.
	Leaders *semaphore.Weighted
	// Retried is told of each failure that is going to be retried.
	Retried func(error)
}

// Counts is what became of some events.
type Counts struct {
	Applied   int64 `json:"applied"`
	Deleted   int64 `json:"deleted"`
	Duplicate int64 `json:"duplicate"`
	Stale     int64 `json:"stale"`
	Conflict  int64 `json:"conflict"` // parked as well, and not counted again under Parked
	Parked    int64 `json:"parked"`
	Ignored   int64 `json:"ignored"` // by the declaration, an exclusion or an erasure
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	*c = Counts{
		c.Applied + other.Applied, c.Deleted + other.Deleted, c.Duplicate + other.Duplicate, c.Stale + other.Stale,
		c.Conflict + other.Conflict, c.Parked + other.Parked, c.Ignored + other.Ignored,
	}
}

// Total counts the events.
func (c Counts) Total() int64 {
	return c.Applied + c.Deleted + c.Duplicate + c.Stale + c.Conflict + c.Parked + c.Ignored
}

func (c *Counts) count(o rule.Outcome) {
	switch o {
	case rule.Applied:
		c.Applied++
	case rule.Deleted:
		c.Deleted++
	case rule.Duplicate:
		c.Duplicate++
	case rule.Stale:
		c.Stale++
	case rule.Conflict:
		c.Conflict++
	default:
		c.Parked++
	}
}

// Commit describes one batch after it was written.
type Commit struct {
	Counts
	Positions []source.Position // the checkpoints that it moved or confirmed
	Lag       int64             // offsets left in the writer's partitions, as of their last fetch
	Took      time.Duration
}

// Goal is how far to read one partition.
type Goal struct {
	source.Log
	Until int64
}

// Goals reads each log up to the offset that until gives.
func Goals(logs []source.Log, until func(source.Log) int64) []Goal {
	goals := make([]Goal, len(logs))
	for i, log := range logs {
		goals[i] = Goal{log, until(log)}
	}
	return goals
}

// End reads a log to the end that it had when it was described.
func End(log source.Log) int64 { return log.End }

// Forever follows a log.
func Forever(source.Log) int64 { return source.Forever }

// budget is a memory budget. Its shares add up to less than half, because the
// garbage collector lets the heap grow to twice what is live.
type budget int

func (b budget) fetch() int { return min(int(b)/64, 4<<20) }
func (b budget) piece() int { return min(max(int(b)/128, 32<<10), 1<<20) }
func (b budget) queue() int { return int(b) / 10 }
func (b budget) batch() int { return int(b) / 8 }
func (b budget) keys() int  { return int(b) / 4 } // while loading only

// PausedError means that a projection has all the dead letters that it may hold.
type PausedError struct {
	Projection string
	Limit      int
}

func (e *PausedError) Error() string {
	return fmt.Sprintf("paused at the limit of %d dead letters: `dead-letters retry %[2]s` or `dead-letters drop %[2]s` makes room", e.Limit, e.Projection)
}
