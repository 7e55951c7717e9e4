//go:build unix

package main

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

const cleanedUp = "Stopped both servers and deleted their data."

func TestDemoShowsWhatBecameOfEachEvent(t *testing.T) {
	t.Parallel()
	cmd := exampletest.Command(t, "demo")
	cmd.Env = append(cmd.Env, "RATCHET_DATABASE_URL=the demo never reads this")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)

	var outcomes []string
	for _, match := range regexp.MustCompile(`(?m)^  \d  C-.{30}\s+(\w+)`).FindAllSubmatch(output, -1) {
		outcomes = append(outcomes, string(match[1]))
	}
	assert.Equal(t, strings.Fields("applied applied stale duplicate applied deleted stale parked applied"), outcomes)
	const rows = "city\n  C-1          3        Ada   Bath\n  C-3          1        Cat   Ely\n\n"
	assert.Equal(t, 2, strings.Count(string(output), rows), "before and after the replay:\n%s", output)
	assert.Contains(t, string(output), "Event 7, key C-3, no-version")
	assert.Contains(t, string(output), "Read 9 events into generation 2")
	assert.Contains(t, string(output), cleanedUp)
	assert.NotRegexp(t, `\x1b|\[ERROR\]`, string(output))
}

func TestDemoServesUntilInterrupted(t *testing.T) {
	t.Parallel()
	demo := exampletest.Spawn(t, exampletest.Command(t, "demo", "--serve"))
	page := demo.Await(`Status page: (\S+)\n`)
	broker, database := demo.Await(`export RATCHET_BROKERS=(\S+)`), demo.Await(`export RATCHET_DATABASE_URL='(\S+)'`)
	data := testenv.Query(t, database, "SHOW data_directory")[0]

	kafka := testenv.Connect(t, []string{broker}, kgo.AllowAutoTopicCreation())
	kafka.Produce(&kgo.Record{Topic: "products", Value: []byte(demo.Await(`echo '(.*)'`))}, &kgo.Record{Topic: "new"})
	for deadline := time.Now().Add(time.Minute); testenv.Query(t, database, "TABLE product_search_view") == nil; time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the product never arrived")
	}
	assert.Equal(t, []string{"P-1 Kettle 49.99"}, testenv.Query(t, database, "SELECT product_id, name, price FROM product_search_view"))

	status := exampletest.Command(t, "status", "--brokers", broker, "--database-url", database)
	assert.Contains(t, exampletest.Output(t, status), "product_search_view: healthy")
	require.True(t, strings.HasPrefix(page, "http://127.0.0.1:"), page)
	response, err := http.Get(page + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(metrics), `projection="product_search_view"`)

	require.NoError(t, demo.Signal(os.Interrupt), demo.Output())
	assert.Contains(t, demo.Output(), cleanedUp)
	assert.NoDirExists(t, data)
	_, err = net.Dial("tcp", regexp.MustCompile(`127.0.0.1:\d+`).FindString(database))
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestDemoCleansUpWheneverItIsStopped(t *testing.T) {
	t.Parallel()
	for moment, signal := range map[string]os.Signal{"Starting": os.Interrupt, "a new customer": syscall.SIGTERM, "4. A replay": syscall.SIGHUP} {
		demo := exampletest.Spawn(t, exampletest.Command(t, "demo", "--serve"))
		demo.Await(moment)
		require.NoError(t, demo.Signal(signal), demo.Output())
		assert.Contains(t, demo.Output(), cleanedUp)
	}
}
