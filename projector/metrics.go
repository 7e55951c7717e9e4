package projector

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratchet/ratchet/internal/pipeline"
)

// statusTimeout keeps a scrape or a page inside Prometheus's default timeout.
const statusTimeout = 8 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("ratchet_"+name, help, append([]string{"projection"}, labels...), nil)
}

var (
	eventsDesc      = describe("events_total", "Events that this process projected, by outcome.", "outcome")
	upDesc          = describe("status_up", "1 if the gauges could be read from the database.")
	stateDesc       = describe("state", "1 for the projection's state, 0 for the others.", "state")
	hasWriterDesc   = describe("has_writer", "1 if a live service is writing the served generation.")
	lagDesc         = describe("lag_events", "Offsets that the served generation has yet to read.")
	lagSecondsDesc  = describe("lag_seconds", "Time since the partition furthest behind was last at its end.")
	deadLettersDesc = describe("dead_letters", "Dead letters held, by reason.", "reason")
	rebuildDesc     = describe("rebuild_progress_ratio", "The part of the log that the generation being built has read.")
)

// metrics counts this process's own work as it happens. Gauges describe the
// whole fleet, and are read when scraped, so an idle process pays nothing for them.
type metrics struct {
	projector *Projector
	batches   *prometheus.HistogramVec
	retries   *prometheus.CounterVec

	mu       sync.Mutex
	statuses []Status
	err      error
	readAt   time.Time
}

func newMetrics(p *Projector) (*metrics, error) {
	m := &metrics{
		projector: p,
		batches: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ratchet_batch_seconds", Help: "Time from a batch's first event to its commit.", Buckets: prometheus.ExponentialBuckets(0.001, 3, 9),
		}, []string{"projection"}),
		retries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratchet_retries_total", Help: "Failures of Kafka, the database or a registry that were retried.",
		}, []string{"projection"}),
	}
	for _, projection := range p.projections {
		m.retries.WithLabelValues(projection.Name())
	}
	if p.config.Registry == nil {
		return m, nil
	}
	return m, p.config.Registry.Register(m)
}

func (m *metrics) close() {
	if registry := m.projector.config.Registry; registry != nil {
		registry.Unregister(m)
	}
}

func (m *metrics) retried(projection string) { m.retries.WithLabelValues(projection).Inc() }

func (m *metrics) committed(projection string, c pipeline.Commit) {
	if c.Total() > 0 {
		m.batches.WithLabelValues(projection).Observe(c.Took.Seconds())
	}
}

// status is at most a second old, so that many viewers cost no more than one.
func (m *metrics) status() ([]Status, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.readAt) > time.Second {
		ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
		defer cancel()
		m.statuses, m.err = m.projector.Status(ctx)
		m.readAt = time.Now()
	}
	return m.statuses, m.err
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	m.batches.Describe(descs)
	m.retries.Describe(descs)
	for _, desc := range []*prometheus.Desc{eventsDesc, upDesc, stateDesc, hasWriterDesc, lagDesc, lagSecondsDesc, deadLettersDesc, rebuildDesc} {
		descs <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.batches.Collect(out)
	m.retries.Collect(out)
	statuses, err := m.status()
	for i, projection := range m.projector.projections {
		c := projection.Counts()
		for outcome, count := range map[string]int64{
			"applied": c.Applied, "deleted": c.Deleted, "duplicate": c.Duplicate, "stale": c.Stale,
			"conflict": c.Conflict, "parked": c.Parked, "ignored": c.Ignored,
		} {
			out <- prometheus.MustNewConstMetric(eventsDesc, prometheus.CounterValue, float64(count), projection.Name(), outcome)
		}
		out <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, one(err == nil), projection.Name())
		if err == nil {
			collectStatus(statuses[i], out)
		}
	}
}

func collectStatus(s Status, out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{s.Name}, labels...)...)
	}
	for _, state := range []State{Stopped, Paused, Retrying, NotBuilt, Degraded, NoWriter, Healthy} {
		gauge(stateDesc, one(s.State == state), string(state))
	}
	gauge(hasWriterDesc, one(s.HasWriter))
	if len(s.Partitions) > 0 {
		gauge(lagDesc, float64(s.Lag))
		gauge(lagSecondsDesc, s.LagSeconds)
	}
	for reason, count := range s.DeadLettersByReason {
		gauge(deadLettersDesc, float64(count), reason)
	}
	for _, g := range s.Generations {
		if g.State == building || g.State == interrupted {
			gauge(rebuildDesc, g.Progress)
		}
	}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
