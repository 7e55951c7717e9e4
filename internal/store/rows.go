package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet/internal/rule"
)

const (
	// copyFrom is the number of new rows at which COPY repays its round trips.
	copyFrom = 500
	// statementBytes bounds one statement's rows, which PostgreSQL holds whole in memory.
	statementBytes = 2 << 20
	// compressedFrom is about the size of row from which PostgreSQL compresses values.
	compressedFrom = 2000
)

// Row is one key's state, and the tuple that it was read from.
type Row struct {
	Key []byte
	rule.State
	Changed bool // since it was read

	stored bool
	tid    [6]byte
	xmin   [4]byte
}

func (t *Table) prepareSQL() {
	key, columns := t.keyNames(), t.names[:len(t.model.Columns)]
	lookup := func(columns []string) string {
		return "SELECT ctid, xmin, " + columnList("", bookkeeping) + ", " + columnList("", columns) + " FROM " + t.relation + " WHERE " + t.keyIn()
	}
	t.lookupSQL, t.lookupRowsSQL = lookup(key), lookup(columns)

	all, rows := columnList("", t.names), "$1::"+t.relation+"[]"
	t.insertSQL = "INSERT INTO " + t.relation + " (" + all + ") SELECT " + all + " FROM unnest(" + rows + ")"
	// The update is conditional on the very tuple that the ordering rule judged.
	t.updateSQL = "WITH written AS (UPDATE " + t.relation + " t SET " +
		list(t.names[len(key):], func(name string) string { return quote(name) + " = u." + quote(name) }) +
		" FROM unnest($2::tid[], $3::xid[], " + rows + ") u (_ratchet_tid, _ratchet_xmin)" +
		" WHERE t.ctid = u._ratchet_tid AND t.xmin = u._ratchet_xmin RETURNING 1)" +
		" SELECT _ratchet.expect(count(*) = cardinality($2::tid[]), '" + codeContended + "') FROM written"
}

// keyIn matches the keys that keyArrays encodes.
func (t *Table) keyIn() string {
	arrays := make([]string, t.model.KeyColumns)
	for i := range arrays {
		arrays[i] = fmt.Sprintf("$%d::%s[]", i+1, t.attributeOf(i).TypeName)
	}
	if len(arrays) == 1 {
		// The subquery spares the planner an estimate for every element.
		return quote(t.names[0]) + " = ANY ((SELECT " + arrays[0] + ")::" + t.attributeOf(0).TypeName + "[])"
	}
	return "(" + columnList("", t.keyNames()) + ") IN (SELECT * FROM unnest(" + strings.Join(arrays, ", ") + "))"
}

// keyArrays gives one array for each key column.
func (t *Table) keyArrays(rows []*Row) [][]byte {
	arrays := make([][]byte, t.model.KeyColumns)
	for i := range arrays {
		arrays[i] = appendArrayHeader(make([]byte, 0, 32+len(rows)*len(rows[0].Key)), t.attributeOf(i).Type, len(rows))
	}
	for _, row := range rows {
		rest := row.Key
		for i := range arrays {
			var field []byte
			field, rest = cutField(rest)
			arrays[i] = append(arrays[i], field...)
		}
	}
	return arrays
}

// Lookup fills in the stored state of those rows that exist, with their
// content if asked. find gives the row for a key.
func (t *Table) Lookup(ctx context.Context, tx *Tx, rows []*Row, content bool, find func(key []byte) *Row) error {
	sql := t.lookupSQL
	if content {
		sql = t.lookupRowsSQL
	}
	sortByKey(rows) // or PostgreSQL would, more slowly
	tx.planForKeys()
	tx.queueBinary(sql, t.keyArrays(rows)...)
	return tx.send(ctx, func(values [][]byte) {
		book, columns := values[2:], values[2+len(bookkeeping):]
		t.encoded = appendFields(t.encoded[:0], columns[:t.model.KeyColumns])
		row := find(t.encoded)
		row.stored, row.tid, row.xmin = true, [6]byte(values[0]), [4]byte(values[1])
		row.Exists, row.Deleted, row.Tombstoned = true, book[0][0] == 1, book[1][0] == 1
		row.From, row.Tombstone = readPlace(book[2], book[3]), readPlace(book[5], book[6])
		row.Version = append(row.Version[:0], book[4]...)
		if content && !row.Deleted {
			row.Row = appendFields(row.Row[:0], columns)
		}
	})
}

func appendFields(dst []byte, values [][]byte) []byte {
	for _, value := range values {
		dst = appendField(dst, value)
	}
	return dst
}

func readPlace(stream, offset []byte) rule.Place {
	if stream == nil {
		return rule.Place{}
	}
	return rule.Place{Stream: int32(be.Uint32(stream)), Offset: int64(be.Uint64(offset))}
}

// Write stores rows in key order. The transaction fails as contended if any of
// them appeared or changed since its lookup. The last statement stays queued.
func (t *Table) Write(ctx context.Context, tx *Tx, rows []*Row) error {
	sortByKey(rows)
	if slices.ContainsFunc(rows, func(row *Row) bool { return len(row.Row) > compressedFrom }) {
		// pglz would take longer than all the rest. A choice that someone made stands.
		tx.queue(`SELECT set_config(name, 'lz4', true) FROM pg_settings
			WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY (enumvals)`)
	}
	var inserts, updates []*Row
	for _, row := range rows {
		if row.stored {
			updates = append(updates, row)
		} else {
			inserts = append(inserts, row)
		}
	}
	if len(inserts) >= copyFrom {
		if err := t.copy(ctx, tx, inserts); err != nil {
			return err
		}
		inserts = nil
	}
	err := inStatements(ctx, tx, inserts, func(rows []*Row) { tx.queueBinary(t.insertSQL, t.records(rows, nil)) })
	if err != nil {
		return err
	}
	return inStatements(ctx, tx, updates, func(rows []*Row) {
		tids, xmins := appendArrayHeader(nil, pgtype.TIDOID, len(rows)), appendArrayHeader(nil, pgtype.XIDOID, len(rows))
		for _, row := range rows {
			tids, xmins = appendField(tids, row.tid[:]), appendField(xmins, row.xmin[:])
		}
		tx.planForKeys()
		tx.queueBinary(t.updateSQL, t.records(rows, nil), tids, xmins)
	})
}

// sortByKey orders rows much as the index does, by their keys past the first
// length. Most comparisons end within a prefix, and never leave the cache.
func sortByKey(rows []*Row) {
	type entry struct {
		high, low uint64
		row       *Row
	}
	entries := make([]entry, len(rows))
	for i, row := range rows {
		var prefix [16]byte
		copy(prefix[:], row.Key[4:])
		entries[i] = entry{be.Uint64(prefix[:]), be.Uint64(prefix[8:]), row}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		switch {
		case a.high != b.high:
			return cmp.Compare(a.high, b.high)
		case a.low != b.low:
			return cmp.Compare(a.low, b.low)
		}
		return bytes.Compare(a.row.Key[4:], b.row.Key[4:])
	})
	for i, e := range entries {
		rows[i] = e.row
	}
}

// inStatements queues rows a statement's worth at a time, sending between them.
func inStatements(ctx context.Context, tx *Tx, rows []*Row, queue func([]*Row)) error {
	for len(rows) > 0 {
		count := 0
		for size := 0; count < len(rows) && size < statementBytes; count++ {
			size += len(rows[count].Row) + 100
		}
		queue(rows[:count])
		if rows = rows[count:]; len(rows) > 0 {
			if err := tx.Send(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// appendRow appends a row's fields, in the order of t.names.
func (t *Table) appendRow(dst []byte, row *Row) []byte {
	if row.Deleted {
		dst = t.model.DeletedRow(dst, row.Key, row.Version)
	} else {
		dst = append(dst, row.Row...)
	}
	dst = appendBool(appendBool(dst, row.Deleted), row.Tombstoned)
	dst = appendInt64(appendInt32(dst, row.From.Stream), row.From.Offset)
	dst = append(be.AppendUint32(dst, uint32(len(row.Version))), row.Version...)
	if row.Tombstone == (rule.Place{}) {
		return appendField(appendField(dst, nil), nil)
	}
	return appendInt64(appendInt32(dst, row.Tombstone.Stream), row.Tombstone.Offset)
}

// records encodes rows as an array of the table's row type. If only is given,
// the fields that it does not mark are NULL.
func (t *Table) records(rows []*Row, only []bool) []byte {
	array := appendArrayHeader(t.buffer[:0], t.rowType, len(rows))
	for _, row := range rows {
		t.encoded = t.appendRow(t.encoded[:0], row)
		for i, rest := 0, t.encoded; i < len(t.fields); i++ {
			t.fields[i], rest = cutField(rest)
		}
		start := len(array)
		array = be.AppendUint32(be.AppendUint32(array, 0), uint32(len(t.attributes)))
		for i := range t.attributes {
			a := &t.attributes[i]
			array = be.AppendUint32(array, a.Type)
			if a.field < 0 || only != nil && !only[a.field] {
				array = appendField(array, nil)
			} else {
				array = append(array, t.fields[a.field]...)
			}
		}
		be.PutUint32(array[start:], uint32(len(array)-start-4))
	}
	t.buffer = array
	return array
}

func (t *Table) copy(ctx context.Context, tx *Tx, rows []*Row) error {
	if err := tx.Send(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	sql := "COPY " + t.relation + " (" + columnList("", t.names) + ") FROM STDIN (FORMAT binary)"
	_, err := tx.conn.Conn().PgConn().CopyFrom(ctx, &copyReader{table: t, rows: rows, buffer: slices.Clone(copyHeader)}, sql)
	return tx.failed(err)
}

// copyReader encodes rows as PostgreSQL takes them, so that both work at once.
type copyReader struct {
	table  *Table
	rows   []*Row
	buffer []byte
	read   int
}

func (r *copyReader) Read(p []byte) (int, error) {
	if r.read == len(r.buffer) {
		if len(r.rows) == 0 {
			return 0, io.EOF
		}
		r.buffer, r.read = r.buffer[:0], 0
		for ; len(r.rows) > 0 && len(r.buffer) < len(p)*7/8; r.rows = r.rows[1:] {
			r.buffer = r.table.appendRow(be.AppendUint16(r.buffer, uint16(len(r.table.names))), r.rows[0])
		}
	}
	n := copy(p, r.buffer[r.read:])
	r.read += n
	return n, nil
}
