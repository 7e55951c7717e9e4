package model_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/schema"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// database is a real PostgreSQL with one table, t, which is the oracle for encodings.
type database struct {
	*pgx.Conn
	model *model.Model
}

func connect(t *testing.T) *database {
	conn, err := pgx.Connect(t.Context(), testenv.Database(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	db := &database{Conn: conn}
	db.exec(t, "SET timezone = 'UTC'; SET synchronous_commit = off; CREATE TYPE mood AS ENUM ('sad', 'glad')")
	return db
}

func (db *database) exec(t require.TestingT, sql string) [][][]byte {
	results, err := db.PgConn().Exec(context.Background(), sql).ReadAll()
	require.NoError(t, err, sql)
	return results[len(results)-1].Rows
}

func (db *database) create(t require.TestingT, m *model.Model) {
	var parts, key []string
	for i, column := range m.Columns {
		parts = append(parts, fmt.Sprintf("%q %s", column.Name, column.Type))
		if i < m.KeyColumns {
			key = append(key, fmt.Sprintf("%q", column.Name))
		}
	}
	for _, check := range m.Checks {
		parts = append(parts, "CHECK ("+check.Expression+")")
	}
	sql := fmt.Sprintf("DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (%s, PRIMARY KEY (%s))", strings.Join(parts, ", "), strings.Join(key, ", "))
	for _, index := range m.Indexes {
		sql += "; CREATE INDEX ON t " + index.Definition
	}
	db.exec(t, sql)
	db.model = m
}

// store makes row the table's only one, by binary COPY.
func (db *database) store(t require.TestingT, row []byte) error {
	db.exec(t, "DELETE FROM t")
	stream := binary.BigEndian.AppendUint16([]byte("PGCOPY\n\xff\r\n\x00"+"\x00\x00\x00\x00"+"\x00\x00\x00\x00"), uint16(len(db.model.Columns)))
	_, err := db.PgConn().CopyFrom(context.Background(), bytes.NewReader(slices.Concat(stream, row, []byte{0xff, 0xff})), "COPY t FROM STDIN BINARY")
	return err
}

func (db *database) text(t require.TestingT, expression string) string {
	if value := db.exec(t, "SELECT "+expression+" FROM t")[0][0]; value != nil {
		return string(value)
	}
	return "NULL"
}

// binaryRow returns the first row of a query as COPY fields.
func (db *database) binaryRow(t require.TestingT, query string) (row []byte) {
	result := db.PgConn().ExecParams(context.Background(), query, nil, nil, nil, []int16{1}).Read()
	require.NoError(t, result.Err, query)
	return fieldsOf(result.Rows[0]...)
}

func fieldsOf(values ...[]byte) (row []byte) {
	for _, value := range values {
		length := int32(len(value))
		if value == nil {
			length = -1
		}
		row = append(binary.BigEndian.AppendUint32(row, uint32(length)), value...)
	}
	return row
}

// dynamic declares a row type that is made at run time.
type dynamic struct{ row reflect.Type }

func (d dynamic) Spec() schema.Spec {
	spec := schema.Projection[struct{}]{Name: "t", Topic: "t"}.Spec()
	spec.Row = d.row
	return spec
}

// rowWith is a model of ID, Version and V, which has zero's type and a GORM tag.
func rowWith(zero any, tag string) dynamic {
	return dynamic{reflect.StructOf([]reflect.StructField{
		{Name: "ID", Type: reflect.TypeFor[int32](), Tag: `gorm:"primaryKey"`},
		{Name: "Version", Type: reflect.TypeFor[int64](), Tag: `ratchet:"version"`},
		{Name: "V", Type: reflect.TypeOf(zero), Tag: reflect.StructTag(fmt.Sprintf("gorm:%q", tag))},
	})}
}

func compile(t require.TestingT, declaration schema.Declaration) *model.Model {
	models, err := model.Compile(declaration)
	require.NoError(t, err)
	return models[0]
}

// decodeV decodes an event for a rowWith model, whose V is the given JSON.
func decodeV(m *model.Model, value string) (model.Change, error) {
	rec := schema.Record{Value: []byte(`{"ID":1,"Version":1,"V":` + value + `}`)}
	change, _, err := m.NewDecoder(0).Decode(context.Background(), &rec, nil)
	return change, err
}
