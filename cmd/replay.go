package cmd

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

// cutoverFlags adds the flags that replay and rollback share.
func cutoverFlags(c *cobra.Command) func() replay.Options {
	keepNewer := c.Flags().Bool("keep-newer", false, "carry over the served rows that the log cannot give")
	trustLog := c.Flags().Bool("trust-log", false, "accept the log's result, even if rows are lost")
	rate := c.Flags().Uint32("rate", 0, "write at most this many `rows` a second")
	c.MarkFlagsMutuallyExclusive("keep-newer", "trust-log")
	return func() replay.Options {
		options := replay.Options{RowsPerSecond: int(*rate)}
		switch {
		case *keepNewer:
			options.Policy = replay.KeepNewer
		case *trustLog:
			options.Policy = replay.TrustLog
		}
		return options
	}
}

func (a *app) cutOver(c *cobra.Command, name string, options replay.Options, do func(context.Context, replay.Options) (replay.Result, error)) error {
	began := time.Now()
	var done func()
	options.Progress, done = a.progress(c)
	result, err := do(c.Context(), options)
	if done(); err != nil {
		return err
	}
	return say(c, "%s now shows generation %d: read %s in %s, parked %d, carried over %d, paused writers for %s",
		name, result.Generation, count(result.Events, "event"), time.Since(began).Round(time.Millisecond),
		result.Parked, result.Carried, result.Pause.Round(time.Millisecond))
}

func (a *app) replayCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "replay NAME",
		Short: "Rebuild a projection from the start of the log, and cut over",
		Long: `Rebuild a projection into a new generation while people keep reading it, and cut
over. It refuses, with exit code 3, if that would lose or set back a row. If it
is interrupted, the same command resumes it.`,
		Example: a.examples("replay NAME", "replay NAME --dry-run", "replay NAME --keep-newer --rate 20000", "replay NAME --abandon"),
	}
	options := cutoverFlags(c)
	dryRun := c.Flags().Bool("dry-run", false, "show the offsets, the size and the DDL, and change nothing")
	abandon := c.Flags().Bool("abandon", false, "drop what an interrupted replay has built")
	c.MarkFlagsMutuallyExclusive("dry-run", "abandon")
	return a.onOne(c, databaseAndKafka, func(p *projector.Projection, _ []string) error {
		switch {
		case *abandon:
			return drop(c, "interrupted", p.Abandon)
		case *dryRun:
			return printPlan(c, p, options())
		}
		return a.cutOver(c, p.Name(), options(), p.Replay)
	})
}

func printPlan(c *cobra.Command, p *projector.Projection, options replay.Options) error {
	plan, err := p.Plan(c.Context(), options)
	if err != nil {
		return err
	}
	out, verb := c.OutOrStdout(), "build"
	if plan.Resumes {
		verb = "resume"
	}
	fmt.Fprintf(out, "A replay would %s generation %d from:\n\n", verb, plan.Generation)
	t := newTable(out, "TOPIC", "PARTITION", "FROM", "TO", "OFFSETS")
	var total int64
	for _, read := range plan.Partitions {
		t.row(read.Topic, read.Partition, read.From, read.To, read.To-read.From)
		total += read.To - read.From
	}
	if err := t.Flush(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\nThat is %s. The served generation has about %s in %s; expect to need as much again.\n\n%s",
		count(total, "offset"), count(plan.ServedRows, "row"), humanize.IBytes(uint64(plan.ServedBytes)), printableLines(plan.DDL))
	return err
}

func (a *app) rollbackCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Return to the previous generation",
		Long: `Catch the previous generation up, pass it through the same guard as a replay, and
cut over to it. Run it from a binary of that generation's revision.`,
		Example: a.examples("rollback NAME"),
	}
	options := cutoverFlags(c)
	return a.onOne(c, databaseAndKafka, func(p *projector.Projection, _ []string) error {
		return a.cutOver(c, p.Name(), options(), p.Rollback)
	})
}

func (a *app) dropPreviousCommand() *cobra.Command {
	c := &cobra.Command{
		Use:     "drop-previous NAME",
		Short:   "Drop the generation kept for a rollback, before it expires",
		Example: a.examples("drop-previous NAME"),
	}
	return a.onOne(c, database, func(p *projector.Projection, _ []string) error { return drop(c, "previous", p.DropPrevious) })
}

func drop(c *cobra.Command, which string, do func(context.Context) (int, error)) error {
	number, err := do(c.Context())
	switch {
	case err != nil:
		return err
	case number == 0:
		return say(c, "there is no %s generation", which)
	}
	return say(c, "dropped generation %d", number)
}
