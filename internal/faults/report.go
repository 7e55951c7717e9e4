//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// timing is how long it took for a fresh event on every partition to show in the view.
type timing struct {
	recovery time.Duration // from the lifting of the fault
	takeover time.Duration // from its start, for a fault that lasts until others have taken over
}

// report holds the timings by the fault's name.
type report map[string][]timing

func (r report) print(out io.Writer) {
	fmt.Fprintln(out, "| fault | count | recovery: median | max | takeover: median | max |")
	fmt.Fprintln(out, "|---|--:|--:|--:|--:|--:|")
	for _, f := range faults {
		var recoveries, takeovers []time.Duration
		for _, t := range r[f.name] {
			recoveries, takeovers = append(recoveries, t.recovery), append(takeovers, t.takeover)
		}
		if len(recoveries) > 0 {
			fmt.Fprintf(out, "| %s | %d | %s | %s |\n", f.name, len(recoveries), medianAndMax(recoveries), medianAndMax(takeovers))
		}
	}
}

func medianAndMax(times []time.Duration) string {
	slices.Sort(times)
	n := len(times)
	return seconds((times[(n-1)/2]+times[n/2])/2) + " | " + seconds(times[n-1])
}

func seconds(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}
