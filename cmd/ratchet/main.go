// Command ratchet is the command line for the stock projections, with a demo.
package main

import (
	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/projections"
)

// version is set by the linker in a release.
var version string

func main() { program().Main() }

func program() cmd.Program {
	return cmd.Program{Projections: projections.All(), Commands: []*cobra.Command{demoCommand()}, Version: version}
}
