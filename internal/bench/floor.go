package main

import (
	"bytes"
	"context"
	"errors"
	"time"
)

// floor times what no rebuild of the customers can avoid: a binary COPY of the
// final rows, already encoded and in key order, and then the two indexes.
func (d *dataset) floor(name string) trial {
	return trial{name, func(ctx context.Context) (result, error) {
		var rows bytes.Buffer
		_, err := d.db.PgConn().CopyTo(ctx, &rows, "COPY (TABLE "+d.oracle()+" ORDER BY customer_id) TO STDOUT (FORMAT binary)")
		err = errors.Join(err, d.exec(ctx, "DROP TABLE IF EXISTS "+peerTable, "CREATE TABLE "+peerTable+" (LIKE "+d.oracle()+")"), d.settle(ctx))
		if err != nil {
			return result{}, err
		}
		start := time.Now()
		if _, err := d.db.PgConn().CopyFrom(ctx, &rows, "COPY "+peerTable+" FROM STDIN (FORMAT binary)"); err != nil {
			return result{}, err
		}
		if err := d.exec(ctx, "ALTER TABLE "+peerTable+" ADD PRIMARY KEY (customer_id)", "CREATE INDEX ON "+peerTable+" (postal_code)"); err != nil {
			return result{}, err
		}
		return d.timed(time.Since(start)), d.check(ctx, peerTable)
	}}
}
