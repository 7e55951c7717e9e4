package model

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	gormschema "gorm.io/gorm/schema"
)

const (
	noUnique = "only the key can be unique, since events of different keys arrive in any order"

	// maxIndexEntry is the most that a btree or GIN entry holds on 8 kB pages.
	// PostgreSQL may compress a larger one to fit, but that cannot be foreseen.
	maxIndexEntry = 2704

	// jsonbGrowth bounds how much larger jsonb is on disk than as text, as in [1,1,1].
	jsonbGrowth = 8
)

var (
	// A column alone, or in lower() or upper(), and perhaps an operator class.
	wholeColumn = regexp.MustCompile(`(?i)^\(?(?:(?:lower|upper)\()?"?(\w+)"?\)*(?: \w+_ops)?$`)
	emptyName   = regexp.MustCompile(`(?i)composite:?\s*(,|;|$)`)
)

// indexEntry is the columns whose values must fit one entry of an index.
type indexEntry struct {
	index      string
	columns    []int
	perElement bool // GIN has an entry for each element of an array
}

func (c *compiler) compileIndexes(parsed *gormschema.Schema) {
	primary := indexEntry{index: "the primary key"}
	for i := range c.KeyColumns {
		primary.columns = append(primary.columns, i)
	}
	c.entries = append(c.entries, primary)

	for _, f := range parsed.Fields { // GORM would silently drop this index and all later ones
		if emptyName.MatchString(f.Tag.Get("gorm")) {
			c.faultf("field %s: the index option composite needs a name", f.BindName())
		}
	}
	for _, index := range parsed.ParseIndexes() {
		switch index.Class {
		case "":
			c.compileIndex(index)
		case "UNIQUE":
			c.faultf("index %s: %s", index.Name, noUnique)
		default:
			c.faultf("index %s: PostgreSQL has no index class %s", index.Name, index.Class)
		}
	}
}

func (c *compiler) compileIndex(index *gormschema.Index) {
	c.checkIdentifier("index "+index.Name+": the name", index.Name)
	method := strings.ToLower(cmp.Or(index.Type, "btree"))
	entry := indexEntry{index: "index " + index.Name, perElement: method == "gin"}
	var parts []string
	for _, option := range index.Fields {
		part, column := pgx.Identifier{option.DBName}.Sanitize(), option.DBName
		if option.Expression != "" {
			part, column = option.Expression, ""
			if match := wholeColumn.FindStringSubmatch(part); match != nil {
				column = match[1]
			}
		}
		if option.Collate != "" {
			part += " COLLATE " + option.Collate
		}
		if option.Sort != "" {
			part += " " + strings.ToUpper(option.Sort)
		}
		parts = append(parts, part)
		if i := slices.IndexFunc(c.Columns, func(c Column) bool { return c.Name == column }); i >= 0 {
			entry.columns = append(entry.columns, i)
		}
	}
	definition := "USING " + method + " (" + strings.Join(parts, ", ") + ")"
	if option := strings.TrimSpace(index.Option); option != "" && !strings.EqualFold(option, "CONCURRENTLY") {
		definition += " " + option
	}
	if index.Where != "" {
		definition += " WHERE " + index.Where
	}
	c.Indexes = append(c.Indexes, Index{index.Name, definition})
	if method == "btree" || method == "gin" {
		c.entries = append(c.entries, entry)
	}
}

func (c *compiler) compileChecks(parsed *gormschema.Schema) {
	checks := parsed.ParseCheckConstraints()
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		c.checkIdentifier("check "+name+": the name", name)
		c.Checks = append(c.Checks, Check{name, checks[name].Constraint})
	}
}

// checkIndexEntries refuses a row that an index cannot hold. A rebuild makes
// its indexes last, and would meet such a row too late.
func (m *Model) checkIndexEntries(row []byte) *Fault {
	if len(row) < maxIndexEntry/jsonbGrowth {
		return nil
	}
	for _, entry := range m.entries {
		if size := m.entrySize(entry, row); size > maxIndexEntry {
			var names []string
			for _, i := range entry.columns {
				names = append(names, m.Columns[i].Name)
			}
			return faultf(ReasonBadValue, "column %s: too long for %s: an entry of %d bytes, and the limit is %d",
				strings.Join(names, ", "), entry.index, size, maxIndexEntry)
		}
	}
	return nil
}

// entrySize follows PostgreSQL's index_form_tuple.
func (m *Model) entrySize(entry indexEntry, row []byte) int {
	const header, nullBitmap = 8, 8
	size, largest, hasNull := header, 0, false
	for _, i := range entry.columns {
		value, typ := fieldAt(row, i), m.fields[i].typ
		switch {
		case value == nil:
			hasNull = true
		case !entry.perElement:
			size = typ.storedEnd(size, value)
		case typ.family == arrayFamily:
			for _, element := range fields(arrayElements(value)) {
				largest = max(largest, typ.element.storedEnd(header+nullBitmap, element))
			}
		}
	}
	if hasNull {
		size += nullBitmap
	}
	return max(size, largest)
}

// storedEnd is where value ends in a tuple if it starts at or after offset. It
// is exact for text and fixed-size types, and an upper bound for the others.
func (t *sqlType) storedEnd(offset int, value []byte) int {
	const longestShortText = 126
	align := func(to int) int { return (offset + to - 1) / to * to }
	switch t.family {
	case boolFamily, intFamily, floatFamily, timestampFamily, dateFamily:
		return align(t.size) + t.size
	case uuidFamily:
		return offset + t.size
	case textFamily, bytesFamily:
		if len(value) <= longestShortText {
			return offset + 1 + len(value)
		}
		return align(4) + 4 + len(value)
	case jsonFamily:
		return align(4) + 8 + jsonbGrowth*len(value)
	case arrayFamily:
		return align(8) + 8 + len(value) + len(value)*3/5 // each element is padded
	default:
		return align(8) + 4 + len(value)
	}
}
