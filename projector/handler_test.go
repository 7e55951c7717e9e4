package projector_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

func fetch(t require.TestingT, handler http.Handler, path string) (code int, body string) {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	require.NotEmpty(t, response.Body.String())
	return response.Code, response.Body.String()
}

// awaitBody waits until an answer has all of some texts, and returns it.
func awaitBody(t *testing.T, handler http.Handler, path string, texts ...string) (body string) {
	t.Helper()
	soon(t, func(t *assert.CollectT) {
		_, body = fetch(t, handler, path)
		for _, text := range texts {
			require.Contains(t, body, text)
		}
	})
	return body
}

// holdRebuild starts a rebuild and holds it once it has loaded the log, until the test ends.
func holdRebuild(t *testing.T, service *instance, name string) {
	projection, err := service.Projection(name)
	require.NoError(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = projection.Replay(t.Context(), replay.Options{Progress: func(p replay.Progress) { // it ends interrupted
			if p.Stage == replay.Indexing {
				<-t.Context().Done()
			}
		}})
	}()
	t.Cleanup(func() { <-done })
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	own := prometheus.NewPedanticRegistry()
	service := newInstance(w, projector.Config{Registry: own}, items.First(w.Topic)).start(t)
	handler := service.Handler()
	awaitBody(t, handler, "/metrics", `ratchet_state{projection="items",state="healthy"} 1`, `ratchet_has_writer{projection="items"} 1`)

	w.Put("a", 2, "York")
	w.Put("a", 2, "York")
	w.Put("a", 1, "Hull")
	w.Put("a", 2, "Leeds")
	w.Delete("b", 1)
	w.Send("c", "{")
	awaitBody(t, handler, "/metrics",
		`ratchet_events_total{outcome="applied",projection="items"} 1`,
		`ratchet_events_total{outcome="duplicate",projection="items"} 1`,
		`ratchet_events_total{outcome="stale",projection="items"} 1`,
		`ratchet_events_total{outcome="conflict",projection="items"} 1`,
		`ratchet_events_total{outcome="deleted",projection="items"} 1`,
		`ratchet_events_total{outcome="parked",projection="items"} 1`,
		`ratchet_events_total{outcome="ignored",projection="items"} 0`,
		`ratchet_dead_letters{projection="items",reason="conflict"} 1`,
		`ratchet_dead_letters{projection="items",reason="malformed"} 1`,
		`ratchet_state{projection="items",state="degraded"} 1`,
		`ratchet_state{projection="items",state="healthy"} 0`,
		`ratchet_lag_events{projection="items"} 0`,
		`ratchet_lag_seconds{projection="items"} 0`+"\n",
		`ratchet_batch_seconds_count{projection="items"}`,
		`ratchet_status_up{projection="items"} 1`,
		"go_goroutines")

	holdRebuild(t, service, "items")
	awaitBody(t, handler, "/metrics", `ratchet_rebuild_progress_ratio{projection="items"} 1`)
	w.SQL(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER refuse BEFORE INSERT ON ` + w.Table("served") + ` EXECUTE FUNCTION refuse()`)
	w.Fill(2, 1, 1)
	body := awaitBody(t, handler, "/metrics", `ratchet_state{projection="items",state="retrying"} 1`,
		`ratchet_lag_events{projection="items"} 2`, `ratchet_rebuild_progress_ratio{projection="items"} 0.75`)
	_, later := fetch(t, handler, "/metrics") // a scrape reads the counters before the gauges
	assert.Regexp(t, `ratchet_retries_total{projection="items"} [1-9]`, later)
	assert.Regexp(t, `ratchet_lag_seconds{projection="items"} [0.]*[1-9]`, body)

	service.stop()
	body = awaitBody(t, promhttp.HandlerFor(own, promhttp.HandlerOpts{}), "/", `ratchet_has_writer{projection="items"} 0`)
	assert.NotContains(t, body, "go_goroutines", "a user's registry gets only Ratchet's own metrics")

	metric := regexp.MustCompile(`\bratchet_[a-z_]+`)
	alerts, manual := readText(t, "../deploy/alerts.yml"), readText(t, "../docs/operations.md")
	require.NotEmpty(t, metric.FindAllString(alerts, -1))
	for _, name := range metric.FindAllString(alerts+manual, -1) {
		assert.Contains(t, body, "# TYPE "+name+" ")
	}
	for _, label := range regexp.MustCompile(`(state|outcome)="[^"]*"`).FindAllString(alerts, -1) {
		assert.Contains(t, body, label)
	}
	for _, name := range regexp.MustCompile(`# TYPE (\S+)|alert: (\S+)`).FindAllStringSubmatch(body+alerts, -1) {
		assert.Contains(t, manual, "`"+name[1]+name[2]+"`", "the manual leaves it out")
	}
}

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestReadyOnlyOnceServed(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Put("a", 1, "York")
	service := newInstance(w, projector.Config{}, items.First(w.Topic))
	handler := service.Handler()
	code, _ := fetch(t, handler, "/healthz")
	assert.Equal(t, http.StatusOK, code)
	code, _ = fetch(t, handler, "/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	awaitBody(t, handler, "/", ">not-built<")

	service.start(t)
	require.Eventually(t, func() bool { code, _ := fetch(t, handler, "/readyz"); return code == http.StatusOK }, world.Patience, 10*time.Millisecond)
	w.Rows("a 1 York")
}

func TestEndpointsWithoutADatabase(t *testing.T) {
	t.Parallel()
	w := withURL(world.New(t, 1), func(u *url.URL) { u.User = url.UserPassword("stranger", "hunter2") })
	handler := newInstance(w, projector.Config{}, items.First(w.Topic)).Handler()
	code, _ := fetch(t, handler, "/healthz")
	assert.Equal(t, http.StatusOK, code)
	awaitBody(t, handler, "/metrics", `ratchet_status_up{projection="items"} 0`)
	code, page := fetch(t, handler, "/")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	assert.Contains(t, page, "The database cannot be read.")
	assert.NotContains(t, page, "hunter2")
}

func TestThePageShowsNoPayloadAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.Put("private-key", 1, "private-name")
	w.Put("private-key", 1, "private-conflict")
	w.Send("private-key", `{"id": "private-key", "version": "private-version"}`)
	service := newInstance(w, projector.Config{}, items.First(w.Topic))
	require.NoError(t, service.CatchUp(t.Context()))
	w.SQL(`INSERT INTO _ratchet.writers (instance, seen_at, projection, revision, state, detail)
		VALUES ('<i>host', now() + '1 hour', 'items', 1, 'stopped', '<script>problem')`)

	mux := http.NewServeMux()
	mux.Handle("/ops/", http.StripPrefix("/ops", service.Handler()))
	page := awaitBody(t, mux, "/ops/", "No writer.", "&lt;i&gt;host", "&lt;script&gt;problem", "<td>conflict<", w.Topic+"/0")
	assert.NotContains(t, page, "private")
	assert.NotRegexp(t, `<script|(src|href|action)="[^#d]|url\(`, page, "it needs nothing else")

	code, _ := fetch(t, mux, "/ops/other")
	assert.Equal(t, http.StatusNotFound, code)
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/ops/", strings.NewReader("")))
	assert.Equal(t, http.StatusMethodNotAllowed, response.Code)
}
