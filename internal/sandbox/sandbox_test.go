package sandbox_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

func TestPostgresKeepsItsDataUntilStopped(t *testing.T) {
	server, err := sandbox.StartPostgres(t.Context(), "fsync=off", "work_mem=7MB")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	url := server.URL("postgres")
	testenv.Query(t, url, "CREATE TABLE kept AS SELECT current_setting('work_mem'), getdatabaseencoding()")

	require.NoError(t, server.Halt())
	require.NoError(t, server.Start())
	assert.Equal(t, []string{"7MB UTF8"}, testenv.Query(t, url, "TABLE kept"))

	require.NoError(t, server.Stop())
	assert.NoDirExists(t, server.DataDir())
}

func TestPostgresNamesABadSetting(t *testing.T) {
	_, err := sandbox.StartPostgres(t.Context(), "no_such_setting=1")
	assert.ErrorContains(t, err, "no_such_setting")
}

func TestProxy(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer echo.Close()
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() { _, _ = io.Copy(conn, conn); conn.Close() }()
		}
	}()
	const roundTrip = 10 * time.Millisecond
	proxy, err := sandbox.StartProxy(echo.Addr().String(), roundTrip)
	require.NoError(t, err)
	defer proxy.Close()

	send := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = conn.Write([]byte{1})
		require.NoError(t, err)
		return conn
	}
	receive := func(conn net.Conn, within time.Duration) error {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(within)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}

	start := time.Now()
	require.NoError(t, receive(send(), time.Minute))
	assert.GreaterOrEqual(t, time.Since(start), roundTrip)

	proxy.Silence()
	held := send()
	assert.ErrorIs(t, receive(held, 5*roundTrip), os.ErrDeadlineExceeded)
	proxy.Restore()
	assert.NoError(t, receive(held, time.Minute))

	proxy.Cut()
	assert.ErrorIs(t, receive(held, time.Minute), io.EOF)
	proxy.Restore()
	assert.NoError(t, receive(send(), time.Minute))
}
