package model

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"
)

// family groups the SQL types that are encoded alike.
type family uint8

const (
	otherFamily family = iota // left to pgx
	boolFamily
	intFamily
	floatFamily
	numericFamily
	textFamily
	bytesFamily
	uuidFamily
	timestampFamily
	dateFamily
	jsonFamily
	arrayFamily
)

const unlimited = -1

// sqlType is a parsed column type.
type sqlType struct {
	name, base string
	family     family
	oid        uint32
	size       int // of a fixed-size value
	limit      int // characters, or a numeric's or timestamp's precision
	scale      int
	element    *sqlType
	custom     bool
	canonical  bool // equal values must have equal bytes
}

var builtinTypes = map[string]sqlType{
	"bool":        {base: "boolean", family: boolFamily, size: 1},
	"int2":        {base: "smallint", family: intFamily, size: 2},
	"int4":        {base: "integer", family: intFamily, size: 4},
	"int8":        {base: "bigint", family: intFamily, size: 8},
	"float4":      {base: "real", family: floatFamily, size: 4},
	"float8":      {base: "double precision", family: floatFamily, size: 8},
	"numeric":     {family: numericFamily},
	"text":        {family: textFamily},
	"varchar":     {family: textFamily},
	"bpchar":      {family: textFamily},
	"bytea":       {family: bytesFamily},
	"uuid":        {family: uuidFamily, size: 16},
	"timestamptz": {family: timestampFamily, size: 8},
	"timestamp":   {family: timestampFamily, size: 8},
	"date":        {family: dateFamily, size: 4},
	"json":        {family: jsonFamily},
	"jsonb":       {family: jsonFamily},
}

var typeAliases = map[string]string{
	"boolean": "bool", "decimal": "numeric", "dec": "numeric",
	"smallint": "int2", "smallserial": "int2", "serial2": "int2",
	"integer": "int4", "int": "int4", "serial": "int4", "serial4": "int4",
	"bigint": "int8", "bigserial": "int8", "serial8": "int8",
	"real": "float4", "double precision": "float8", "float": "float8",
	"character varying": "varchar", "character": "bpchar", "char": "bpchar",
	"timestamp with time zone": "timestamptz", "timestamp without time zone": "timestamp",
	"time without time zone": "time", "bit varying": "varbit",
}

var (
	// A name, modifiers, the rest of the name, and array brackets.
	typeSyntax = regexp.MustCompile(`^([^()\[\]]+?) ?(?:\( ?(\d+) ?(?:, ?(-?\d+) ?)?\)([a-zA-Z ]*?))? ?(\[\d*\])?$`)
	customName = regexp.MustCompile(`^(?:(?:[\pL_][\pL\d_$]*|"[^"]+")\.)?(?:[\pL_][\pL\d_$]*|"[^"]+")$`)

	// PostgreSQL would store another value than it was sent, or nothing at all.
	rewrittenType = regexp.MustCompile(`^(int4range|int8range|daterange|.*multirange|name|bit|record|unknown|_.*)$`)

	// A pgtype.Map caches plans, and is not safe for concurrent use.
	typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}
)

func parseType(declared string) (*sqlType, error) {
	declared = strings.Join(strings.Fields(declared), " ")
	match := typeSyntax.FindStringSubmatch(declared)
	if match == nil {
		return nil, fmt.Errorf("%q is not a supported column type", declared)
	}
	spelled, limit, scale, isArray := strings.ToLower(match[1]+match[4]), match[2], match[3], match[5] != ""
	name := cmp.Or(typeAliases[spelled], spelled)
	if limit == "" && (spelled == "char" || spelled == "character") {
		limit = "1"
	}

	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	known, ok := types.TypeForName(name)
	switch {
	case !ok && !customName.MatchString(match[1]+match[4]):
		return nil, fmt.Errorf("%q is not a supported column type: give the type alone, with no collation, default or constraint", declared)
	case !ok && isArray:
		return nil, fmt.Errorf("arrays of the custom type %s are not supported", match[1])
	case !ok:
		return &sqlType{name: declared, base: "text", family: textFamily, oid: pgtype.TextOID, limit: unlimited, custom: true}, nil
	case rewrittenType.MatchString(name) || !known.Codec.FormatSupported(pgtype.BinaryFormatCode):
		return nil, fmt.Errorf("%s is not a supported column type", declared)
	}
	t := builtinTypes[name]
	t.oid, t.base = known.OID, cmp.Or(t.base, name)
	if !t.setModifiers(limit, scale) {
		return nil, fmt.Errorf("%s is not a supported column type: check what is in the parentheses", declared)
	}
	if !isArray {
		return &t, nil
	}
	array, ok := types.TypeForName("_" + name)
	if !ok {
		return nil, fmt.Errorf("%s is not a supported column type", declared)
	}
	return &sqlType{name: t.name + "[]", base: t.base + "[]", family: arrayFamily, oid: array.OID, element: &t}, nil
}

func (t *sqlType) setModifiers(limit, scale string) (ok bool) {
	t.name, t.limit = t.base, unlimited
	if limit == "" {
		return true
	}
	t.limit, _ = strconv.Atoi(limit) // out of range either way if it overflows
	t.scale, _ = strconv.Atoi(cmp.Or(scale, "0"))
	t.name = fmt.Sprintf("%s(%d)", t.base, t.limit)
	switch t.oid {
	case pgtype.NumericOID:
		t.name = fmt.Sprintf("numeric(%d,%d)", t.limit, t.scale)
		return t.limit >= 1 && t.limit <= 1000 && t.scale >= -1000 && t.scale <= 1000
	case pgtype.BPCharOID:
		t.name = fmt.Sprintf("char(%d)", t.limit)
		fallthrough
	case pgtype.VarcharOID:
		return scale == "" && t.limit >= 1 && t.limit <= 10<<20
	case pgtype.TimestamptzOID, pgtype.TimestampOID:
		return scale == "" && t.limit <= 6
	default:
		return false
	}
}

func (t *sqlType) canBeKey() bool {
	switch t.family {
	case boolFamily, intFamily, numericFamily, bytesFamily, uuidFamily, timestampFamily, dateFamily:
		return true
	case textFamily:
		return !t.custom && (t.oid != pgtype.BPCharOID || t.limit != unlimited)
	default:
		return false
	}
}
