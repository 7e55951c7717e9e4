package projector

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Handler serves the status page at /, and /metrics, /healthz and /readyz. It
// changes nothing and asks for no login. [http.StripPrefix] mounts it elsewhere.
func (p *Projector) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p.metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", newPage(p))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// A restart cures no outage, so liveness does not depend on Kafka or the database.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "alive", http.StatusOK) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if p.Ready() {
			http.Error(w, "ready", http.StatusOK)
		} else {
			http.Error(w, "not ready: this binary's revision is not served yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}
