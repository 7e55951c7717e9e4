package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// NeedsVetting reports whether the table has rules that only PostgreSQL can
// apply: CHECK constraints, or columns of the database's own types.
func (t *Table) NeedsVetting() bool { return slices.Contains(t.judged, true) }

// Vet finds the rows that PostgreSQL would reject, and gives each with the
// cause. It evaluates constraints and types as a set and writes nothing. If
// thorough, it writes the rows and takes them back, which is slow but also
// meets the table's indexes, triggers and limits.
func (t *Table) Vet(ctx context.Context, tx *Tx, rows []*Row, thorough bool) (map[*Row]string, error) {
	causes := map[*Row]string{}
	probe := t.evaluate
	if thorough {
		probe = t.tryWriting
	}
	tx.planForKeys()
	tx.queue("SAVEPOINT vet")
	var search func(rows []*Row) error
	search = func(rows []*Row) error {
		err := probe(ctx, tx, rows, causes)
		if err != nil && !IsRejected(err) {
			return err
		}
		tx.queue("ROLLBACK TO vet")
		switch {
		case err == nil:
			return nil
		case len(rows) == 1:
			causes[rows[0]] = rejection(err)
			return nil
		}
		for part := range slices.Chunk(rows, (len(rows)+7)/8) {
			if err := search(part); err != nil {
				return err
			}
		}
		return nil
	}
	err := search(rows)
	tx.queue("RELEASE vet")
	return causes, err
}

func (t *Table) evaluate(ctx context.Context, tx *Tx, rows []*Row, causes map[*Row]string) error {
	broken := "NULL"
	if len(t.checks) > 0 {
		broken = "CASE " + join(t.checks, " ", func(c Check) string { return "WHEN NOT (" + c.Expression + ") THEN " + literal(c.Name) }) + " END"
	}
	columns := list(t.attributes, func(a attribute) string { return quote(a.Name) })
	tx.queueBinary("SELECT * FROM (SELECT _ratchet_row, "+broken+"::text AS broken FROM unnest($1::"+t.relation+"[]) "+
		"WITH ORDINALITY u ("+columns+", _ratchet_row)) checked WHERE broken IS NOT NULL", t.records(rows, t.judged))
	return tx.send(ctx, func(values [][]byte) {
		causes[rows[be.Uint64(values[0])-1]] = "the row breaks check constraint " + quote(string(values[1]))
	})
}

func (t *Table) tryWriting(ctx context.Context, tx *Tx, rows []*Row, _ map[*Row]string) error {
	// One statement cannot write a key twice, so a key's n-th row goes in the n-th wave.
	var waves [][]*Row
	seen := map[string]int{}
	for _, row := range rows {
		wave := seen[string(row.Key)]
		seen[string(row.Key)]++
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], row)
	}
	for _, wave := range waves {
		if t.HasKey {
			tx.queueBinary("DELETE FROM "+t.relation+" WHERE "+t.keyIn(), t.keyArrays(wave)...)
		}
		tx.queueBinary(t.insertSQL, t.records(wave, nil))
	}
	return tx.Send(ctx)
}

// rejection gives PostgreSQL's own words, which may quote a value.
func rejection(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Message
	}
	return err.Error()
}
