package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/ratchet/ratchet/internal/source"
)

// Amendments are the standing decisions that change how the log is read.
type Amendments struct {
	Count      int64 // changes whenever the rest does
	Retired    map[int32]bool
	Exclusions []Exclusion
	Erasures   []Erasure
}

// Exclusion is a run of events that do not count.
type Exclusion struct {
	source.Partition
	Stream      int32
	First, Last int64
}

// Erasure is a key that is never stored again.
type Erasure struct {
	Columns []string
	Key     []string
}

// ReadAmendments reads a projection's amendments, or returns known if they have not changed.
func ReadAmendments(ctx context.Context, q Querier, projection string, known *Amendments) (*Amendments, error) {
	count, err := value[int64](ctx, q, "SELECT amendments FROM _ratchet.projections WHERE name = $1", projection)
	if err != nil || known != nil && known.Count == count {
		return known, err
	}
	a := &Amendments{Count: count, Retired: map[int32]bool{}}
	if count == 0 {
		return a, nil
	}
	retired, err := collect(ctx, q, pgx.RowTo[int32], "SELECT id FROM _ratchet.streams WHERE projection = $1 AND retired", projection)
	if err != nil {
		return nil, err
	}
	for _, stream := range retired {
		a.Retired[stream] = true
	}
	a.Exclusions, err = collect(ctx, q, pgx.RowToStructByPos[Exclusion], `SELECT topic, partition, stream, first_offset, last_offset
		FROM _ratchet.exclusions e JOIN _ratchet.streams s ON s.id = stream WHERE e.projection = $1 ORDER BY 1, 2, 4`, projection)
	if err != nil {
		return nil, err
	}
	a.Erasures, err = collect(ctx, q, pgx.RowToStructByPos[Erasure], "SELECT columns, key FROM _ratchet.erasures WHERE projection = $1", projection)
	return a, err
}

// Exclude records that the events from a position to an offset do not count.
func (s *Store) Exclude(ctx context.Context, p *Projection, first source.Position, last int64) error {
	projection := p.Name
	return s.Transact(ctx, func(tx *Tx) error {
		tx.queue("INSERT INTO _ratchet.projections (name, view_schema) VALUES ($1, $2) ON CONFLICT DO NOTHING", projection, p.ViewSchema)
		tx.amend(projection)
		tx.addStream(projection, first)
		tx.queue(`INSERT INTO _ratchet.exclusions (projection, stream, first_offset, last_offset)
			SELECT projection, id, $5, $6 FROM _ratchet.streams WHERE `+currentStream+` ON CONFLICT DO NOTHING`,
			projection, first.Topic, first.TopicID, first.Index, first.Offset, last)
		tx.restartBuilding(projection)
		return nil
	})
}

// Readmit takes back an exclusion.
func (s *Store) Readmit(ctx context.Context, projection string, e Exclusion) error {
	return s.Transact(ctx, func(tx *Tx) error {
		tx.amend(projection)
		tx.queue("DELETE FROM _ratchet.exclusions WHERE (stream, first_offset, last_offset) = ($1, $2, $3)", e.Stream, e.First, e.Last)
		tx.restartBuilding(projection)
		return nil
	})
}

// restartBuilding expires a generation that was being built under other exclusions.
func (tx *Tx) restartBuilding(projection string) {
	tx.queue(`UPDATE _ratchet.generations g SET state = 'expired' WHERE projection = $1 AND state = 'building'
		AND EXISTS (SELECT FROM _ratchet.checkpoints WHERE (projection, generation) = (g.projection, g.number))`, projection)
}

// excluded is SQL for whether a row owes its version or its tombstone to an excluded event.
func excluded(alias string) string {
	return fmt.Sprintf(`EXISTS (SELECT FROM _ratchet.exclusions x WHERE
		x.stream = %[1]s._ratchet_stream AND %[1]s._ratchet_offset BETWEEN x.first_offset AND x.last_offset OR
		x.stream = %[1]s._ratchet_tombstone_stream AND %[1]s._ratchet_tombstone_offset BETWEEN x.first_offset AND x.last_offset)`, alias)
}

// CountExcluded counts the rows of a generation that excluded events wrote.
func (s *Store) CountExcluded(ctx context.Context, g *Generation) (count int64, err error) {
	err = s.Transact(ctx, func(tx *Tx) error {
		counts, err := collectSlowly(ctx, tx, pgx.RowTo[int64], "SELECT count(*) FROM "+g.Relation()+" t WHERE "+excluded("t"))
		if err == nil {
			count = counts[0]
		}
		return err
	})
	return count, err
}

// Erase removes a key from every generation and from the dead letters, and
// records it so that it is never stored again. The key comes as text, one part
// for each of the served generation's key columns, and encoded.
func (s *Store) Erase(ctx context.Context, served *Generation, key []string, encoded []byte) (rows, letters int64, err error) {
	projection, shape := served.Projection, served.Shape
	err = s.Transact(ctx, func(tx *Tx) error {
		tx.amend(projection)
		_, err := tx.exec(ctx, "INSERT INTO _ratchet.erasures (projection, columns, key) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
			projection, shape.Key, key)
		if err != nil {
			return err
		}
		generations, err := collect(ctx, tx, pgx.RowToStructByNameLax[Generation],
			`SELECT projection, number, state, table_name AS "table", shape FROM _ratchet.generations WHERE projection = $1`, projection)
		if err != nil {
			return err
		}
		for _, g := range generations {
			erased, err := tx.eraseFrom(ctx, &g, shape, key)
			if rows += erased; err != nil {
				return err
			}
		}
		// Where a letter has no row key, or perhaps another revision's, its record key decides.
		letters, err = tx.exec(ctx, `DELETE FROM _ratchet.dead_letters WHERE projection = $1 
			AND (row_key = $2 OR record_key = $3 AND (row_key IS NULL OR parked_by <> $4))`,
			projection, encoded, []byte(strings.Join(key, ",")), served.Number)
		return err
	})
	return rows, letters, err
}

func (tx *Tx) eraseFrom(ctx context.Context, g *Generation, shape Shape, key []string) (int64, error) {
	if !g.Shape.has(shape.Key...) {
		if g.State == Served {
			return 0, obstacle("a revision with another key has just been cut over to: use its binary")
		}
		// The key's rows cannot be told from the rest, so the whole generation goes.
		tx.queue("UPDATE _ratchet.generations SET state = 'expired' WHERE " + g.where())
		_, err := tx.exec(ctx, "DELETE FROM "+g.Relation())
		return 0, err
	}
	return tx.exec(ctx, "DELETE FROM "+g.Relation()+" WHERE "+g.Shape.matching(shape, key))
}

// matching is SQL for the rows whose columns equal another shape's key, given as text.
func (s Shape) matching(other Shape, key []string) string {
	return join(other.Key, " AND ", func(name string) string {
		column := quote(name)
		if !s.sameType(other, name) {
			column += "::text"
		}
		return column + " = " + literal(key[slices.Index(other.Key, name)])
	})
}
