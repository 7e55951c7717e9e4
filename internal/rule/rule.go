// Package rule is the ordering rule: what one event does to one stored row.
// The service, rebuilds, redrives, imports and the test kit all ask it.
package rule

import (
	"bytes"
	"cmp"

	"github.com/ratchet/ratchet/internal/model"
)

// Imported is the stream of rows that came from a query and not from the log.
const Imported = 0

// Place is where an event stands. A stream is one partition of one life of a
// topic, so offsets are comparable only within a stream.
type Place struct {
	Stream int32
	Offset int64
}

// State is what a generation holds for one key.
type State struct {
	Exists     bool
	Deleted    bool
	Tombstoned bool   // deleted by a tombstone, with no versioned event applied since
	Version    []byte // empty is below every version
	Row        []byte // needed only to settle a tie; see NeedsRow
	From       Place  // the event that gave the version
	Tombstone  Place  // the last tombstone, remembered even if the row came back; zero if none
}

// Outcome is what became of an event.
type Outcome uint8

// The outcomes. Those from Conflict on park the event.
const (
	Applied Outcome = iota
	Deleted
	Duplicate
	Stale
	Conflict
	AfterTombstone
	UnorderedTombstone
)

// Changes reports whether the event replaces the stored state.
func (o Outcome) Changes() bool { return o <= Deleted }

// Parks reports whether the event becomes a dead letter.
func (o Outcome) Parks() bool { return o >= Conflict }

// Rule is the ordering rule for one projection.
type Rule struct {
	Model *model.Model
	// Retired holds the streams of topics since recreated or truncated. All
	// their events came before those of any current stream.
	Retired map[int32]bool
}

// NeedsRow reports whether Judge would have to read s.Row, which is missing.
func NeedsRow(s *State, c *model.Change) bool {
	return len(s.Row) == 0 && s.Exists && !s.Deleted && c.Op == model.Upsert && bytes.Equal(c.Version, s.Version)
}

// Judge says what the change at a place does to the state, and alters nothing.
func (r *Rule) Judge(s *State, c *model.Change, at Place) Outcome {
	switch {
	case !s.Exists:
		return winner(c)
	case s.Tombstone != Place{} && r.before(at, s.Tombstone):
		return Stale
	case c.Op == model.Tombstone:
		return r.judgeTombstone(s, at)
	}
	order := bytes.Compare(c.Version, s.Version)
	switch {
	case order > 0:
		return winner(c)
	case s.Tombstoned && r.Model.VersionsRestart && r.before(s.Tombstone, at):
		return winner(c)
	case order == 0 && c.Op == model.Delete && s.Deleted && !s.Tombstoned:
		return Duplicate
	case order == 0 && c.Op == model.Delete:
		return Deleted
	case s.Tombstoned:
		return AfterTombstone
	case order < 0 || s.Deleted:
		return Stale
	case r.Model.SameContent(c.Row, s.Row):
		return Duplicate
	default:
		return Conflict
	}
}

func (r *Rule) judgeTombstone(s *State, at Place) Outcome {
	switch {
	case r.before(at, s.From):
		return Stale
	case at != s.From && !r.before(s.From, at):
		return UnorderedTombstone
	case at == s.Tombstone:
		return Duplicate
	default:
		return Deleted
	}
}

func winner(c *model.Change) Outcome {
	if c.Op == model.Upsert {
		return Applied
	}
	return Deleted
}

// before reports whether a is known to come before b. Places in two current
// streams have no order.
func (r *Rule) before(a, b Place) bool {
	if a.Stream == b.Stream {
		return a.Offset < b.Offset
	}
	return cmp.Less(r.era(a), r.era(b))
}

func (r *Rule) era(p Place) int {
	switch {
	case p.Stream == Imported:
		return 0
	case r.Retired[p.Stream]:
		return 1
	default:
		return 2
	}
}

// Take replaces the state with a change that won. It copies the change's bytes
// into the state's own slices, reusing their capacity.
func (s *State) Take(c *model.Change, at Place) {
	s.Deleted, s.Tombstoned = c.Op != model.Upsert, c.Op == model.Tombstone
	s.Row = s.Row[:0]
	if !s.Deleted {
		s.Row = append(s.Row, c.Row...)
	}
	if s.Tombstoned {
		s.Tombstone = at
	} else {
		s.Version = append(s.Version[:0], c.Version...)
	}
	if !s.Tombstoned || !s.Exists {
		s.From = at
	}
	s.Exists = true
}

// Fault explains an outcome that parks its event.
func (r *Rule) Fault(o Outcome, s *State, c *model.Change) *model.Fault {
	fault := &model.Fault{Key: bytes.Clone(c.Key)}
	switch o {
	case Conflict:
		fault.Reason = "conflict"
		fault.Detail = "version " + r.Model.VersionText(c.Version) + " is already stored with other content"
	case AfterTombstone:
		fault.Reason = "after-tombstone"
		fault.Detail = "version " + r.Model.VersionText(c.Version) + " follows a tombstone at version " + r.Model.VersionText(s.Version) +
			": a late duplicate, or a counter that restarted (if so, declare VersionsRestart)"
	default:
		fault.Reason = "unordered-tombstone"
		fault.Detail = "the row came from another partition, so the tombstone has no order against it"
	}
	return fault
}
