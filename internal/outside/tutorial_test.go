//go:build outside && unix

package outside

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/docscheck"
	"github.com/ratchet/ratchet/internal/exampletest"
)

var savedAs = regexp.MustCompile("`(\\w+\\.go)`[^`]*:$")

// The tutorial's first shell block has a terminal to itself, and the rest share
// a second. A Go block is saved under the name that introduces it, and a text
// block holds lines that the shell block before it prints.
func TestTheTutorial(t *testing.T) {
	dir, blocks := clone(t), docscheck.Read(t, "docs/tutorial.md").Blocks
	require.Contains(t, blocks[0].Code, "demo --serve")
	terminal := shell(dir, blocks[0].Code)
	terminal.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	demo := exampletest.Spawn(t, terminal)
	t.Cleanup(func() {
		require.NoError(t, syscall.Kill(-terminal.Process.Pid, syscall.SIGINT)) // Ctrl-C reaches go run's child too
		demo.Await("Stopped both servers")
	})
	script := demo.Await(`(?s)(export RATCHET_BROKERS.*?)\n\n.*Ctrl-C`) + "\nexec 2>&1\n"

	const separator = "==== next block ====\n"
	var steps []docscheck.Block
	var expected []string
	for _, block := range blocks[1:] {
		switch block.Language {
		case "sh":
			script += "printf '" + separator + "'\n" + block.Code
			steps, expected = append(steps, block), append(expected, "")
		case "go":
			name := savedAs.FindStringSubmatch(block.Lead)
			require.NotNil(t, name, "%s: no file name introduces this block", block.Place)
			script += fmt.Sprintf("cat >%s <<'END'\n%sEND\n", name[1], block.Code)
		case "text":
			expected[len(expected)-1] = block.Code
		default:
			t.Fatalf("%s: what is a reader to do with a %q block?", block.Place, block.Language)
		}
	}
	outputs := strings.Split(run(t, dir, script), separator)[1:]
	require.Len(t, outputs, len(steps))
	for i, step := range steps {
		for line := range strings.Lines(expected[i]) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(line)), `\.\.\.`, ".*")
			require.Regexp(t, pattern, outputs[i], step.Place)
		}
	}
}
