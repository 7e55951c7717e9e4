package docscheck

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// flatten drops blank lines, and the spacing that depends on a line's surroundings.
func flatten(code string) string {
	var flat strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			flat.WriteString("\n" + strings.Join(words, " ") + "\n")
		}
	}
	return flat.String()
}

// isExcerpt reports whether a flattened source holds the code's lines in order, with gaps only at "// ...".
func isExcerpt(code, source string) (found bool) {
	for part := range strings.SplitSeq(flatten(code), "\n// ...\n") {
		if _, source, found = strings.Cut(source, part); !found {
			break
		}
	}
	return found
}

func TestIsExcerpt(t *testing.T) {
	source := flatten("a := 1\n\n\tb  := 2\nc := 3\n")
	for code, want := range map[string]bool{
		"  a := 1\nb := 2": true, "a := 1\n\t// ...\nc := 3": true,
		"a := 1\nc := 3": false, "c := 3\n// ...\na := 1": false, "a :=": false, "a := 2": false,
	} {
		assert.Equal(t, want, isExcerpt(code, source), code)
	}
}

func TestCommands(t *testing.T) {
	block := Block{Language: "sh", Code: "A=1 ratchet import x \\\n  --query 'a | b' 2>&1 >out | jq . # it's done\ncd x && ./y &\n"}
	assert.Equal(t, [][]string{{"ratchet", "import", "x", "--query", "a | b"}, {"jq", "."}, {"cd", "x"}, {"./y"}}, block.Commands())
}

func TestGoBlocksComeFromCompiledFiles(t *testing.T) {
	var sources []string
	require.NoError(t, filepath.WalkDir(Root(t), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != Root(t) && (entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")) {
			return fs.SkipDir // as the go command does
		}
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		content, err := os.ReadFile(path)
		sources = append(sources, flatten(string(content)))
		return err
	}))
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			if block.Language == "go" && !slices.ContainsFunc(sources, func(source string) bool { return isExcerpt(block.Code, source) }) {
				t.Errorf("%s: this is not an excerpt of any Go file:\n%s", block.Place, block.Code)
			}
		}
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)|\b(?:src|href)="([^"]+)"|(?m)^\[[^]]+\]: (\S+)`)
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	for _, page := range Pages(t) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page.Prose, ""), -1) {
			target := strings.Join(match[1:], "")
			if strings.Contains(target, ":") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			path := page.Path
			if file != "" {
				path = filepath.Join(filepath.Dir(page.Path), file)
			}
			if _, err := os.Stat(filepath.Join(Root(t), path)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.Path, target)
			} else if anchor != "" && filepath.Ext(path) == ".md" && !slices.Contains(anchors(Read(t, path)), anchor) {
				t.Errorf("%s links to %s, which is no heading", page.Path, target)
			}
		}
	}
}

func anchors(page Page) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(page.Prose, -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

var repositoryPath = regexp.MustCompile("(?m)(?:^|[\\s`])(?:\\./)?((?:\\.ci|scripts|cmd|examples|internal|projector|projections|replay|schema)/[\\w/.-]*\\w)")

func TestPathsExist(t *testing.T) {
	for _, page := range Pages(t) {
		code := codeSpan.FindAllString(page.Prose, -1)
		for _, block := range page.Blocks {
			code = append(code, slices.Concat(block.Commands()...)...)
		}
		for _, match := range repositoryPath.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			if _, err := os.Stat(filepath.Join(Root(t), match[1])); err != nil {
				t.Errorf("%s names %s, which does not exist", page.Path, match[1])
			}
		}
	}
}
