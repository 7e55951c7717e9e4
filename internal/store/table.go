package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/ratchet/ratchet/internal/model"
)

// bookkeeping lists the columns that follow the model's in a row's fields.
var bookkeeping = []string{
	"_ratchet_deleted", "_ratchet_tombstoned", "_ratchet_stream", "_ratchet_offset",
	"_ratchet_version", "_ratchet_tombstone_stream", "_ratchet_tombstone_offset",
}

// Table reads and writes the rows of one generation. It is not safe for concurrent use.
type Table struct {
	// HasKey is false until a rebuild adds the primary key, which Lookup needs.
	HasKey bool

	model      *model.Model
	relation   string
	rowType    uint32
	names      []string    // the model's columns, then bookkeeping
	attributes []attribute // the table's columns, in its own order
	checks     []Check
	judged     []bool // by field: only PostgreSQL can tell whether its value is allowed

	lookupSQL, lookupRowsSQL, insertSQL, updateSQL string

	encoded []byte   // scratch for one row
	fields  [][]byte // scratch: encoded, cut into fields
	buffer  []byte   // scratch for one statement
}

type attribute struct {
	Name     string
	Type     uint32
	TypeName string
	Textual  bool // its binary form is its text
	Checked  bool
	RowType  uint32
	field    int // index in Table.names, or -1 for a column added by hand
}

// OpenTable reads the layout of a generation built from the model.
func OpenTable(ctx context.Context, q Querier, g *Generation, m *model.Model) (*Table, error) {
	return openTable(ctx, q, g.Relation(), m)
}

// Scratch makes an empty copy of a generation that lasts as long as the transaction.
func (tx *Tx) Scratch(ctx context.Context, g *Generation, m *model.Model) (*Table, error) {
	tx.queue("CREATE TEMPORARY TABLE _ratchet_scratch (LIKE " + g.Relation() + " INCLUDING CONSTRAINTS) ON COMMIT DROP")
	table, err := openTable(ctx, tx, "pg_temp._ratchet_scratch", m)
	if IsDenied(err) {
		return nil, obstacle("%s", rejection(err))
	}
	return table, err
}

func openTable(ctx context.Context, q Querier, relation string, m *model.Model) (*Table, error) {
	t := &Table{model: m, relation: relation}
	for _, c := range m.Columns {
		t.names = append(t.names, c.Name)
	}
	t.names = append(t.names, bookkeeping...)
	t.fields, t.judged = make([][]byte, len(t.names)), make([]bool, len(t.names))
	if err := t.readAttributes(ctx, q); err != nil {
		return nil, err
	}
	if err := t.readConstraints(ctx, q); err != nil {
		return nil, err
	}
	t.prepareSQL()
	return t, nil
}

func (t *Table) readAttributes(ctx context.Context, q Querier) (err error) {
	t.attributes, err = collect(ctx, q, pgx.RowToStructByPos[attribute], `
		SELECT attname, atttypid, format_type(atttypid, -1),
			coalesce(base.typreceive, t.typreceive)::text ~ '(^|\.)(enum_|text|citext|varchar)recv$',
			EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c' AND (attnum = ANY (conkey) OR 0 = ANY (conkey))),
			c.reltype
		FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
		LEFT JOIN pg_type base ON base.oid = t.typbasetype
		WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, t.relation)
	if err != nil {
		return err
	}
	missing := slices.Clone(t.names)
	for i := range t.attributes {
		a := &t.attributes[i]
		t.rowType = a.RowType
		if a.field = slices.Index(t.names, a.Name); a.field < 0 {
			continue
		}
		missing = without(missing, []string{a.Name})
		custom := a.field < len(t.model.Columns) && t.model.Columns[a.field].Custom
		if custom && !a.Textual {
			return &model.DeclarationError{Faults: []string{fmt.Sprintf(
				"%s: column %s has type %s; of a database's own types, only enums, citext and domains over text can be written",
				t.model.Name, a.Name, a.TypeName)}}
		}
		t.judged[a.field] = custom || a.Checked
	}
	if len(missing) > 0 {
		return obstacle("table %s has lost its column %s; `replay %s` rebuilds it", t.relation, missing[0], t.model.Name)
	}
	return nil
}

func (t *Table) readConstraints(ctx context.Context, q Querier) error {
	type constraint struct{ Kind, Name, Expression string }
	constraints, err := collect(ctx, q, pgx.RowToStructByPos[constraint], `
		SELECT contype::text, conname, coalesce(pg_get_expr(conbin, conrelid), '') FROM pg_constraint
		WHERE conrelid = $1::regclass AND contype IN ('c', 'p', 'f', 'x')
		UNION ALL SELECT 'u', relname, '' FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE indrelid = $1::regclass AND indisunique AND NOT indisprimary
		ORDER BY 2`, t.relation)
	for _, c := range constraints {
		switch c.Kind {
		case "p":
			t.HasKey = true
		case "c":
			t.checks = append(t.checks, Check{c.Name, c.Expression})
		default:
			return obstacle("%s on table %s ties rows to each other, and events of different keys arrive in any order: remove it", c.Name, t.relation)
		}
	}
	return err
}

func (t *Table) keyNames() []string { return t.names[:t.model.KeyColumns] }

func (t *Table) attributeOf(field int) *attribute {
	return &t.attributes[slices.IndexFunc(t.attributes, func(a attribute) bool { return a.field == field })]
}

// AddKey builds the primary key of a table that was loaded without one.
func (t *Table) AddKey(ctx context.Context, tx *Tx) error {
	tx.planForIndexes()
	err := tx.Run(ctx, Script{addKey(t.relation, t.keyNames())})
	t.HasKey = err == nil
	return err
}

// IsEmpty reports whether a generation has no rows, deleted ones included.
func IsEmpty(ctx context.Context, q Querier, g *Generation) (bool, error) {
	return value[bool](ctx, q, "SELECT NOT EXISTS (SELECT FROM "+g.Relation()+")")
}

// planForKeys makes the planner reach rows by key or by address. Statistics of
// a table that is filling fast would otherwise choose a scan for every batch.
func (tx *Tx) planForKeys() { tx.planWithScans(false) }

// planForScans lets the planner choose again, for whole-table comparisons.
func (tx *Tx) planForScans() { tx.planWithScans(true) }

func (tx *Tx) planWithScans(allowed bool) {
	if tx.scansBarred != allowed {
		return
	}
	tx.scansBarred = !allowed
	on := fmt.Sprint(allowed)
	tx.set("enable_seqscan", on, "enable_bitmapscan", on, "enable_hashjoin", on, "enable_mergejoin", on)
}

func (tx *Tx) planForIndexes() {
	tx.queue(`SELECT set_config(name, greatest(setting::bigint, 256 << 10)::text, true) FROM pg_settings WHERE name = 'maintenance_work_mem'`)
}
