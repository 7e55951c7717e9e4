// Package docscheck reads the manual for the tests that keep it true.
//
// This package's tests check Go excerpts, links and paths. Those of cmd/ratchet
// check command lines, and those of internal/outside follow the tutorial.
package docscheck

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Page is one Markdown file.
type Page struct {
	Path   string // from the root of the repository
	Text   string
	Prose  string // the text outside the blocks
	Blocks []Block
}

// Block is one fenced code block.
type Block struct {
	Place    string // its file and line
	Language string
	Lead     string // the prose between the block before and this one
	Code     string
}

// Root is the root of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		require.NotEqual(t, dir, filepath.Dir(dir), "no go.mod above the test")
		dir = filepath.Dir(dir)
	}
}

// Pages reads the Markdown files at the root and in docs/.
func Pages(t testing.TB) (pages []Page) {
	t.Helper()
	for _, dir := range []string{".", "docs"} {
		entries, err := os.ReadDir(filepath.Join(Root(t), dir))
		require.NoError(t, err)
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".md" {
				pages = append(pages, Read(t, filepath.Join(dir, entry.Name())))
			}
		}
	}
	require.NotEmpty(t, pages)
	return pages
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)[^\n]*\n(.*?)^ *```$")

// Read reads one page.
func Read(t testing.TB, path string) Page {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(t), path))
	require.NoError(t, err)
	text := strings.ReplaceAll(string(content), "\r\n", "\n")
	page, end := Page{Path: path, Text: text, Prose: fenced.ReplaceAllString(text, "")}, 0
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		place := fmt.Sprintf("%s:%d", path, 1+strings.Count(text[:at[0]], "\n"))
		page.Blocks = append(page.Blocks, Block{place, text[at[2]:at[3]], strings.TrimSpace(text[end:at[0]]), text[at[4]:at[5]]})
		end = at[1]
	}
	return page
}

var (
	shellToken = regexp.MustCompile(`(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"|&;()<>])+|[<>]+&?|[|&;()\n]`)
	comment    = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	preamble   = regexp.MustCompile(`^(\w+=.*|\$|sudo|time|exec|env|if|then|do|!)$`)
)

// Commands splits a shell block into simple commands, without their quotes,
// redirections and leading assignments. Other blocks have none.
func (b Block) Commands() (commands [][]string) {
	if b.Language != "sh" && b.Language != "bash" && b.Language != "shell" {
		return nil
	}
	var words []string
	redirected := false
	for _, token := range shellToken.FindAllString(strings.ReplaceAll(comment.ReplaceAllString(b.Code, ""), "\\\n", " ")+"\n", -1) {
		switch {
		case strings.Contains("|&;()\n", token):
			if len(words) > 0 {
				commands, words = append(commands, words), nil
			}
		case strings.Trim(token, "<>&") == "":
			if redirected = true; len(words) > 0 && words[len(words)-1] == "2" {
				words = words[:len(words)-1]
			}
		case redirected:
			redirected = false
		case len(words) > 0 || !preamble.MatchString(token):
			words = append(words, strings.Trim(token, `'"`))
		}
	}
	return commands
}
