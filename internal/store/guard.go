package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Finding is one way in which a generation falls short of the served one.
type Finding string

// The findings.
const (
	Lost       Finding = "lost"       // a visible row is absent or deleted
	Lowered    Finding = "lowered"    // a row has a lower version
	Revived    Finding = "revived"    // a deleted row is visible
	Flipped    Finding = "flipped"    // a conflict is settled the other way
	Imported   Finding = "imported"   // an imported row is absent or older
	Remembered Finding = "remembered" // a delete is absent or older
	Buried     Finding = "buried"     // a tombstone is forgotten, or does not know the version that it deleted
)

// Pair compares the served generation (s in its SQL) with the next (n), within
// a snapshot in which the next has read at least as far.
type Pair struct{ Served, Next *Generation }

// CanCarry reports whether served rows mean anything in the next generation.
func (p Pair) CanCarry() bool {
	return slices.Equal(p.Served.Shape.Key, p.Next.Shape.Key) && slices.Equal(p.Served.Shape.Version, p.Next.Shape.Version) && p.versionsCompare()
}

func (p Pair) versionsCompare() bool {
	times := func(s Shape) string {
		return list(s.Version, func(name string) string {
			c, _ := s.column(name)
			return fmt.Sprint(strings.HasPrefix(strings.ToLower(c.Type), "time"))
		})
	}
	return times(p.Served.Shape) == times(p.Next.Shape)
}

// from joins each served row to its counterpart: by key, or if the key changed
// by the old key's columns, or failing that by the event that made the row.
func (p Pair) from() string {
	served, next := p.Served.Shape, p.Next.Shape
	relation, on := p.Next.Relation(), "(n._ratchet_stream, n._ratchet_offset) = (s._ratchet_stream, s._ratchet_offset)"
	if next.has(served.Key...) {
		on = join(served.Key, " AND ", func(name string) string {
			if served.sameType(next, name) {
				return "n." + quote(name) + " = s." + quote(name)
			}
			return "n." + quote(name) + "::text = s." + quote(name) + "::text"
		})
		if len(without(next.Key, served.Key)) > 0 {
			key := columnList("", served.Key)
			relation = "(SELECT DISTINCT ON (" + key + ") * FROM " + relation + " ORDER BY " + key + ", _ratchet_version DESC)"
		}
	}
	return p.Served.Relation() + " s LEFT JOIN " + relation + " n ON " + on
}

// beyond is SQL for whether a place is one that a generation has yet to read.
func beyond(g *Generation, prefix string) string {
	return fmt.Sprintf(`(%[1]sstream <> 0 AND %[1]soffset >= coalesce((SELECT next_offset FROM _ratchet.checkpoints
		WHERE projection = %[2]s AND generation = %[3]d AND stream = %[1]sstream), 0))`, prefix, literal(g.Projection), g.Number)
}

// differs is SQL for whether a column differs between two aliases.
func differs(a, b string, c Column) string {
	cast := ""
	switch base, array := strings.CutSuffix(strings.ToLower(c.Type), "[]"); {
	case base == "json" && !array:
		cast = "::jsonb"
	case slices.Contains([]string{"json", "jsonpath", "xml", "point", "polygon", "box", "circle", "path"}, base):
		cast = "::text" // these have no equality, or one of areas
	}
	return a + "." + quote(c.Name) + cast + " IS DISTINCT FROM " + b + "." + quote(c.Name) + cast
}

// missedTombstone holds if the next row is from before the served row's tombstone
// and has not met it. Its version then proves nothing, as versions may have restarted.
const missedTombstone = `n._ratchet_stream IN (0, s._ratchet_tombstone_stream) AND n._ratchet_offset < s._ratchet_tombstone_offset
	AND coalesce(n._ratchet_tombstone_offset, -1) < s._ratchet_tombstone_offset`

// findings is a query for the served rows that fall short, each with its _ratchet_finding.
func (p Pair) findings() string {
	higher, lower := "n._ratchet_version > s._ratchet_version", "n._ratchet_version < s._ratchet_version"
	if !p.versionsCompare() {
		higher, lower = "false", "false"
	}
	if p.Next.Shape.VersionsRestart {
		higher += " AND NOT n._ratchet_tombstoned" // what a tombstone holds is of a count that has ended
	}
	conflict := "false"
	if p.Served.Revision == p.Next.Revision {
		conflict = "(n._ratchet_stream, n._ratchet_offset) <> (s._ratchet_stream, s._ratchet_offset) AND (" +
			join(p.Next.Shape.Columns, " OR ", func(c Column) string { return differs("n", "s", c) }) + ")"
	}
	unlessImported := func(f Finding) string {
		if !p.CanCarry() {
			return literal(string(f))
		}
		return "CASE s._ratchet_stream WHEN 0 THEN 'imported' ELSE " + literal(string(f)) + " END"
	}
	sameEvents := join(bookkeeping, " AND ", func(name string) string { return "n." + name + " IS NOT DISTINCT FROM s." + name })
	return `SELECT s.*, CASE
		WHEN ` + excluded("s") + ` THEN NULL
		WHEN n._ratchet_deleted IS NULL AND s._ratchet_deleted THEN 'remembered'
		WHEN n._ratchet_deleted IS NULL THEN ` + unlessImported(Lost) + `
		WHEN ` + missedTombstone + ` THEN CASE
			WHEN s._ratchet_deleted AND n._ratchet_deleted THEN 'remembered' WHEN s._ratchet_deleted THEN 'revived'
			WHEN n._ratchet_deleted THEN 'lost' ELSE 'lowered' END
		WHEN ` + higher + ` THEN NULL
		WHEN ` + beyond(p.Served, "n._ratchet_tombstone_") + ` THEN CASE WHEN n._ratchet_tombstoned AND ` + lower + ` THEN 'buried' END
		WHEN s._ratchet_tombstoned AND ` + fmt.Sprint(p.Next.Shape.VersionsRestart) + ` AND ` + beyond(p.Served, "n._ratchet_") + ` THEN NULL
		WHEN s._ratchet_deleted AND NOT n._ratchet_deleted THEN 'revived'
		WHEN s._ratchet_deleted AND (` + lower + ` OR n._ratchet_tombstoned AND NOT s._ratchet_tombstoned) THEN 'remembered'
		WHEN n._ratchet_deleted AND NOT s._ratchet_deleted AND (` + lower + ` OR NOT ` + beyond(p.Served, "n._ratchet_") + `) THEN ` + unlessImported(Lost) + `
		WHEN ` + lower + ` THEN ` + unlessImported(Lowered) + `
		WHEN NOT n._ratchet_deleted AND ` + conflict + ` THEN ` + unlessImported(Flipped) + `
		WHEN n._ratchet_tombstone_stream IS NULL AND s._ratchet_tombstone_stream IS NOT NULL THEN 'buried'
		END AS _ratchet_finding FROM ` + p.from() + ` WHERE NOT (` + sameEvents + `)`
}

// Find counts the served rows that the next generation falls short of.
func (tx *Tx) Find(ctx context.Context, p Pair) (map[Finding]int64, error) {
	type count struct {
		Finding *Finding
		Rows    int64
	}
	tx.planForScans()
	if same, err := tx.sameEvents(ctx, p); same || err != nil {
		return nil, err
	}
	rows, err := collectSlowly(ctx, tx, pgx.RowToStructByPos[count], "SELECT _ratchet_finding, count(*) FROM ("+p.findings()+") f GROUP BY 1")
	counts := map[Finding]int64{}
	for _, row := range rows {
		if row.Finding != nil {
			counts[*row.Finding] = row.Rows
		}
	}
	return counts, err
}

// sameEvents reports whether both generations hold the same keys, made by the
// same events. That is the usual case, and two digests cost far less than a join.
func (tx *Tx) sameEvents(ctx context.Context, p Pair) (bool, error) {
	if !slices.Equal(p.Served.Shape.Key, p.Next.Shape.Key) {
		return false, nil
	}
	// Each hash seeds the next.
	hash := `hash_array_extended(ARRAY[_ratchet_version], hashint8extended(_ratchet_offset,
		hashint8extended(coalesce(_ratchet_tombstone_offset, -1), _ratchet_stream::bigint * 4 + _ratchet_deleted::integer * 2 + _ratchet_tombstoned::integer)))`
	for _, name := range p.Next.Shape.Key {
		hash = "hashtextextended(" + quote(name) + "::text, " + hash + ")"
	}
	digest := func(g *Generation) string {
		return "(SELECT ARRAY[count(*), bit_xor(" + hash + ")] FROM " + g.Relation() + ")"
	}
	same, err := collectSlowly(ctx, tx, pgx.RowTo[bool], "SELECT "+digest(p.Served)+" = "+digest(p.Next))
	return err == nil && same[0], err
}

// Sample gives the first few keys that have a finding.
func (tx *Tx) Sample(ctx context.Context, p Pair, f Finding, limit int) ([][]string, error) {
	tx.planForScans()
	key := p.Served.Shape.Key
	return collectSlowly(ctx, tx, pgx.RowTo[[]string], fmt.Sprintf("SELECT %s FROM (%s) f WHERE _ratchet_finding = %s ORDER BY %s LIMIT %d",
		textArray("", key), p.findings(), literal(string(f)), columnList("", key), limit))
}

func textArray(prefix string, names []string) string {
	return "ARRAY[" + list(names, func(name string) string { return prefix + quote(name) + "::text" }) + "]"
}

// Carry copies the served rows that have these findings into the next
// generation, and records the policy that asked for it.
func (tx *Tx) Carry(ctx context.Context, p Pair, findings []Finding, policy string) error {
	tx.planForScans()
	tx.queue("UPDATE _ratchet.generations SET carried_under = $1 WHERE "+p.Next.where(), policy)
	if slices.Contains(findings, Buried) {
		if err := tx.carryTombstones(ctx, p); err != nil {
			return err
		}
	}
	whole := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f == Buried })
	if len(whole) == 0 {
		return nil
	}
	rows := "(" + p.findings() + ") f WHERE _ratchet_finding IN (" + list(whole, func(f Finding) string { return literal(string(f)) }) + ")"
	next := p.Next.Shape
	names := append(next.columnNames(), bookkeeping...)
	err := tx.checkCasts(ctx, p, rows)
	if err == nil {
		_, err = tx.exec(ctx, "INSERT INTO "+p.Next.Relation()+" ("+columnList("", names)+") SELECT "+
			list(next.Columns, func(c Column) string { return p.Served.Shape.as("f", c) })+", "+columnList("", bookkeeping)+" FROM "+rows+
			" ON CONFLICT ("+columnList("", next.Key)+") DO UPDATE SET "+
			list(without(names, next.Key), func(name string) string { return quote(name) + " = excluded." + quote(name) }))
	}
	if IsRejected(err) {
		return obstacle("served rows do not fit revision %d and cannot be carried over: %s", p.Next.Revision, withoutValues(err))
	}
	return err
}

// checkCasts refuses to carry a value that its column's new type would round or cut.
func (tx *Tx) checkCasts(ctx context.Context, p Pair, rows string) error {
	for _, c := range p.Next.Shape.Columns {
		old, ok := p.Served.Shape.column(c.Name)
		if !ok || old.Type == c.Type {
			continue
		}
		changed, err := collectSlowly(ctx, tx, pgx.RowTo[bool], "SELECT true FROM "+rows+" AND EXISTS (SELECT FROM (SELECT "+
			p.Served.Shape.as("f", c)+"::text::"+old.Type+" AS "+quote(c.Name)+") back WHERE "+differs("back", "f", old)+") LIMIT 1")
		if err != nil {
			return err
		}
		if len(changed) > 0 {
			return obstacle("served rows cannot be carried over: type %s would alter values of column %s", c.Type, c.Name)
		}
	}
	return nil
}

// carryTombstones gives next rows what served rows know of their tombstones.
func (tx *Tx) carryTombstones(ctx context.Context, p Pair) error {
	next := p.Next.Shape
	asNext := func(name string) string {
		c, _ := next.column(name)
		return p.Served.Shape.as("f", c)
	}
	_, err := tx.exec(ctx, "UPDATE "+p.Next.Relation()+" t SET "+
		list(without(next.Version, next.Key), func(name string) string { return quote(name) + " = " + asNext(name) })+`,
		_ratchet_version = f._ratchet_version, _ratchet_stream = f._ratchet_stream, _ratchet_offset = f._ratchet_offset,
		_ratchet_tombstoned = t._ratchet_tombstoned OR f._ratchet_tombstoned AND t._ratchet_deleted,
		_ratchet_tombstone_stream = coalesce(t._ratchet_tombstone_stream, f._ratchet_tombstone_stream),
		_ratchet_tombstone_offset = coalesce(t._ratchet_tombstone_offset, f._ratchet_tombstone_offset)
		FROM (`+p.findings()+") f WHERE _ratchet_finding = 'buried' AND "+
		join(next.Key, " AND ", func(name string) string { return "t." + quote(name) + " = " + asNext(name) }))
	return err
}
