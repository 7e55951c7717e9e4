package main

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/docscheck"
)

// commandTree gives the real command line, with no flag set.
func commandTree(t *testing.T) *cobra.Command {
	p := program()
	p.Version = "test"
	require.Zero(t, p.Run(t.Context(), []string{"--help"}, io.Discard, io.Discard))
	return p.Commands[0].Root()
}

// parse checks arguments as a run would, and runs nothing.
func parse(t *testing.T, args []string) error {
	c, rest, err := commandTree(t).Find(args)
	if err != nil {
		return err
	}
	c.InitDefaultHelpFlag()
	if err := c.ParseFlags(rest); err != nil || c.Flags().Changed("help") && c.HasParent() {
		return err
	}
	return errors.Join(c.ValidateArgs(c.Flags().Args()), c.ValidateFlagGroups())
}

func TestParseRefusesWhatARunWould(t *testing.T) {
	require.NoError(t, parse(t, strings.Fields("dead-letters show x 0:1 --json --brokers b")))
	for _, line := range []string{"rebuild x", "replay", "replay x --json", "replay x --keep-newer --trust-log", "dead-letters purge x", "run --memory lots"} {
		assert.Error(t, parse(t, strings.Fields(line)), line)
	}
}

// invocation matches the ways in which the manual starts a program built on package cmd.
var invocation = regexp.MustCompile(`^((\S*/)?ratchet|\./bookshop|go run (\.|\./cmd/ratchet|\./examples/(minimal|orders|product)))( |$)`)

func TestTheManualsCommandLinesParse(t *testing.T) {
	checked := 0
	for _, page := range docscheck.Pages(t) {
		for _, block := range page.Blocks {
			for _, words := range block.Commands() {
				line := strings.Join(words, " ")
				if program := strings.Fields(invocation.FindString(line)); len(program) > 0 {
					assert.NoError(t, parse(t, words[len(program):]), "%s: %s", block.Place, line)
					checked++
				}
			}
		}
	}
	assert.NotZero(t, checked)
}

func TestTheManualCoversEveryCommandAndFlag(t *testing.T) {
	reference := docscheck.Read(t, "docs/cli.md").Text
	mentions := func(text, where string) func(*pflag.Flag) {
		return func(f *pflag.Flag) {
			assert.True(t, f.Name == "help" || regexp.MustCompile("`--"+f.Name+"[` =]").MatchString(text), "%s lacks --%s", where, f.Name)
		}
	}
	root := commandTree(t)
	root.LocalFlags().VisitAll(mentions(reference+docscheck.Read(t, "docs/operations.md").Text, "docs/operations.md"))
	for _, c := range root.Commands() {
		_, section, found := strings.Cut(reference, "\n## "+c.Name()+"\n")
		assert.True(t, found || c.Name() == "help", "docs/cli.md has no section on %s", c.Name())
		section, _, _ = strings.Cut(section, "\n## ")
		for _, sub := range append(c.Commands(), c) {
			assert.True(t, sub == c || strings.Contains(section, sub.Name()), "docs/cli.md lacks %s", sub.CommandPath())
			sub.LocalFlags().VisitAll(mentions(section, "docs/cli.md, on "+c.Name()+","))
		}
		for _, row := range regexp.MustCompile("(?m)^\\| `--([\\w-]+)").FindAllStringSubmatch(section, -1) {
			exists := false
			for _, sub := range append(c.Commands(), c) {
				exists = exists || sub.Flag(row[1]) != nil
			}
			assert.True(t, exists, "docs/cli.md gives %s a flag --%s", c.Name(), row[1])
		}
	}
}
