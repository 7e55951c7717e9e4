package testenv

import (
	"context"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/sandbox"
)

var serverURL = sync.OnceValues(func() (string, error) {
	if outside := os.Getenv("RATCHET_TEST_DATABASE_URL"); outside != "" {
		return outside, nil
	}
	server, err := sandbox.StartPostgres(context.Background(),
		"fsync=off", "synchronous_commit=off", "full_page_writes=off", "max_connections=500")
	if err != nil {
		return "", err
	}
	stopAtExit(server.Stop)
	return server.URL("postgres"), nil
})

// Database returns a superuser's URL for an empty database that lasts as long as the test.
func Database(t testing.TB) string {
	t.Helper()
	server, err := serverURL()
	require.NoError(t, err)
	database, err := url.Parse(server)
	require.NoError(t, err)
	name := uniqueName()
	database.Path = "/" + name
	Query(t, server, "CREATE DATABASE "+name+" TEMPLATE template0")
	t.Cleanup(func() { Query(t, server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") })
	return database.String()
}

// Query runs statements on a new connection, in UTC, and returns the last one's
// rows. A row is its columns' text joined by spaces, with NULL as "NULL".
func Query(t testing.TB, url, sql string) []string {
	t.Helper()
	ctx := context.Background() // t.Context has ended by the time cleanups run
	config, err := pgconn.ParseConfig(url)
	require.NoError(t, err)
	config.RuntimeParams["timezone"] = "UTC"
	conn, err := pgconn.ConnectConfig(ctx, config)
	require.NoError(t, err)
	defer conn.Close(ctx)

	results, err := conn.Exec(ctx, sql).ReadAll()
	require.NoError(t, err, sql)
	require.NotEmpty(t, results, "no statement in %q", sql)
	var rows []string
	for _, row := range results[len(results)-1].Rows {
		columns := make([]string, len(row))
		for i, value := range row {
			columns[i] = string(value)
			if value == nil {
				columns[i] = "NULL"
			}
		}
		rows = append(rows, strings.Join(columns, " "))
	}
	return rows
}
