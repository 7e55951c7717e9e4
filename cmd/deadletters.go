package cmd

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) deadLettersCommand() *cobra.Command {
	c := &cobra.Command{
		Use:     "dead-letters",
		Short:   "List, show, retry or drop parked events",
		Example: a.examples("dead-letters list NAME", "dead-letters show NAME 0:42", "dead-letters retry NAME --reason unknown-type"),
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usage("dead-letters needs one of list, show, retry and drop")
		},
	}
	c.AddCommand(a.listCommand(), a.showCommand(), a.retryCommand(), a.dropCommand())
	return c
}

// letterJSON is a dead letter as --json prints it. Bytes are in base64, and only show has them.
type letterJSON struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Reason    string    `json:"reason"`
	Detail    string    `json:"detail"`
	ParkedAt  time.Time `json:"parked_at"`
}

func summaryOf(l projector.DeadLetter) letterJSON {
	return letterJSON{l.Topic, l.Partition, l.Offset, l.Reason, l.Detail, l.ParkedAt.UTC()}
}

func (a *app) listCommand() *cobra.Command {
	c := &cobra.Command{
		Use:     "list NAME [POSITION]",
		Short:   "List dead letters, with counts by reason",
		Example: a.examples("dead-letters list NAME", "dead-letters list NAME --reason conflict --json"),
	}
	asJSON := c.Flags().Bool("json", false, "print one JSON object a line")
	return a.onLetters(c, false, func(p *projector.Projection, selection projector.Selection) error {
		t := newTable(c.OutOrStdout(), "TOPIC", "PARTITION", "OFFSET", "REASON", "DETAIL")
		total, reasons := 0, map[string]int{}
		for l, err := range p.DeadLetters(c.Context(), selection) {
			if err == nil && *asJSON {
				err = printJSON(c, summaryOf(l))
			} else if err == nil {
				t.row(l.Topic, l.Partition, l.Offset, l.Reason, l.Detail)
			}
			if err != nil {
				return err
			}
			total++
			reasons[l.Reason]++
		}
		if *asJSON {
			return nil
		}
		if total > 0 {
			if err := t.Flush(); err != nil {
				return err
			}
		}
		return say(c, "%s%s", count(total, "dead letter"), byReason(reasons))
	})
}

func (a *app) showCommand() *cobra.Command {
	c := &cobra.Command{
		Use:     "show NAME [POSITION]",
		Short:   "Show dead letters whole: key, headers and value",
		Example: a.examples("dead-letters show NAME 0:42", "dead-letters show NAME --all --json"),
	}
	asJSON := c.Flags().Bool("json", false, "print one JSON object a line, with bytes in base64")
	return a.onLetters(c, true, func(p *projector.Projection, selection projector.Selection) error {
		show := showText
		if *asJSON {
			show = showJSON
		}
		none := errors.New("no dead letter matches")
		for l, err := range p.DeadLetters(c.Context(), selection) {
			if err == nil {
				err = show(c, l)
			}
			if none = nil; err != nil {
				return err
			}
		}
		return none
	})
}

func showJSON(c *cobra.Command, l projector.DeadLetter) error {
	type header struct {
		Key   string `json:"key"`
		Value []byte `json:"value"`
	}
	headers := make([]header, len(l.Headers))
	for i, h := range l.Headers {
		headers[i] = header(h)
	}
	return printJSON(c, struct {
		letterJSON
		Time    time.Time `json:"time"`
		Key     []byte    `json:"key"`
		Value   []byte    `json:"value"`
		Headers []header  `json:"headers"`
	}{summaryOf(l), l.Time.UTC(), l.Key, l.Value, headers})
}

func showText(c *cobra.Command, l projector.DeadLetter) error {
	text := func(bytes []byte) string {
		if bytes == nil {
			return "(null)"
		}
		return string(bytes)
	}
	t := newTable(c.OutOrStdout(), "position", fmt.Sprintf("%s:%d:%d", l.Topic, l.Partition, l.Offset))
	t.row("reason", l.Reason+": "+l.Detail)
	t.row("parked at", l.ParkedAt.UTC().Format(time.RFC3339))
	t.row("key", text(l.Key))
	for _, h := range l.Headers {
		t.row("header", h.Key+": "+text(h.Value))
	}
	t.row("value", text(l.Value))
	t.row()
	return t.Flush()
}

func (a *app) retryCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "retry NAME [POSITION]",
		Short: "Send dead letters through the projection again",
		Long: `Send dead letters through the projection again, with this binary's mapping. An old
event cannot overwrite a newer row or undo a delete. It is safe while services run.`,
		Example: a.examples("dead-letters retry NAME 0:42", "dead-letters retry NAME --all"),
	}
	return a.onLetters(c, true, func(p *projector.Projection, selection projector.Selection) error {
		n, err := p.RetryDeadLetters(c.Context(), selection)
		if err != nil {
			return err
		}
		return say(c, "retried %s: %d applied, %d deleted, %d duplicate, %d stale, %d ignored, %d still parked",
			count(n.Total(), "dead letter"), n.Applied, n.Deleted, n.Duplicate, n.Stale, n.Ignored, n.Parked+n.Conflict)
	})
}

func (a *app) dropCommand() *cobra.Command {
	c := &cobra.Command{
		Use:     "drop NAME [POSITION]",
		Short:   "Discard dead letters for good",
		Example: a.examples("dead-letters drop NAME 0:42", "dead-letters drop NAME --reason after-tombstone"),
	}
	return a.onLetters(c, true, func(p *projector.Projection, selection projector.Selection) error {
		dropped, err := p.DropDeadLetters(c.Context(), selection)
		if err != nil {
			return err
		}
		return say(c, "dropped %s", count(dropped, "dead letter"))
	})
}
