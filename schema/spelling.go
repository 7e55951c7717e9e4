package schema

import (
	"database/sql"
	"encoding"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/shopspring/decimal"
)

// maxDigits is a little more than PostgreSQL's numeric holds. Parsing millions
// of digits would take minutes.
const maxDigits = 150_000

var (
	errNotNumber  = errors.New("not a number")
	errOutOfRange = errors.New("number out of range")

	exactNumbers = json.JoinUnmarshalers(
		json.UnmarshalFunc(unmarshalDecimal),
		json.UnmarshalFunc(func(value []byte, into *decimal.NullDecimal) error {
			into.Valid = jsontext.Value(value).Kind() != 'n'
			return unmarshalDecimal(value, &into.Decimal)
		}),
		json.UnmarshalFromFunc(unmarshalUntypedNumber),
	)
)

func unmarshalDecimal(value []byte, into *decimal.Decimal) error {
	if jsontext.Value(value).Kind() == 'n' {
		return nil
	}
	text, err := scalarText(value)
	if err == nil {
		*into, err = parseDecimal(text)
	}
	return err
}

func parseDecimal(text string) (decimal.Decimal, error) {
	if len(text) > maxDigits {
		return decimal.Decimal{}, errOutOfRange
	}
	number, err := decimal.NewFromString(text)
	switch {
	case err == nil:
		return number, nil
	case jsontext.Value(text).Kind() == '0' && jsontext.Value(text).IsValid(): // past decimal.MaxDecodeExponent
		return number, errOutOfRange
	default:
		return number, errNotNumber
	}
}

// unmarshalUntypedNumber gives an `any` a json.Number where a float64 would lose digits.
func unmarshalUntypedNumber(dec *jsontext.Decoder, into *any) error {
	if *into != nil || dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	value, err := dec.ReadValue()
	if err != nil {
		return err
	}
	const alwaysExact = 15 // digits
	text := string(value)
	float, err := strconv.ParseFloat(text, 64)
	exact := err == nil
	if exact && (len(text) > alwaysExact || strings.ContainsAny(text, "eE")) {
		number, err := parseDecimal(text)
		exact = err == nil && number.Exponent() > -400 && number.Exponent() < 400 && number.Equal(decimal.NewFromFloat(float))
	}
	if *into = float; !exact {
		*into = stdjson.Number(text)
	}
	return nil
}

// respell reads a scalar that is not spelled as Go expects. It is slow, so it
// runs only on events that failed without it.
func respell(dec *jsontext.Decoder, into any) error {
	kind := dec.PeekKind()
	target := reflect.ValueOf(into).Elem()
	if kind != '"' && kind != '0' && kind != 't' && kind != 'f' {
		return errors.ErrUnsupported
	}
	var set func(reflect.Value, string) error
	switch into.(type) {
	case *time.Time:
		set = setTime
	case json.Unmarshaler, json.UnmarshalerFrom, encoding.TextUnmarshaler:
	case sql.Scanner:
		if isNullable(target.Type()) {
			target.Field(1).SetBool(true)
			return json.UnmarshalDecode(dec, target.Field(0).Addr().Interface())
		}
		set = scalarSetter(target, kind)
	default:
		set = scalarSetter(target, kind)
	}
	if set == nil {
		return errors.ErrUnsupported
	}
	value, err := dec.ReadValue()
	if err != nil {
		return err
	}
	text, err := scalarText(value)
	if err != nil {
		return err
	}
	return set(target, text)
}

// isNullable reports whether t is shaped like sql.NullString.
func isNullable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(0).IsExported() &&
		t.Field(1).Name == "Valid" && t.Field(1).Type.Kind() == reflect.Bool
}

func scalarText(value jsontext.Value) (string, error) {
	if value.Kind() != '"' {
		return string(value), nil
	}
	text, err := jsontext.AppendUnquote(nil, value)
	return string(text), err
}

func scalarSetter(target reflect.Value, kind jsontext.Kind) func(reflect.Value, string) error {
	switch {
	case target.CanInt() || target.CanUint():
		return setInteger
	case target.CanFloat():
		return setFloat
	case target.Kind() == reflect.Bool && kind == '"':
		return setBool
	case target.Kind() == reflect.String && kind == '0':
		return func(target reflect.Value, text string) error { target.SetString(text); return nil }
	default:
		return nil
	}
}

func setInteger(target reflect.Value, text string) error {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && target.CanInt() && !target.OverflowInt(n) {
		target.SetInt(n)
		return nil
	}
	number, err := parseDecimal(text)
	if err != nil {
		return err
	}
	const maxExponent = 40
	if exponent := number.Exponent(); exponent > maxExponent || exponent < -maxExponent {
		return errOutOfRange
	}
	if !number.IsInteger() {
		return errors.New("not a whole number")
	}
	switch n := number.BigInt(); {
	case target.CanInt() && n.IsInt64() && !target.OverflowInt(n.Int64()):
		target.SetInt(n.Int64())
	case target.CanUint() && n.IsUint64() && !target.OverflowUint(n.Uint64()):
		target.SetUint(n.Uint64())
	default:
		return fmt.Errorf("%w for %s", errOutOfRange, target.Kind())
	}
	return nil
}

func setFloat(target reflect.Value, text string) error {
	float, err := strconv.ParseFloat(text, target.Type().Bits())
	switch {
	case errors.Is(err, strconv.ErrRange):
		return errOutOfRange
	case err != nil:
		return errNotNumber
	}
	target.SetFloat(float)
	return nil
}

func setBool(target reflect.Value, text string) error {
	isTrue := strings.EqualFold(text, "true")
	if !isTrue && !strings.EqualFold(text, "false") {
		return errors.New("neither true nor false")
	}
	target.SetBool(isTrue)
	return nil
}

func setTime(target reflect.Value, text string) error {
	t, err := ParseTime(text)
	target.Set(reflect.ValueOf(t))
	return err
}
