package cmd

import (
	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) eraseCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "erase NAME KEY...",
		Short: "Remove a key's data for good",
		Long: `Remove a key's data from every generation and from the dead letters. The key is
never stored again, at any version, and this cannot be undone. The key itself
stays on record, and Kafka keeps its own copy of the events. A composite key takes
one argument a column.`,
		Example: a.examples("erase NAME C-12"),
		Args:    cobra.MinimumNArgs(2),
	}
	return a.onOne(c, database, func(p *projector.Projection, key []string) error {
		rows, letters, err := p.Erase(c.Context(), key...)
		if err != nil {
			return err
		}
		return say(c, "erased %s and %s", count(rows, "row"), count(letters, "dead letter"))
	})
}
