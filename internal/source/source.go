// Package source is all of Ratchet's dealings with Kafka: it describes logs,
// reads their committed records, and shares partitions out over a group.
//
// kafka-go makes the connections and runs the group protocol, but does not
// read the records. Its readers deliver aborted transactions and markers,
// confuse an empty value with a tombstone, stick at a compacted tail, and skip
// lost history in silence. So requests are encoded with kmsg and sent through
// kafka-go's Transport, and record batches come back as bytes.
package source

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// String returns "topic/3".
func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(int(p.Index)) }

func (p Partition) compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Index, q.Index))
}

// Position is a place in a log, with what it takes to tell later whether the
// log is still the same one.
type Position struct {
	Partition
	TopicID uuid.UUID // zero if the broker has no topic ids
	Offset  int64     // the next to read
	Epoch   int32     // leader epoch of the batch that holds Offset-1, or -1 if unknown
}

const unknownEpoch = -1

// Log is the state of one partition.
type Log struct {
	Partition
	TopicID         uuid.UUID
	Start, End      int64         // End is the last stable offset
	Compacted       bool          // cleanup.policy includes compact
	Expires         bool          // cleanup.policy includes delete
	DeleteRetention time.Duration // how long compaction keeps a tombstone
}

// Forever is the Until of a Range that follows the log.
const Forever = math.MaxInt64

// Range is the offsets from Position up to, and not including, Until.
type Range struct {
	Position
	Until int64
}
