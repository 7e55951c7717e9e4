package debezium

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// table is what is known of a source table's columns.
type table struct {
	encodings map[string]Encoding
	prefix    []byte // of a wrapped value, up to its payload; nil without a wrapper
}

func (t *table) payloadOf(value []byte) ([]byte, bool) {
	rest, hasPrefix := bytes.CutPrefix(value, t.prefix)
	payload, hasSuffix := bytes.CutSuffix(rest, []byte("}"))
	return payload, hasPrefix && hasSuffix
}

// connectSchema is Kafka Connect's description of a value.
type connectSchema struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Field      string            `json:"field"`
	Fields     []connectSchema   `json:"fields"`
	Items      *connectSchema    `json:"items"`
	Parameters map[string]string `json:"parameters"`
}

// tableOf reads the schema of a wrapped change event or key.
func (f *Format) tableOf(text jsontext.Value) (*table, error) {
	const maxTables = 256
	if text.Kind() != '{' {
		return f.declared, nil
	}
	if cached, ok := f.tables.Load(string(text)); ok {
		return cached.(*table), nil
	}
	var row connectSchema
	if err := json.Unmarshal(text, &row); err != nil {
		return nil, fmt.Errorf("not a Kafka Connect schema: %w", err)
	}
	if i := slices.IndexFunc(row.Fields, func(s connectSchema) bool { return s.Field == "after" && s.Type == "struct" }); i >= 0 {
		row = row.Fields[i]
	}
	t := &table{
		encodings: map[string]Encoding{},
		prefix:    slices.Concat([]byte(`{"schema":`), text, []byte(`,"payload":`)),
	}
	for _, column := range row.Fields {
		t.encodings[column.Field] = column.encoding()
	}
	if f.tableCount.Add(1) > maxTables {
		f.tables.Clear()
		f.tableCount.Store(1)
	}
	f.tables.Store(string(text), t)
	return t, nil
}

var namedEncodings = map[string]Encoding{
	"io.debezium.data.Json":                   JSON(),
	"io.debezium.data.VariableScaleDecimal":   {kind: variableDecimal},
	"io.debezium.time.Date":                   Date(),
	"org.apache.kafka.connect.data.Date":      Date(),
	"io.debezium.time.Timestamp":              Timestamp(time.Millisecond),
	"org.apache.kafka.connect.data.Timestamp": Timestamp(time.Millisecond),
	"io.debezium.time.MicroTimestamp":         Timestamp(time.Microsecond),
	"io.debezium.time.NanoTimestamp":          Timestamp(time.Nanosecond),
	"io.debezium.time.Time":                   TimeOfDay(time.Millisecond),
	"org.apache.kafka.connect.data.Time":      TimeOfDay(time.Millisecond),
	"io.debezium.time.MicroTime":              TimeOfDay(time.Microsecond),
	"io.debezium.time.NanoTime":               TimeOfDay(time.Nanosecond),
}

func (s *connectSchema) encoding() Encoding {
	switch named, ok := namedEncodings[s.Name]; {
	case ok:
		return named
	case s.Items != nil:
		return s.Items.encoding()
	case s.Name == "org.apache.kafka.connect.data.Decimal":
		if scale, err := strconv.Atoi(s.Parameters["scale"]); err == nil {
			return Decimal(scale)
		}
		return Encoding{}
	case s.Type == "string":
		return Text()
	default:
		return Encoding{}
	}
}
