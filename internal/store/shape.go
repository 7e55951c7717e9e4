package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/model"
)

// Shape is the part of a declaration that a generation is built from. It is
// stored as JSON, so a binary can work with generations of other revisions.
type Shape struct {
	Columns         []Column `json:"columns"` // in declared order
	Key             []string `json:"key"`
	Version         []string `json:"version"`
	Indexes         []string `json:"indexes"`
	Checks          []Check  `json:"checks"`
	SQL             []string `json:"sql"`
	Topics          []string `json:"topics"`
	VersionsRestart bool     `json:"versions_restart"`
}

// Column is one of a model's columns.
type Column struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	NotNull bool   `json:"not_null"`
}

// Check is one of a model's CHECK rules.
type Check struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// ShapeOf gives a model's shape.
func ShapeOf(m *model.Model) Shape {
	s := Shape{SQL: m.SQL, Topics: m.Topics, VersionsRestart: m.VersionsRestart}
	for _, c := range m.Columns[:m.KeyColumns] {
		s.Key = append(s.Key, c.Name)
	}
	for _, c := range slices.SortedFunc(slices.Values(m.Columns), func(a, b model.Column) int { return a.Declared - b.Declared }) {
		s.Columns = append(s.Columns, Column{c.Name, c.Type, c.NotNull})
		if c.IsVersion {
			s.Version = append(s.Version, c.Name)
		}
	}
	for _, index := range m.Indexes {
		s.Indexes = append(s.Indexes, index.Definition)
	}
	for _, check := range m.Checks {
		s.Checks = append(s.Checks, Check(check))
	}
	return s
}

// Difference lists what other removes (-) from the shape and adds (+) to it.
// The order of fields is no difference.
func (s Shape) Difference(other Shape) []string {
	var difference []string
	ours, theirs := s.lines(), other.lines()
	for _, line := range without(ours, theirs) {
		difference = append(difference, "- "+line)
	}
	for _, line := range without(theirs, ours) {
		difference = append(difference, "+ "+line)
	}
	return difference
}

func (s Shape) lines() []string {
	lines := []string{
		"key " + strings.Join(s.Key, ", "),
		"version " + strings.Join(s.Version, ", "),
		fmt.Sprint("VersionsRestart ", s.VersionsRestart),
	}
	for _, c := range s.Columns {
		line := "column " + c.Name + " " + c.Type
		if c.NotNull {
			line += " not null"
		}
		lines = append(lines, line)
	}
	for _, check := range s.Checks {
		lines = append(lines, "check "+check.Expression)
	}
	for _, index := range s.Indexes {
		lines = append(lines, "index "+index)
	}
	for _, statement := range s.SQL {
		lines = append(lines, "SQL "+strings.Join(strings.Fields(statement), " "))
	}
	for _, topic := range s.Topics {
		lines = append(lines, "topic "+topic)
	}
	return lines
}

func (s Shape) column(name string) (Column, bool) {
	if i := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return s.Columns[i], true
	}
	return Column{}, false
}

func (s Shape) has(names ...string) bool { return len(without(names, s.columnNames())) == 0 }

func (s Shape) columnNames() []string {
	names := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		names[i] = c.Name
	}
	return names
}

// as gives a table's column as another shape's column: itself, cast, or NULL.
func (s Shape) as(alias string, want Column) string {
	switch have, ok := s.column(want.Name); {
	case !ok:
		return "NULL::" + want.Type
	case have.Type != want.Type:
		return alias + "." + quote(want.Name) + "::text::" + want.Type
	default:
		return alias + "." + quote(want.Name)
	}
}

func without(items, others []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(others, item) })
}

func (s Shape) sameType(other Shape, name string) bool {
	ours, _ := s.column(name)
	theirs, _ := other.column(name)
	return ours.Type == theirs.Type
}
