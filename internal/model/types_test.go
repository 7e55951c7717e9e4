package model_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/model"
)

type shout string

func (s shout) Value() (driver.Value, error) {
	switch s {
	case "error":
		return nil, errors.New("too quiet")
	case "panic":
		panic("too loud")
	case "":
		return nil, nil
	}
	return strings.ToUpper(string(s)), nil
}

type line struct {
	SKU   string          `json:"sku"`
	Price decimal.Decimal `json:"price"`
	Notes []string        `json:"notes,omitempty"`
}

const (
	anID   = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	parked = "parked: "
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// Each case maps JSON to PostgreSQL's text of what is stored, or to why it is parked.
var columnCases = []struct {
	zero         any
	tag, sqlType string
	values       map[string]string
}{
	{int64(0), "", "bigint", map[string]string{
		`-9223372036854775808`: "-9223372036854775808", `"12"`: "12", `1.0`: "1", `1e3`: "1000", `null`: "0",
		`1.5`: parked + "whole number", `9223372036854775808`: parked + "out of range", `1e999999999`: parked + "out of range",
		`"x"`: parked + "not a number", `""`: parked + "not a number", `true`: parked + "not a number", `{}`: parked + "object",
	}},
	{new(int16), "", "smallint", map[string]string{`null`: "NULL", `"-32768"`: "-32768", `32768`: parked + "out of range"}},
	{0, "type:integer", "integer", map[string]string{`2147483647`: "2147483647", `2147483648`: parked + "out of range"}},
	{uint8(0), "default:7", "smallint", map[string]string{`255`: "255", `0`: "0", `-1`: parked + "out of range"}},
	{uint64(0), "", "bigint", map[string]string{`9223372036854775808`: parked + "out of range"}},
	{uint64(0), "type:numeric(20)", "numeric(20,0)", map[string]string{`"18446744073709551615"`: "18446744073709551615"}},
	{int64(0), "type:float8", "double precision", map[string]string{`12`: "12", `9007199254740993`: parked + "more digits"}},
	{0.0, "", "numeric", map[string]string{`0.1`: "0.1", `"2.50"`: "2.5", `1e999`: parked + "out of range", `"NaN"`: parked + "not a valid"}},
	{0.0, "precision:5;scale:2", "numeric(5,2)", map[string]string{`0.1`: "0.10", `0.125`: parked + "too many decimals"}},
	{0.0, "type:double precision", "double precision", map[string]string{`0.1`: "0.1", `"NaN"`: "NaN", `"-Infinity"`: "-Infinity"}},
	{0.0, "type:real", "real", map[string]string{`0.1`: "0.1", `0.123456789`: parked + "more digits", `1e39`: parked + "out of range"}},
	{float32(0), "", "numeric", map[string]string{`0.1`: "0.1"}},
	{false, "default:true", "boolean", map[string]string{`false`: "f", `"TRUE"`: "t", `"yes"`: parked + "neither", `1`: parked + "number"}},
	{"", "", "text", map[string]string{
		`"Köln \ud83d\ude00"`: "Köln 😀", `""`: "", `12.50`: "12.50", `"\\u0000"`: `\u0000`, `true`: parked + "boolean",
		`"a\u0000"`: parked + "NUL", `"` + strings.Repeat("a", 99) + `\u0000"`: parked + "NUL",
		"\"\xf6\"": parked + "UTF-8", `"\ud83d"`: parked + "surrogate",
	}},
	{"", "size:3", "varchar(3)", map[string]string{`"äöü"`: "äöü", `"abcd"`: parked + "too long", `"abc "`: parked + "too long"}},
	{"", "type:character(3)", "char(3)", map[string]string{`"ä"`: "ä  ", `"abc "`: parked + "too long"}},
	{new(string), "not null", "text", map[string]string{`""`: "", `null`: parked + "NOT NULL"}},
	{"", "type:mood", "mood", map[string]string{`"glad"`: "glad"}},
	{uuid.UUID{}, "", "uuid", map[string]string{`"` + strings.ToUpper(anID) + `"`: anID, `"x"`: parked + "UUID"}},
	{uuid.NullUUID{}, "", "uuid", map[string]string{`"` + anID + `"`: anID, `null`: "NULL"}},
	{"", "type:uuid", "uuid", map[string]string{`"{` + anID + `}"`: anID, `"x` + anID + `x"`: parked + "not a valid", `""`: parked + "pointer"}},
	{decimal.Decimal{}, "", "numeric", map[string]string{
		`12345678901234567890.123456789`: "12345678901234567890.123456789", `"2.50"`: "2.50", `-0.00`: "0.00", `1e5`: "100000", `-1e-7`: "-0.0000001",
		`1e999999999`: parked + "out of range", `1e-999999999`: parked + "out of range", `1e131072`: parked + "out of range", `1e-16384`: parked + "out of range",
		strings.Repeat("9", 1<<20): parked + "out of range", `".-5"`: parked + "not a number",
	}},
	{decimal.NullDecimal{}, "type:decimal(5, 2)", "numeric(5,2)", map[string]string{
		`999.990`: "999.99", `0`: "0.00", `null`: "NULL", `1000`: parked + "out of range", `0.001`: parked + "too many decimals",
	}},
	{"", "type:numeric", "numeric", map[string]string{`49.990`: "49.990", `"1e999999999"`: parked + "out of range", `"1.2.3"`: parked + "not a valid"}},
	{time.Time{}, "", "timestamptz", map[string]string{
		`"2026-01-02T03:04:05.1234567+05:30"`: "2026-01-01 21:34:05.123456+00", `"1969-12-31t23:59:59.9999999z"`: "1969-12-31 23:59:59.999999+00",
		`"2026-01-02 03:04:05-0100"`: "2026-01-02 04:04:05+00", `"0000-01-01T00:00:00Z"`: "0001-01-01 00:00:00+00 BC",
		`"2026-01-02T03:04:05"`: parked + "no zone", `"2026-01-02"`: parked + "no time or zone", `1767323045`: parked + "RFC 3339",
		`"2016-12-31T23:59:60Z"`: parked + "leap second",
	}},
	{time.Time{}, "precision:3", "timestamptz(3)", map[string]string{
		`"2026-01-02T03:04:05.123Z"`: "2026-01-02 03:04:05.123+00", `"2026-01-02T03:04:05.1235Z"`: parked + "too many decimals",
	}},
	{"", "type:timestamp", "timestamp", map[string]string{`"2026-01-02T03:04:05"`: "2026-01-02 03:04:05"}},
	{new(time.Time), "type:date", "date", map[string]string{
		`"1969-12-31"`: "1969-12-31", `"2026-01-02T00:00:00+09:00"`: "2026-01-02", `"2026-01-02T03:00:00Z"`: parked + "time of day",
	}},
	{sql.NullTime{}, "", "timestamptz", map[string]string{`"2026-01-02t03:04:05z"`: "2026-01-02 03:04:05+00", `null`: "NULL"}},
	{sql.NullString{}, "", "text", map[string]string{`""`: "", `null`: "NULL"}},
	{sql.Null[int32]{}, "", "integer", map[string]string{`"5"`: "5", `null`: "NULL"}},
	{[]byte{}, "", "bytea", map[string]string{`"AP8="`: `\x00ff`, `""`: `\x`, `null`: "NULL"}},
	{pq.StringArray{}, "type:text[]", "text[]", map[string]string{
		`["a,b","NULL",""]`: `{"a,b","NULL",""}`, `[]`: "{}", `null`: "NULL", `["a","\u0000"]`: parked + "at index 1 has a NUL",
	}},
	{[]*int{}, "type:int[]", "integer[]", map[string]string{`[1,null,"3"]`: "{1,NULL,3}"}},
	{[]string{}, "type:varchar(2)[]", "varchar(2)[]", map[string]string{`["ab"]`: "{ab}", `["abc"]`: parked + "too long"}},
	{[]decimal.Decimal{}, "type:numeric(4,1)[]", "numeric(4,1)[]", map[string]string{`[1,-2.5]`: "{1.0,-2.5}"}},
	{[]uuid.UUID{}, "type:uuid[]", "uuid[]", map[string]string{`["` + anID + `"]`: "{" + anID + "}"}},
	{[2]float64{}, "type:float8[]", "double precision[]", map[string]string{`[1,2.5]`: "{1,2.5}"}},
	{"", "type:text[]", "text[]", map[string]string{`"{a,NULL}"`: "{a,NULL}", `"a"`: parked + "not a valid"}},
	{json.RawMessage{}, "", "jsonb", map[string]string{
		`{"b":1e2, "a":[9007199254740993]}`: `{"a": [9007199254740993], "b": 100}`, `null`: "NULL", `"\\u0000"`: `"\\u0000"`, `["1e999999"]`: `["1e999999"]`,
		`{"\u0000":1}`: parked + "NUL", `[1e131072]`: parked + "out of range", `{"a":-1.5E-16383}`: parked + "out of range", `1e9999999999999`: parked + "out of range",
		`{"a":1,"a":2}`: parked + "duplicate", nested(1000): nested(1000), nested(1001): parked + "nested", nested(100_000): parked + "depth",
	}},
	{json.RawMessage{}, "type:json", "json", map[string]string{`{"b":1, "a":2}`: `{"b":1, "a":2}`}},
	{map[string]any{}, "serializer:json", "jsonb", map[string]string{
		`{"a":[9007199254740993,0.1,1e400,"<"]}`: `{"a": [9007199254740993, 0.1, 1` + strings.Repeat("0", 400) + `, "<"]}`, `null`: "NULL", `{"a":"\u0000"}`: parked + "NUL",
	}},
	{[]line{}, "type:jsonb", "jsonb", map[string]string{`[{"SKU":"a","price":1.5}]`: `[{"sku": "a", "price": "1.5"}]`}},
	{[]string{}, "serializer:json;type:text", "text", map[string]string{`["a"]`: `["a"]`}},
	{"", "type:jsonb", "jsonb", map[string]string{`"[1]"`: "[1]", `"["`: parked + "not valid JSON"}},
	{shout(""), "", "text", map[string]string{`"a"`: "A", `""`: "NULL", `"error"`: parked + "too quiet", `"panic"`: parked + "too loud"}},
	{netip.Addr{}, "type:inet", "inet", map[string]string{`"192.0.2.1"`: "192.0.2.1"}},
	{"", "type:inet", "inet", map[string]string{`"192.0.2.0/24"`: "192.0.2.0/24", `"x"`: parked + "not a valid"}},
	{"", "type:time without time zone", "time", map[string]string{`"03:04:05.5"`: "03:04:05.5"}},
	{time.Duration(0), "type:interval", "interval", map[string]string{`1500000000`: "00:00:01.5", `1`: parked + "microsecond"}},
}

func TestColumnTypes(t *testing.T) {
	db := connect(t)
	for _, c := range columnCases {
		t.Run(fmt.Sprintf("%T %s", c.zero, c.tag), func(t *testing.T) {
			declaration := rowWith(c.zero, c.tag)
			m := compile(t, declaration)
			assert.Equal(t, c.sqlType, m.Columns[2].Type)
			db.create(t, m)
			for value, want := range c.values {
				label := fmt.Sprintf("%.60s", value)
				change, err := decodeV(m, value)
				if cause, isParked := strings.CutPrefix(want, parked); isParked {
					assert.ErrorAs(t, err, new(*model.Fault), label)
					assert.ErrorContains(t, err, cause, label)
					continue
				}
				require.NoError(t, err, label)
				require.NoError(t, db.store(t, change.Row), label)
				assert.Equal(t, want, db.text(t, "v"), label)

				stored := db.binaryRow(t, "SELECT id, version, v::"+m.Columns[2].BaseType+" FROM t")
				assert.True(t, m.SameContent(change.Row, stored), label)
				imported, _, err := m.ChangeOfRow(stored, nil)
				require.NoError(t, err, label)
				assert.True(t, m.SameContent(change.Row, imported.Row), label)
				assert.Equal(t, change.Version, imported.Version)
				assert.NoError(t, m.Scan(stored, reflect.New(declaration.row).Interface()), label)
			}
		})
	}
}

func TestSameContentAgreesWithPostgreSQL(t *testing.T) {
	db := connect(t)
	for sqlType, values := range map[string][]string{
		"numeric":   {`2.5`, `2.50`, `25`, `-2.5`, `0`, `0.00`, `25000`, `null`},
		"float8":    {`0`, `-0`, `"NaN"`, `1`},
		"bpchar":    {`"a"`, `"a "`, `" a"`, `""`, `null`},
		"text":      {`"a"`, `"a "`, `""`, `null`},
		"numeric[]": {`"{1.0,2}"`, `"{1,2.00}"`, `"{1}"`, `"{1,NULL}"`, `"{}"`},
		"jsonb": {
			`"{\"a\":1,\"b\":[1e2]}"`, `"{ \"b\":[100.0], \"\\u0061\":1 }"`, `"{\"a\":1}"`, `"{\"a\":\"1\"}"`, `"{\"b\":null}"`, `"{\"a\":null}"`,
			`"9007199254740993"`, `"9007199254740992"`, `"[1,2]"`, `"[2,1]"`, `"1e400"`, `"10e399"`, `"-0"`, `"0"`,
		},
	} {
		m := compile(t, rowWith(new(string), "type:"+sqlType))
		db.create(t, m)
		for _, a := range values {
			first, err := decodeV(m, a)
			require.NoError(t, err)
			require.NoError(t, db.store(t, first.Row))
			for _, b := range values {
				second, err := decodeV(m, b)
				require.NoError(t, err)
				literal := "'" + b + "'::json #>> '{}'"
				want := db.text(t, "v IS NOT DISTINCT FROM ("+literal+")::"+sqlType) == "t"
				assert.Equal(t, want, m.SameContent(first.Row, second.Row), "%s: %s and %s", sqlType, a, b)
			}
		}
	}
}

func TestImportedRowsGetTheSameChecks(t *testing.T) {
	db := connect(t)
	for _, c := range []struct{ sqlType, row, cause string }{
		{"numeric(4,1)", "1, 1::int8, 1.25", "too many decimals"},
		{"numeric(4,1)[]", "1, 1::int8, ARRAY[1, 1.25]", "too many decimals"},
		{"varchar(2)", "1, 1::int8, 'ab '::varchar", "too long"},
		{"timestamptz(0)", "1, 1::int8, '2026-01-01 00:00:00.5Z'::timestamptz", "too many decimals"},
		{"text", "NULL::int, 1::int8, ''", "no-key"},
		{"text", "1, NULL::int8, ''", "no-version"},
	} {
		_, _, err := compile(t, rowWith("", "type:"+c.sqlType)).ChangeOfRow(db.binaryRow(t, "SELECT "+c.row), nil)
		assert.ErrorAs(t, err, new(*model.Fault))
		assert.ErrorContains(t, err, c.cause)
	}
}
