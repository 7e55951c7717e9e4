package cmd

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) excludeCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "exclude NAME --topic T --partition P --offsets A-B",
		Short: "Record that some events do not count",
		Long: `Record that some events do not count, such as one with a poisoned version. The
next replay mends the rows that they wrote, and the guard protects all others.`,
		Example: a.examples("exclude NAME --topic customers --partition 3 --offsets 1200-1204", "exclude NAME --list"),
	}
	var exclusion projector.Exclusion
	c.Flags().StringVar(&exclusion.Topic, "topic", "", "the events' topic")
	c.Flags().Int32Var(&exclusion.Partition, "partition", 0, "their partition")
	offsets := c.Flags().String("offsets", "", "their offsets: `A-B`, both included, or just A")
	undo := c.Flags().Bool("undo", false, "take that exclusion back")
	list := c.Flags().Bool("list", false, "list the exclusions")
	asJSON := c.Flags().Bool("json", false, "with --list, print one JSON object a line")
	c.MarkFlagsRequiredTogether("topic", "partition", "offsets")
	c.MarkFlagsOneRequired("offsets", "list")
	c.MarkFlagsMutuallyExclusive("offsets", "list")
	return a.onOne(c, database, func(p *projector.Projection, _ []string) error {
		if *list {
			return listExclusions(c, p, *asJSON)
		}
		first, last, ranged := strings.Cut(*offsets, "-")
		if !ranged {
			last = first
		}
		var firstErr, lastErr error
		exclusion.First, firstErr = strconv.ParseInt(strings.TrimSpace(first), 10, 64)
		exclusion.Last, lastErr = strconv.ParseInt(strings.TrimSpace(last), 10, 64)
		if cmp.Or(firstErr, lastErr) != nil || exclusion.First > exclusion.Last {
			return usage("--offsets %q is not a range such as 1200-1204", *offsets)
		}
		record, done := p.Exclude, "excluded"
		if *undo {
			record, done = p.Readmit, "readmitted"
		}
		if err := record(c.Context(), exclusion); err != nil {
			return err
		}
		return say(c, "%s %s; `replay %s` brings the rows into line", done, count(exclusion.Last-exclusion.First+1, "offset"), p.Name())
	})
}

func listExclusions(c *cobra.Command, p *projector.Projection, asJSON bool) error {
	exclusions, err := p.Exclusions(c.Context())
	if err != nil {
		return err
	}
	if asJSON {
		return printEach(c, exclusions)
	}
	t := newTable(c.OutOrStdout(), "TOPIC", "PARTITION", "FIRST", "LAST")
	for _, e := range exclusions {
		t.row(e.Topic, e.Partition, e.First, e.Last)
	}
	return t.Flush()
}
