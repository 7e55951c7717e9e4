package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// queries have %s for the table, and are repeated once for every so many of the workload's events.
var queries = []struct {
	name, sql string
	every     int
	argument  func(customer) any
}{
	{"by key", "SELECT * FROM %s WHERE customer_id = $1", 20, func(c customer) any { return c.CustomerID }},
	{"by index", "SELECT * FROM %s WHERE postal_code = $1", 20, func(c customer) any { return c.PostalCode }},
	{"scan", "SELECT country, count(*), max(updated_at) FROM %s WHERE city <> $1 GROUP BY 1", 20_000, func(c customer) any { return c.City }},
}

// reads compares the view with the plain table that the batched consumer makes of the same events.
func reads(ctx context.Context, r *rig) error {
	return r.withDataset(ctx, mixed(r.events), func(d *dataset) error {
		for _, fill := range []trial{d.live(), d.catchUp(handBatched, batched)} {
			if _, err := fill.run(ctx); err != nil {
				return err
			}
		}
		var customers []customer
		for s := range d.history.visible {
			customers = append(customers, newCustomer(s))
		}
		conn, err := pgx.Connect(ctx, d.url)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)

		r.table("Reading", "query", "plain table", "view", "view over table")
		for _, q := range queries {
			repeats := 1 + r.events/q.every
			on := func(table string) trial {
				sql := fmt.Sprintf(q.sql, table)
				return trial{table, func(ctx context.Context) (result, error) {
					start := time.Now()
					for i := range repeats {
						// A large prime stride visits the rows in no order.
						tag, err := conn.Exec(ctx, sql, q.argument(customers[i*7919%len(customers)]))
						if err != nil || tag.RowsAffected() == 0 {
							return result{}, errors.Join(err, fmt.Errorf("no rows from %s", sql))
						}
					}
					return result{elapsed: time.Since(start)}, nil
				}}
			}
			results, err := r.interleave(ctx, on(peerTable), on(view))
			if err != nil {
				return err
			}
			micros := func(table string) float64 { return results[table].elapsed.Seconds() * 1e6 / float64(repeats) }
			r.row(q.name, fmt.Sprintf("%.1f µs", micros(peerTable)), fmt.Sprintf("%.1f µs", micros(view)), ratio(micros(view), micros(peerTable)))
		}
		return nil
	})
}
