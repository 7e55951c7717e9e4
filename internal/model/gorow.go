package model

import (
	"database/sql"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ratchet/ratchet/schema"
)

// Identify returns the key and version of a Go row, or of a pointer to one.
func (m *Model) Identify(row any) (key, version []byte, err error) {
	defer recoverFault(&err)
	value := reflect.Indirect(reflect.ValueOf(row))
	if !value.IsValid() || value.Type() != m.spec.Row {
		return nil, nil, fmt.Errorf("a row of %s is a %v, not a %T", m.Name, m.spec.Row, row)
	}
	addressable := reflect.New(m.spec.Row)
	addressable.Elem().Set(value)
	var w writer
	change, fault := m.assemble(&w, Delete, func(f *field) error { return f.write(&w, addressable.UnsafePointer()) })
	if fault != nil {
		return nil, nil, fault
	}
	return change.Key, change.Version, nil
}

// Scan overwrites into, a pointer to a Go row, with a Row. Times are in UTC.
func (m *Model) Scan(row []byte, into any) error {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() || target.Type().Elem() != m.spec.Row {
		return fmt.Errorf("a row of %s scans into a *%v, not a %T", m.Name, m.spec.Row, into)
	}
	target.Elem().SetZero()
	for i, value := range fields(row) {
		if value == nil {
			continue
		}
		f := &m.fields[i]
		var err error
		if destination := reach(target.Elem(), f.index); f.asJSON {
			err = schema.DecodeJSON(jsonText(f.typ, value), oneValue{destination}, "")
		} else {
			err = scanValue(f.typ, value, destination)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", f.Name, err)
		}
	}
	return nil
}

// oneValue is a schema.Target for a single destination.
type oneValue struct{ reflect.Value }

func (v oneValue) For(string) any {
	v.SetZero()
	return v.Addr().Interface()
}

func (oneValue) LikelyType() string { return "" }

// reach returns the field at index, allocating the pointers on the way and at the end.
func reach(v reflect.Value, index []int) reflect.Value {
	for {
		switch {
		case v.Kind() == reflect.Pointer:
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		case len(index) == 0:
			return v
		default:
			v, index = v.Field(index[0]), index[1:]
		}
	}
}

func scanValue(t *sqlType, value []byte, into reflect.Value) error {
	scanner, isScanner := into.Addr().Interface().(sql.Scanner)
	switch isTime := t.family == timestampFamily || t.family == dateFamily; {
	case isNullable(into.Type()):
		into.Field(1).SetBool(true)
		return scanValue(t, value, reach(into.Field(0), nil))
	case isScanner && isTime:
		v, _ := timeOf(value)
		return scanner.Scan(v)
	case isScanner && !hasPlainValue(into.Type(), t):
	case isTime && timeType.ConvertibleTo(into.Type()):
		v, _ := timeOf(value)
		into.Set(reflect.ValueOf(v).Convert(into.Type()))
		return nil
	case into.Kind() == reflect.String && t.family != bytesFamily:
		into.SetString(valueText(t, value))
		return nil
	case into.Kind() == reflect.String:
		into.SetString(string(value))
		return nil
	case into.Kind() == reflect.Slice && t.family == arrayFamily:
		return scanSlice(t, value, into)
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	return types.Scan(t.oid, pgtype.BinaryFormatCode, value, into.Addr().Interface())
}

func scanSlice(t *sqlType, value []byte, into reflect.Value) error {
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	for i, element := range fields(arrayElements(value)) {
		into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
		if element == nil {
			continue
		}
		if err := scanValue(t.element, element, reach(into.Index(i), nil)); err != nil {
			return err
		}
	}
	return nil
}
