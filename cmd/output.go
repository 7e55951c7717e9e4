package cmd

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// printable escapes whatever a terminal would not show as text.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// table lines up rows of cells.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, headings ...any) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// printJSON prints one value on one line.
func printJSON(c *cobra.Command, value any) error {
	return json.NewEncoder(c.OutOrStdout()).Encode(value)
}

// printEach prints each value as JSON on a line of its own.
func printEach[T any](c *cobra.Command, values []T) error {
	for _, value := range values {
		if err := printJSON(c, value); err != nil {
			return err
		}
	}
	return nil
}

// say prints one line of a result.
func say(c *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintln(c.OutOrStdout(), printable(fmt.Sprintf(format, args...)))
	return err
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func keyText(key []string) string { return strings.Join(key, ", ") }
