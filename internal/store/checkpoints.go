package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ratchet/ratchet/internal/source"
)

// Checkpoint is how far a generation has read one partition.
type Checkpoint struct {
	source.Position
	Stream  int32
	Retired bool // the log that it counts offsets in is gone
	// CurrentAt is when it was last at the partition's end, or else first made.
	CurrentAt time.Time
}

// Checkpoints reads a generation's checkpoints.
func Checkpoints(ctx context.Context, q Querier, g *Generation) (map[source.Partition]Checkpoint, error) {
	all, err := collect(ctx, q, func(row pgx.CollectableRow) (c Checkpoint, err error) {
		var age int64 // not a time, as the two clocks may differ
		err = row.Scan(&c.Topic, &c.Index, &c.TopicID, &c.Offset, &c.Epoch, &c.Stream, &c.Retired, &age)
		c.CurrentAt = time.Now().Add(-time.Duration(age))
		return c, err
	}, `SELECT c.topic, c.partition, topic_id, next_offset, leader_epoch, stream, retired, (extract(epoch FROM clock_timestamp() - current_at) * 1e9)::bigint
		FROM _ratchet.checkpoints c JOIN _ratchet.streams s ON s.id = stream WHERE c.projection = $1 AND generation = $2`,
		g.Projection, g.Number)
	checkpoints := make(map[source.Partition]Checkpoint, len(all))
	for _, c := range all {
		checkpoints[c.Partition] = c
	}
	return checkpoints, err
}

// Start gives a generation a checkpoint on a partition, unless it has one.
func (tx *Tx) Start(g *Generation, at source.Position) {
	tx.addStream(g.Projection, at)
	tx.queue(`INSERT INTO _ratchet.checkpoints (projection, generation, topic, partition, stream, next_offset)
		SELECT projection, $5, topic, partition, id, $6 FROM _ratchet.streams WHERE `+currentStream+` ON CONFLICT DO NOTHING`,
		g.Projection, at.Topic, at.TopicID, at.Index, g.Number, at.Offset)
}

const currentStream = "(projection, topic, topic_id, partition) = ($1, $2, $3, $4) AND NOT retired"

func (tx *Tx) addStream(projection string, at source.Position) {
	tx.queue(`INSERT INTO _ratchet.streams (projection, topic, topic_id, partition) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		projection, at.Topic, at.TopicID, at.Index)
}

// Move is one checkpoint's step.
type Move struct {
	From    Checkpoint
	To      source.Position
	Current bool // To is the end of the partition
}

// Move moves checkpoints by compare-and-set. The transaction fails as moved
// unless each stands where its move starts.
func (tx *Tx) Move(g *Generation, moves []Move) {
	if len(moves) == 0 {
		return
	}
	array := func(element func(Move) any) string {
		return "{" + list(moves, func(m Move) string { return fmt.Sprint(element(m)) }) + "}"
	}
	tx.queue(`WITH moved AS (
			UPDATE _ratchet.checkpoints c SET next_offset = m.next, leader_epoch = m.epoch, current_at = CASE WHEN m.current THEN now() ELSE current_at END
			FROM unnest($3::text[], $4::integer[], $5::integer[], $6::bigint[], $7::bigint[], $8::integer[], $9::boolean[]) m (topic, partition, stream, was, next, epoch, current)
			WHERE (projection, generation, c.topic, c.partition, c.stream, next_offset) = ($1, $2, m.topic, m.partition, m.stream, m.was) RETURNING 1)
		SELECT _ratchet.expect(count(*) = $10, '`+codeMoved+`') FROM moved`,
		g.Projection, g.Number,
		array(func(m Move) any { return `"` + m.From.Topic + `"` }), // Kafka allows no quote or backslash in a topic's name
		array(func(m Move) any { return m.From.Index }),
		array(func(m Move) any { return m.From.Stream }),
		array(func(m Move) any { return m.From.Offset }),
		array(func(m Move) any { return m.To.Offset }),
		array(func(m Move) any { return m.To.Epoch }),
		array(func(m Move) any { return m.Current }),
		len(moves))
}

// Retire records that the logs behind these streams are gone, so that offsets
// in their successors are not compared with theirs.
func (s *Store) Retire(ctx context.Context, projection string, streams []int32) error {
	return s.Transact(ctx, func(tx *Tx) error {
		tx.amend(projection)
		for _, stream := range streams {
			tx.queue("UPDATE _ratchet.streams SET retired = true WHERE id = $1", stream)
		}
		return nil
	})
}
