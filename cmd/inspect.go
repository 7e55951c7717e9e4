package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) inspectCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "inspect NAME [KEY...]",
		Short: "Show a key's version and where in the log it came from",
		Long: `Show a key's version and where in the log it came from. A composite key takes one
argument a column. With no key, show the highest versions, where a poisoned one
stands out.`,
		Example: a.examples("inspect NAME C-12", "inspect NAME --limit 20"),
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON := c.Flags().Bool("json", false, "print one JSON object a line")
	limit := c.Flags().Uint16("limit", 10, "with no key, show this many")
	return a.onOne(c, database, func(p *projector.Projection, key []string) (err error) {
		var origins []projector.Origin
		if len(key) == 0 {
			origins, err = p.HighestVersions(c.Context(), int(*limit))
		} else if origins, err = p.Inspect(c.Context(), key...); err == nil && len(origins) == 0 {
			err = fmt.Errorf("key %q is not stored", keyText(key))
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printEach(c, origins)
		}
		return printOrigins(c, origins)
	})
}

func printOrigins(c *cobra.Command, origins []projector.Origin) error {
	t := newTable(c.OutOrStdout(), "KEY", "VERSION", "TOPIC", "PARTITION", "OFFSET", "ROW")
	for _, o := range origins {
		row := "visible"
		if o.TombstoneOffset != nil {
			row = fmt.Sprint("deleted by the tombstone at offset ", *o.TombstoneOffset)
		} else if o.Deleted {
			row = "deleted"
		}
		if o.Imported {
			t.row(keyText(o.Key), o.Version, "(imported)", "", "", row)
		} else {
			t.row(keyText(o.Key), o.Version, o.Topic, o.Partition, o.Offset, row)
		}
	}
	return t.Flush()
}
