package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) migrateCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "migrate [NAME...]",
		Short: "Do all the DDL, so that the service needs no right to any",
		Long: `Do all the DDL that this binary's projections need, under the role that is to own
them. It reads no events. Run it before each deploy of a service whose own role
cannot do DDL; otherwise "run" does the same by itself.`,
		Example: a.examples("migrate --grant-to projector", "migrate --print > migration.sql"),
	}
	printOnly := c.Flags().Bool("print", false, "print the SQL instead of running it")
	writer := c.Flags().String("grant-to", "", "grant this `role` what the service needs")
	return a.onMany(c, func(p *projector.Projector) error {
		if *printOnly {
			sql, err := p.MigrationSQL(c.Context(), *writer)
			if err == nil {
				_, err = fmt.Fprint(c.OutOrStdout(), sql)
			}
			return err
		}
		if err := p.Migrate(c.Context(), *writer); err != nil {
			return err
		}
		return say(c, "the database is ready")
	})
}
