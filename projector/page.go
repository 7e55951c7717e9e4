package projector

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
)

// page is the status page. It has no script and no link to a path, so it works under any prefix.
type page struct {
	projector *Projector
	template  *template.Template
	policy    string
}

func newPage(p *Projector) *page {
	style := sha256.Sum256([]byte(pageCSS))
	return &page{
		projector: p,
		policy: "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(style[:]) +
			"'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
		template: template.Must(template.New("page").Funcs(template.FuncMap{
			"style":    func() template.CSS { return template.CSS(pageCSS) },
			"comma":    humanize.Comma,
			"commaInt": func(n int) string { return humanize.Comma(int64(n)) },
			"bytes":    func(n int64) string { return humanize.IBytes(uint64(n)) },
			"relative": humanize.Time,
			"percent":  func(part float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*part)) },
			"seconds":  func(s float64) time.Duration { return time.Duration(s) * time.Second },
		}).Parse(pageHTML)),
	}
}

// card is one projection on the page.
type card struct {
	Status
	Served              *Generation
	LagPlot, Throughput plot
}

func (pg *page) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	statuses, err := pg.projector.metrics.status()
	data := struct {
		Now     time.Time
		Problem error
		Cards   []card
	}{Now: time.Now().UTC(), Problem: err}
	code := http.StatusOK
	if err != nil {
		code, statuses = http.StatusServiceUnavailable, nil
	}
	for i, s := range statuses {
		data.Cards = append(data.Cards, newCard(s, &pg.projector.projections[i].activity.history, data.Now))
	}
	var body bytes.Buffer
	if err := pg.template.Execute(&body, data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", pg.policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_, _ = body.WriteTo(w) // fails only if the viewer has gone
}

func newCard(s Status, past *history, now time.Time) card {
	// A projection that is stuck commits nothing, so nothing else would note its lag.
	past.note(now, 0, s.Lag)
	throughput, lag := past.read(now)
	c := card{Status: s, LagPlot: newPlot("Lag", "events", lag), Throughput: newPlot("Throughput", "events a second, on this instance", throughput)}
	if i := slices.IndexFunc(s.Generations, func(g Generation) bool { return g.State == "served" }); i >= 0 {
		c.Served = &s.Generations[i]
	}
	return c
}

// plot is a bar for each period, as an SVG path in a box of historySlots by 100.
type plot struct {
	Title, Unit string
	Peak        string
	Bars        string
}

func newPlot(title, unit string, values []float64) plot {
	peak := slices.Max(values)
	var bars strings.Builder
	for x, value := range values {
		if value > 0 {
			fmt.Fprintf(&bars, "M%d.1 100v-%.1fh.8V100z", x, max(100*value/peak, 1.5))
		}
	}
	if peak >= 10 {
		peak = math.Round(peak)
	}
	return plot{Title: title, Unit: unit, Peak: humanize.Commaf(peak), Bars: bars.String()}
}
