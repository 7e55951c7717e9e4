package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet/internal/model"
)

// Query runs a user's query, read-only, and hands over each row encoded as the
// model's. The query must name its columns as the model does.
func (s *Store) Query(ctx context.Context, m *model.Model, query string, visit func(row []byte) error) error {
	tx := s.Begin(ReadCommitted)
	defer tx.Rollback(ctx)
	tx.queue("SET TRANSACTION READ ONLY")
	if err := tx.Send(ctx); err != nil {
		return err
	}
	conn := tx.conn.Conn().PgConn()
	from := " FROM (" + strings.TrimRight(query, "; \t\r\n") + "\n) q"
	description, err := conn.Prepare(ctx, "", "SELECT *"+from, nil)
	if err != nil {
		return queryError(err)
	}
	if err := checkQueryColumns(m, description.Fields); err != nil {
		return err
	}
	// A cast to a type without its modifiers neither rounds nor trims; the model checks those.
	columns := list(m.Columns, func(c model.Column) string {
		if isInteger(c.BaseType) && !isInteger(typeName(description.Fields, c.Name)) {
			return quote(c.Name) + "::text::" + c.BaseType // a direct cast would round a fraction
		}
		return quote(c.Name) + "::" + c.BaseType
	})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows := conn.ExecParams(ctx, "SELECT "+columns+from, nil, nil, nil, binaryFormat)
	var row []byte
	for rows.NextRow() {
		row = appendFields(row[:0], rows.Values())
		if err := visit(row); err != nil {
			_ = conn.Close(ctx) // or the rest of the rows would have to be read
			return err
		}
	}
	_, err = rows.Close()
	return queryError(err)
}

func checkQueryColumns(m *model.Model, fields []pgconn.FieldDescription) error {
	var missing []string
	for _, c := range m.Columns {
		if !slices.ContainsFunc(fields, func(f pgconn.FieldDescription) bool { return f.Name == c.Name }) {
			missing = append(missing, c.Name)
		} else if given := typeName(fields, c.Name); given == "timestamp" && (c.BaseType == "timestamptz" || strings.HasSuffix(c.BaseType, "with time zone")) {
			return obstacle("column %s of the query has no time zone: select %[1]s AT TIME ZONE 'UTC' AS %[1]s, or the zone that it is in", c.Name)
		}
	}
	if len(missing) > 0 {
		return obstacle("the query has no column %s: name each of the model's columns, as in `NULL AS %s`", strings.Join(missing, ", "), missing[0])
	}
	return nil
}

func typeName(fields []pgconn.FieldDescription, column string) string {
	field := fields[slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.Name == column })]
	if t, ok := pgtype.NewMap().TypeForOID(field.DataTypeOID); ok {
		return t.Name
	}
	return fmt.Sprint(field.DataTypeOID)
}

func isInteger(typeName string) bool {
	return slices.Contains([]string{"smallint", "integer", "bigint", "int", "int2", "int4", "int8"}, strings.ToLower(typeName))
}

// queryError tells a fault of the query, which a retry would only repeat, from one of the surroundings.
func queryError(err error) error {
	if code := sqlState(err); IsRejected(err) || code == codeReadOnly || strings.HasPrefix(code, "42") || strings.HasPrefix(code, "0A") {
		return obstacle("the query failed: %s", rejection(err))
	}
	return err
}
