package main

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"
)

func (d *dataset) oracle() string { return "oracle." + d.topic }

// writeOracle stores the rows that the history so far should have left. They come
// from the generator, not from the topic or from any contender.
func (d *dataset) writeOracle(ctx context.Context) error {
	model, err := gormschema.Parse(d.workload.shape.row(snapshot{}), new(sync.Map), gormschema.NamingStrategy{})
	if err != nil {
		return err
	}
	d.keys = model.PrimaryFieldDBNames
	d.columns = slices.DeleteFunc(slices.Clone(model.DBNames), func(name string) bool { return name == "deleted" })
	err = d.withGORM(ctx, func(db *gorm.DB) error {
		return db.Table("oracle.model").Migrator().CreateTable(d.workload.shape.row(snapshot{}))
	})
	if err != nil {
		return err
	}
	err = d.exec(ctx, "DROP TABLE IF EXISTS "+d.oracle(),
		fmt.Sprintf("CREATE UNLOGGED TABLE %s AS SELECT %s FROM oracle.model", d.oracle(), strings.Join(d.columns, ", ")),
		"DROP TABLE oracle.model")
	if err != nil {
		return err
	}
	next, stop := iter.Pull(d.history.visible)
	defer stop()
	_, err = d.db.CopyFrom(ctx, pgx.Identifier{"oracle", d.topic}, d.columns, pgx.CopyFromFunc(func() ([]any, error) {
		s, ok := next()
		if !ok {
			return nil, nil
		}
		row := reflect.ValueOf(d.workload.shape.row(s))
		values := make([]any, len(d.columns))
		for i, column := range d.columns {
			values[i], _ = model.FieldsByDBName[column].ValueOf(ctx, row)
		}
		return values, nil
	}))
	if err != nil {
		return err
	}
	return d.exec(ctx, "VACUUM ANALYZE "+d.oracle())
}

// wrongRows counts the rows that are missing from a table, extra, or different in any column.
func (d *dataset) wrongRows(ctx context.Context, table string) (wrong int, err error) {
	// Vacuuming now keeps autovacuum out of the next contender's time.
	if err := d.exec(ctx, "VACUUM ANALYZE"); err != nil {
		return 0, err
	}
	if table == peerTable && d.workload.deletes > 0 {
		table = "(SELECT * FROM " + table + " WHERE NOT deleted)"
	}
	query := fmt.Sprintf("SELECT count(*) FROM %s want FULL JOIN %s got USING (%s) WHERE (want.%s) IS DISTINCT FROM (got.%s)",
		d.oracle(), table, strings.Join(d.keys, ", "), strings.Join(d.columns, ", want."), strings.Join(d.columns, ", got."))
	err = d.db.QueryRow(ctx, query).Scan(&wrong)
	return wrong, err
}

// check fails unless the table equals the oracle.
func (d *dataset) check(ctx context.Context, table string) error {
	wrong, err := d.wrongRows(ctx, table)
	if err == nil && wrong > 0 {
		err = fmt.Errorf("%d rows of %s differ from the oracle", wrong, table)
	}
	return err
}
