//go:build pgbouncer

package cmd_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
)

// pool puts PgBouncer in front of the world's database. It wipes the session
// after every transaction, so anything kept there would be missed at once.
func pool(w *world.World) (url string) {
	t := w.T
	server, err := pgx.ParseConfig(w.DB)
	require.NoError(t, err)
	port, err := sandbox.FreePort()
	require.NoError(t, err)
	settings := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, `[databases]
pooled = host=%s port=%d dbname=%s user=%s password='%s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 6
server_round_robin = 1
server_reset_query_always = 1
`, server.Host, server.Port, server.Database, server.User, max(server.Password, " "), port), 0o644))
	command := exec.Command("pgbouncer", "--quiet", settings)
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--user", "nobody")
	}
	process, err := sandbox.Spawn(command)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	address := fmt.Sprint("127.0.0.1:", port)
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, world.Patience, 20*time.Millisecond)
	return "postgres://anyone@" + address + "/pooled?sslmode=disable"
}

func TestEverythingWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	url := pool(w)
	ratchet := as(w, url, items.First(w.Topic))
	ratchet.Run("migrate")
	service := ratchet.Start("run")
	w.Fill(1500, 1, 2)
	w.Fill(1500, 2, 2)
	w.Send("x", "{")
	w.Await("SELECT count(*) FROM items WHERE version = 2", "1500")
	ratchet.AwaitStatus(func(s projector.Status) bool { return s.HasWriter && s.DeadLetters == 1 })

	long := w.Session("BEGIN; SELECT FROM items")
	replaying := ratchet.Start("replay", "items")
	replaying.AwaitLog("long transaction")
	require.Contains(t, ratchet.Exits(1, "replay", "items").Stderr, "another replay")
	require.NoError(t, long.Close(t.Context()))
	replaying.Exits(0)

	for _, command := range [][]string{
		{"verify", "items"}, {"rollback", "items"}, {"inspect", "items", "k1"}, {"erase", "items", "k1"},
		{"dead-letters", "retry", "items", "--all"}, {"dead-letters", "drop", "items", "--all"},
		{"import", "items", "--query", "SELECT 'a' AS id, 1 AS version, 'York' AS name"},
		{"exclude", "items", "--topic", w.Topic, "--partition", "0", "--offsets", "750"}, {"replay", "items"}, {"drop-previous", "items"},
	} {
		require.NotContains(t, ratchet.Run(command...).Stderr, "retrying")
	}
	as(w, url, items.Second(w.Topic)).Start("run")
	w.Await("SELECT version, count(length) FROM items GROUP BY 1 ORDER BY 1", "1 1", "2 1498")
	require.NotContains(t, service.Interrupt(0).Stderr, "retrying")
}
