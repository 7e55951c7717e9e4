package cmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

func (a *app) verifyCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "verify NAME",
		Short: "Compare the view with the log",
		Long: `Compare the view with the log at the view's own checkpoints, and print the keys
that differ. It changes nothing, and exits 3 if there are differences.`,
		Example: a.examples("verify NAME", "verify NAME --json --limit 10000"),
	}
	asJSON := c.Flags().Bool("json", false, "print one JSON object")
	limit := c.Flags().Int("limit", 100, "list at most this many keys; all are counted")
	return a.onOne(c, databaseAndKafka, func(p *projector.Projection, _ []string) error {
		report, done := a.progress(c)
		found, err := p.Verify(c.Context(), replay.VerifyOptions{Limit: *limit, Progress: report})
		if done(); err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(c, found)
		} else {
			err = printVerification(c, found)
		}
		if err != nil || found.Count() == 0 {
			return err
		}
		return exitError{fmt.Errorf("the view and the log differ on %s; `replay %s` rebuilds it", count(found.Count(), "key"), p.Name()), exitRefused}
	})
}

func printVerification(c *cobra.Command, found replay.Verification) error {
	if len(found.Differences) > 0 {
		t := newTable(c.OutOrStdout(), "KIND", "KEY", "COLUMNS")
		for _, d := range found.Differences {
			t.row(d.Kind, keyText(d.Key), strings.Join(d.Columns, ", "))
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("%d missing, %d extra, %d different", found.Missing, found.Extra, found.Different)
	if found.Imported+found.OlderThanLog > 0 {
		summary += fmt.Sprintf("; not checked: %d imported, %d older than the log", found.Imported, found.OlderThanLog)
	}
	return say(c, "%s", summary)
}
