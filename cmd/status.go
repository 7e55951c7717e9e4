package cmd

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) statusCommand() *cobra.Command {
	c := &cobra.Command{
		Use:     "status [NAME...]",
		Short:   "Show each projection's state, lag, generations and dead letters",
		Example: a.examples("status", "status --json NAME"),
	}
	asJSON := c.Flags().Bool("json", false, "print one JSON array")
	return a.onMany(c, func(p *projector.Projector) error {
		if err := p.PingDatabase(c.Context()); err != nil {
			return err
		}
		statuses, err := p.Status(c.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(c, statuses)
		}
		for _, s := range statuses {
			printStatus(c.OutOrStdout(), s)
		}
		return nil
	})
}

func printStatus(w io.Writer, s projector.Status) {
	line := func(label, format string, args ...any) {
		text := printableLines(fmt.Sprintf(format, args...))
		fmt.Fprintf(w, "  %-13s %s\n", label, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 16)))
	}
	fmt.Fprintf(w, "%s: %s\n", printable(s.Name), s.State)
	if s.Problem != "" {
		line("problem", "%s", s.Problem)
	}
	for _, g := range s.Generations {
		if g.State == "served" && !s.HasWriter {
			line("NO WRITER", "no service of revision %d is running, so the view is going stale", g.Revision)
		}
	}
	if len(s.Partitions) > 0 {
		line("lag", "%s, %s", count(s.Lag, "event"), time.Duration(s.LagSeconds*float64(time.Second)).Round(time.Second))
	}
	line("dead letters", "%d%s", s.DeadLetters, byReason(s.DeadLettersByReason))
	for _, g := range s.Generations {
		note := ""
		switch {
		case g.State == "building" || g.State == "interrupted":
			note = fmt.Sprintf(", %.0f%% read", 100*g.Progress)
		case g.ExpiresAt != nil:
			note = ", expires " + g.ExpiresAt.UTC().Format(time.RFC3339)
		}
		line(fmt.Sprint("generation ", g.Number), "%s, revision %d, about %s, %s%s", g.State, g.Revision, count(g.Rows, "row"), humanize.IBytes(uint64(g.Bytes)), note)
	}
	for _, writer := range s.Writers {
		line("writer", "%s, revision %d, %s", writer.Instance, writer.Revision, writer.State)
	}
}

// byReason gives counts in brackets, or nothing if there are none.
func byReason(counts map[string]int) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[reason], reason))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
