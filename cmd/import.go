package cmd

import (
	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

func (a *app) importCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "import NAME --query SQL",
		Short: "Load the rows of an existing table",
		Long: `Load a query's rows, whose columns are named as the model's, through the ordering
rule. It builds the projection if need be, even if the topic has lost its early
history. Imported rows survive a replay.`,
		Example: a.examples("import NAME --query 'SELECT * FROM old_table'", "import NAME --query 'SELECT * FROM NAME' --take-over"),
	}
	query := c.Flags().String("query", "", "the SELECT that gives the rows")
	takeOver := c.Flags().Bool("take-over", false, "rename a table that has the projection's name to NAME_before_ratchet as the view appears")
	return a.onOne(c, databaseAndKafka, func(p *projector.Projection, _ []string) error {
		if *query == "" {
			return usage("--query is required")
		}
		report, done := a.progress(c)
		rows, err := p.Import(c.Context(), *query, replay.ImportOptions{TakeOver: *takeOver, Progress: report})
		if done(); err != nil {
			return err
		}
		return say(c, "imported %s; left out %d that the projection already has, and %d that it has with other content",
			count(rows.Applied, "row"), rows.Unchanged, rows.Conflicts)
	})
}
