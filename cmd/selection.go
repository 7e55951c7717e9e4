package cmd

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

var positionPattern = regexp.MustCompile(`^(?:(.+)[:/])?(\d+):(\d+)$`)

// onLetters makes c a command on the dead letters that its position and flags
// select. If deliberate, selecting them all takes --all.
func (a *app) onLetters(c *cobra.Command, deliberate bool, work func(*projector.Projection, projector.Selection) error) *cobra.Command {
	c.Long = fmt.Sprintf("%s\n\nPOSITION is PARTITION:OFFSET, or TOPIC:PARTITION:OFFSET.", cmp.Or(c.Long, c.Short+"."))
	var selection projector.Selection
	flags := c.Flags()
	flags.StringVar(&selection.Reason, "reason", "", "only those parked for this reason")
	flags.StringVar(&selection.Topic, "topic", "", "only those of this topic")
	partition := flags.Int32("partition", 0, "only those of this partition")
	offset := flags.Int64("offset", 0, "only those at this offset")
	all := flags.Bool("all", false, "all of them")
	c.Args = cobra.RangeArgs(1, 2)
	return a.onOne(c, database, func(p *projector.Projection, args []string) error {
		if flags.Changed("partition") {
			selection.Partition = partition
		}
		if flags.Changed("offset") {
			selection.Offset = offset
		}
		if len(args) > 0 {
			if err := selectPosition(&selection, args[0]); err != nil {
				return err
			}
		}
		if deliberate && !*all && selection == (projector.Selection{}) {
			return usage("choose dead letters by a position, by --reason, or with --all")
		}
		return work(p, selection)
	})
}

func selectPosition(selection *projector.Selection, position string) error {
	if parts := positionPattern.FindStringSubmatch(position); parts != nil {
		partition, partitionErr := strconv.ParseInt(parts[2], 10, 32)
		offset, offsetErr := strconv.ParseInt(parts[3], 10, 64)
		if partitionErr == nil && offsetErr == nil {
			selection.Partition, selection.Offset = new(int32(partition)), &offset
			if parts[1] != "" {
				selection.Topic = parts[1]
			}
			return nil
		}
	}
	return usage("%q is not a position such as 0:42 or orders:0:42", position)
}
