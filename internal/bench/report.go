package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// table starts a Markdown table. Rows follow as they are measured.
func (r *rig) table(title string, columns ...string) {
	fmt.Fprintf(r.out, "\n### %s\n\n", title)
	r.row(columns...)
	fmt.Fprintf(r.out, "|---|%s\n", strings.Repeat("---:|", len(columns)-1))
}

func (r *rig) row(cells ...string) { fmt.Fprintf(r.out, "| %s |\n", strings.Join(cells, " | ")) }

// absent fills the cell of a contender that was left out.
const absent = "-"

// count rounds to three digits, which is more than a rerun repeats.
func count(n float64) string {
	if n == 0 {
		return absent
	}
	unit := math.Pow(10, max(0, math.Floor(math.Log10(n))-2))
	return humanize.Comma(int64(math.Round(n/unit) * unit))
}

func ratio(a, b float64) string {
	if a == 0 || b == 0 {
		return absent
	}
	return fmt.Sprintf("%.2fx", a/b)
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1e3) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func mebibytes(n int64) string {
	if n == 0 {
		return absent
	}
	return fmt.Sprintf("%d MiB", n>>20)
}

// A panel is one group of bars in the chart.
type panel struct {
	title string
	bars  []bar
}

type bar struct {
	label string
	value float64
	ours  bool
}

func writeChart(path string, panels []panel) error {
	const width, labelWidth, barWidth, line = 760, 230, 440, 24
	var body strings.Builder
	y := 0
	for _, p := range panels {
		y += line + 8
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(p.title))
		longest := 0.0
		for _, b := range p.bars {
			longest = max(longest, b.value)
		}
		for _, b := range p.bars {
			y += line
			length, colour := int(barWidth*b.value/longest), "#a8b1bb"
			if b.ours {
				colour = "#0969da"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, html.EscapeString(b.label))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="18" fill="%s"/>`, labelWidth, y-14, length, colour)
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text>`+"\n", labelWidth+length+6, y, count(b.value))
		}
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="14" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+line, &body), 0o644)
}
