package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Difference is one key on which the served generation and the log disagree.
type Difference struct {
	Kind    string // missing, extra, different; or imported or older for a row that the log cannot vouch for
	Key     []string
	Columns []string // for a different row
}

// Compare visits the differences between a generation (s in its SQL) and a
// scratch table built from the log (l), in key order. A row is older if it came
// from before its stream's offset in starts, or from another stream; with no
// starts none is. Keys that the log changed past the checkpoints are left out.
func (tx *Tx) Compare(ctx context.Context, g *Generation, log *Table, starts map[int32]int64, visit func(Difference)) error {
	older := "false"
	if starts != nil {
		var kept strings.Builder
		for stream, start := range starts {
			fmt.Fprintf(&kept, " OR s._ratchet_stream = %d AND s._ratchet_offset >= %d", stream, start)
		}
		older = "NOT (false" + kept.String() + ")"
	}
	shape := g.Shape
	values := shape.Columns
	key := columnList("", shape.Key)
	logIsBehind := "coalesce(l._ratchet_version <= s._ratchet_version, s._ratchet_deleted IS NOT NULL)"
	tx.planForScans()
	// A temporary table gets no statistics unless asked.
	tx.set("default_statistics_target", "1")
	tx.queue("ANALYZE " + log.relation)
	rows, err := tx.query(ctx, `SELECT CASE
			WHEN s._ratchet_stream = 0 AND `+logIsBehind+` THEN 'imported'
			WHEN `+older+` AND `+logIsBehind+` THEN 'older'
			WHEN s._ratchet_deleted IS NOT FALSE THEN 'missing'
			WHEN l._ratchet_deleted IS NOT FALSE THEN 'extra'
			ELSE 'different' END, `+textArray("", shape.Key)+`,
			CASE WHEN NOT (s._ratchet_deleted OR l._ratchet_deleted) THEN array_remove(ARRAY[`+
		list(values, func(c Column) string {
			return "CASE WHEN " + differs("s", "l", c) + " THEN " + literal(c.Name) + " END"
		})+`], NULL) END
		FROM `+g.Relation()+` s FULL JOIN `+log.relation+` l USING (`+key+`)
		WHERE CASE WHEN NOT (s._ratchet_deleted OR l._ratchet_deleted)
			THEN `+join(values, " OR ", func(c Column) string { return differs("s", "l", c) })+`
			ELSE coalesce(NOT s._ratchet_deleted OR NOT l._ratchet_deleted, false) END
		AND `+beyond(g, "l._ratchet_")+` IS NOT TRUE AND `+beyond(g, "l._ratchet_tombstone_")+` IS NOT TRUE
		ORDER BY `+key)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		difference, err := pgx.RowToStructByPos[Difference](rows)
		if err != nil {
			return err
		}
		visit(difference)
	}
	return rows.Err()
}
