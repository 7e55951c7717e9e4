package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
)

// formats times the mixed workload in each format, and with bad events among the good.
func formats(ctx context.Context, r *rig) error {
	registry := startRegistry()
	defer registry.Close()
	r.registry = registry.URL

	var workloads []workload
	for _, format := range formatShapes {
		workloads = append(workloads, mixed(r.events).with(format.name, func(w *workload) { w.shape = format }))
	}
	clean := workloads[0]
	workloads = append(workloads, clean.with(clean.name+", 1% bad", func(w *workload) { w.bad = 0.01 }))

	// Every format takes turns with clean JSON, so that each ratio is of runs from the same minutes.
	return r.withDataset(ctx, clean, func(clean *dataset) error {
		r.table("Formats, in events a second", "format", "bytes an event", ratchetLive, "against JSON", ratchetReplay, "against JSON")
		return r.each(ctx, workloads, func(d *dataset) error {
			const reference = "JSON: "
			trials := []trial{d.live(), d.replay()}
			if d.workload.name != clean.workload.name {
				trials = append(trials, trial{reference + ratchetLive, clean.live().run}, trial{reference + ratchetReplay, clean.replay().run})
			}
			results, err := r.interleave(ctx, trials...)
			if err != nil {
				return err
			}
			cells := []string{d.workload.name, fmt.Sprint(len(d.workload.shape.encode(snapshot{version: 1}).Value))}
			for _, name := range []string{ratchetLive, ratchetReplay} {
				cells = append(cells, count(results[name].rate), ratio(results[name].rate, results[reference+name].rate))
			}
			r.row(cells...)
			return nil
		})
	})
}

// startRegistry serves the one call that a consumer makes to a schema registry.
func startRegistry() *httptest.Server {
	mux := http.NewServeMux()
	for id, schema := range registered {
		mux.HandleFunc(fmt.Sprintf("GET /schemas/ids/%d", id), func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(mustJSON(schema)) // the client reports a broken answer
		})
	}
	return httptest.NewServer(mux)
}
