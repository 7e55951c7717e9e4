package debezium

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/ratchet/ratchet/schema/internal/logical"
)

// Encoding is how the connector writes a column, or each element of an array column.
type Encoding struct {
	kind  kind
	scale int
	unit  time.Duration
}

type kind uint8

const (
	unknown kind = iota
	text
	jsonText
	fixedDecimal
	variableDecimal
	date
	timestamp
	timeOfDay
)

// Decimal is a numeric(p, scale) in base64, as the connector writes it by default.
func Decimal(scale int) Encoding { return Encoding{kind: fixedDecimal, scale: scale} }

// Text is a value spelled out, such as a decimal under decimal.handling.mode=string.
func Text() Encoding { return Encoding{kind: text} }

// JSON is a JSON document inside a string.
func JSON() Encoding { return Encoding{kind: jsonText} }

// Date is a count of days since 1970.
func Date() Encoding { return Encoding{kind: date} }

// Timestamp is a count of units since 1970, read as UTC. By default the unit is
// time.Millisecond up to timestamp(3), and time.Microsecond for other timestamps.
func Timestamp(unit time.Duration) Encoding { return Encoding{kind: timestamp, unit: unit} }

// TimeOfDay is a count of units since midnight.
func TimeOfDay(unit time.Duration) Encoding { return Encoding{kind: timeOfDay, unit: unit} }

func (e Encoding) check() error {
	if (e.kind == timestamp || e.kind == timeOfDay) && (e.unit <= 0 || time.Second%e.unit != 0) {
		return fmt.Errorf("%v is not a second or a fraction of one", e.unit)
	}
	return nil
}

const describeIt = ": describe the column in debezium.Format.Columns, or set schemas.enable=true on the converter"

// append adds a column's value to dst, spelled as a JSON event would spell it.
func (e Encoding) append(dst []byte, value jsontext.Value, need need) ([]byte, error) {
	isString, isNumber := value.Kind() == '"', value.Kind() == '0'
	if e.kind == unknown && need == needsDocument && isString {
		e = JSON()
	}
	switch {
	case value.Kind() == '[' && (e.kind > text || e.kind == unknown && need >= needsInteger || need == needsBytes):
		return e.appendElements(dst, value, need)
	case isString && e.kind == jsonText && need != needsString:
		return appendDocument(dst, value)
	case isString && e.kind == fixedDecimal:
		return appendDecimal(dst, value, e.scale)
	case value.Kind() == '{' && (e.kind == variableDecimal || need == needsNumber || need == needsInteger):
		return appendVariableDecimal(dst, value)
	case isNumber && e.kind >= date && need != needsInteger:
		return e.appendTime(dst, value, need)
	case isString && e.kind == unknown && (need == needsNumber || need == needsInteger):
		// Base64 such as "1234" would pass for a number.
		return nil, errors.New("the decimal's scale is unknown" + describeIt)
	case isNumber && (need == needsTime || need == needsDuration):
		return nil, errors.New("the time's unit is unknown" + describeIt)
	case isString && e.kind == text && need == needsBytes:
		return nil, errors.New("it is text, not bytes: leave the connector's binary.handling.mode at its default")
	default:
		return append(dst, value...), nil
	}
}

func (e Encoding) appendElements(dst []byte, array jsontext.Value, need need) (_ []byte, err error) {
	var elements []jsontext.Value
	if err := json.Unmarshal(array, &elements); err != nil {
		return nil, err
	}
	dst = append(dst, '[')
	for i, element := range elements {
		if i > 0 {
			dst = append(dst, ',')
		}
		if element.Kind() == '[' {
			return nil, errors.New("arrays of arrays are not supported")
		}
		if dst, err = e.append(dst, element, need); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func appendDocument(dst []byte, quoted jsontext.Value) ([]byte, error) {
	start := len(dst)
	dst, err := jsontext.AppendUnquote(dst, quoted)
	if err != nil || !jsontext.Value(dst[start:]).IsValid() {
		return nil, errors.New("it does not hold valid JSON")
	}
	return dst, nil
}

func appendDecimal(dst []byte, base64 jsontext.Value, scale int) ([]byte, error) {
	var unscaled []byte
	if json.UnmarshalOf(base64, &unscaled) != nil {
		return nil, errors.New("the decimal is not in base64")
	}
	number, err := logical.Decimal(unscaled, scale)
	return append(dst, number...), err
}

func appendVariableDecimal(dst []byte, object jsontext.Value) ([]byte, error) {
	var parts struct {
		Scale *int           `json:"scale"`
		Value jsontext.Value `json:"value"`
	}
	if json.UnmarshalOf(object, &parts) != nil || parts.Scale == nil {
		return nil, errors.New("it is not a decimal with a scale and a value")
	}
	return appendDecimal(dst, parts.Value, *parts.Scale)
}

func (e Encoding) appendTime(dst []byte, number jsontext.Value, need need) ([]byte, error) {
	n, err := strconv.ParseInt(string(number), 10, 64)
	if err != nil {
		return nil, errors.New("the time is not a whole number of units")
	}
	var spelled string
	switch e.kind {
	case date:
		spelled, err = logical.Date(n)
	case timeOfDay:
		if spelled, err = logical.Clock(n, e.unit); need == needsDuration {
			return strconv.AppendInt(dst, n*int64(e.unit), 10), err
		}
	default:
		var t time.Time
		t, err = logical.Time(n, e.unit)
		spelled = t.Format(time.RFC3339Nano)
	}
	return append(append(append(dst, '"'), spelled...), '"'), err
}
