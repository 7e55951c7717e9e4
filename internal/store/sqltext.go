package store

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

// literal quotes text for a statement that cannot take parameters, such as DDL
// or a script to be printed.
func literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

// list formats each item and joins them with commas.
func list[T any](items []T, format func(T) string) string {
	return join(items, ", ", format)
}

func join[T any](items []T, separator string, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, separator)
}

// columnList quotes column names, each behind a prefix such as "s.".
func columnList(prefix string, names []string) string {
	return list(names, func(name string) string { return prefix + quote(name) })
}
