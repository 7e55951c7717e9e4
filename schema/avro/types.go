package avro

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/google/uuid"
	"github.com/twmb/avro"

	"github.com/ratchet/ratchet/schema/internal/logical"
)

var primitives = map[string]reflect.Type{
	"boolean": reflect.TypeFor[bool](),
	"int":     reflect.TypeFor[int32](),
	"long":    reflect.TypeFor[int64](),
	"float":   reflect.TypeFor[float32](),
	"double":  reflect.TypeFor[float64](),
	"string":  reflect.TypeFor[string](),
	"enum":    reflect.TypeFor[string](),
	"bytes":   reflect.TypeFor[[]byte](),
}

// goTypeOf builds a struct for a record, which is several times faster to
// decode and marshal than a map. `any` serves wherever nothing better does.
func goTypeOf(node *avro.SchemaNode) reflect.Type {
	switch primitive, ok := primitives[node.Type]; {
	case node.LogicalType == "timestamp-millis" || node.LogicalType == "timestamp-micros" || node.LogicalType == "timestamp-nanos":
		if node.Type == "long" {
			return reflect.TypeFor[time.Time]()
		}
	case node.LogicalType != "":
	case ok:
		return primitive
	case node.Type == "array":
		return reflect.SliceOf(goTypeOf(node.Items))
	case node.Type == "map":
		return reflect.MapOf(primitives["string"], goTypeOf(node.Values))
	case node.Type == "record":
		fields := make([]reflect.StructField, len(node.Fields))
		for i, f := range node.Fields {
			tag := fmt.Sprintf("avro:%[1]q json:%[1]q", f.Name)
			fields[i] = reflect.StructField{Name: "F" + strconv.Itoa(i), Type: goTypeOf(&f.Type), Tag: reflect.StructTag(tag)}
		}
		return reflect.StructOf(fields)
	case node.Type == "union" && len(node.Branches) == 2:
		for i := range node.Branches {
			if node.Branches[1-i].Type != "null" {
				continue
			}
			if t := goTypeOf(&node.Branches[i]); t.Kind() != reflect.Interface {
				return reflect.PointerTo(t)
			}
		}
	}
	return reflect.TypeFor[any]()
}

func isBytes(t reflect.Type) bool { return t == primitives["bytes"] }

const localLayout = "2006-01-02T15:04:05.999999999"

// logicalTypes gives logical types the spellings that they have in JSON events.
var logicalTypes = []avro.SchemaOpt{
	spell("decimal", "bytes", spellDecimal),
	spell("decimal", "fixed", spellDecimal),
	spell("uuid", "fixed", func(v []byte, _ *avro.SchemaNode) (any, error) { return uuid.FromBytes(v) }),
	spell("date", "int", func(days int32, _ *avro.SchemaNode) (any, error) { return logical.Date(int64(days)) }),
	spell("time-millis", "int", func(n int32, _ *avro.SchemaNode) (any, error) { return logical.Clock(int64(n), time.Millisecond) }),
	spell("time-micros", "long", func(n int64, _ *avro.SchemaNode) (any, error) { return logical.Clock(n, time.Microsecond) }),
	spellLocal("local-timestamp-millis", time.Millisecond),
	spellLocal("local-timestamp-micros", time.Microsecond),
	spellLocal("local-timestamp-nanos", time.Nanosecond),
}

func spell[Raw any](logicalType, avroType string, convert func(Raw, *avro.SchemaNode) (any, error)) avro.SchemaOpt {
	return avro.CustomType{LogicalType: logicalType, AvroType: avroType, Decode: func(v any, node *avro.SchemaNode) (any, error) {
		raw, ok := v.(Raw)
		if !ok {
			return nil, errors.New("not a valid " + logicalType)
		}
		return convert(raw, node)
	}}
}

func spellDecimal(unscaled []byte, node *avro.SchemaNode) (any, error) {
	text, err := logical.Decimal(unscaled, node.Scale)
	return jsontext.Value(text), err
}

func spellLocal(logicalType string, unit time.Duration) avro.SchemaOpt {
	return spell(logicalType, "long", func(n int64, _ *avro.SchemaNode) (any, error) {
		t, err := logical.Time(n, unit)
		return t.Format(localLayout), err
	})
}

var marshalOptions = json.JoinOptions(json.Deterministic(true), json.WithMarshalers(json.JoinMarshalers(
	json.MarshalToFunc(marshalNonFinite[float32]),
	json.MarshalToFunc(marshalNonFinite[float64]),
	json.MarshalFunc(marshalBigDecimal),
)))

// marshalNonFinite quotes the floats that JSON has no number for.
func marshalNonFinite[T float32 | float64](enc *jsontext.Encoder, v T) error {
	if float := float64(v); math.IsNaN(float) || math.IsInf(float, 0) {
		return enc.WriteToken(jsontext.String(strconv.FormatFloat(float, 'g', -1, 64)))
	}
	return errors.ErrUnsupported
}

func marshalBigDecimal(v *big.Rat) ([]byte, error) {
	decimals, _ := v.FloatPrec()
	return []byte(v.FloatString(decimals)), nil
}
