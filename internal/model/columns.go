package model

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/migrator"
	gormschema "gorm.io/gorm/schema"
)

func (c *compiler) compileColumns(parsed *gormschema.Schema) {
	var keys, rest []field
	hasVersion := false
	for _, f := range parsed.Fields {
		hasVersion = hasVersion || f.Tag.Get("ratchet") == "version"
		compiled, ok := c.compileField(f)
		compiled.Declared = len(keys) + len(rest)
		switch {
		case !ok:
		case compiled.isKey:
			keys = append(keys, compiled)
		default:
			rest = append(rest, compiled)
		}
	}
	if len(parsed.PrimaryFields) == 0 {
		c.faultf("no key: tag a field `gorm:\"primaryKey\"`")
	}
	if !hasVersion {
		c.faultf("no version: tag a field `ratchet:\"version\"`")
	}
	c.fields, c.KeyColumns = slices.Concat(keys, rest), len(keys)
	for i := range c.fields {
		f := &c.fields[i]
		f.position = i
		c.Columns = append(c.Columns, f.Column)
		if f.IsVersion {
			f.component = len(c.versions)
			c.versions = append(c.versions, f)
		}
	}
}

// compileField reports false for a field that is faulty or is no column.
func (c *compiler) compileField(f *gormschema.Field) (field, bool) {
	what := "field " + f.BindName()
	tag := f.Tag.Get("ratchet")
	if tag != "" && tag != "version" {
		c.faultf("%s: unknown tag `ratchet:%q`", what, tag)
	}
	if f.IgnoreMigration || f.TagSettings["-"] == "-" {
		if tag != "" || f.PrimaryKey {
			c.faultf("%s: a key or version must be a column, but GORM is told to skip it", what)
		}
		return field{}, false
	}
	if problem := refusal(f); problem != "" {
		c.faultf("%s: %s", what, problem)
		return field{}, false
	}
	c.checkIdentifier(what+": the column name", f.DBName)
	if strings.HasPrefix(f.DBName, reservedPrefix) {
		c.faultf("%s: column names that start with %s are reserved", what, reservedPrefix)
	}
	if f.Unique && (!f.PrimaryKey || len(f.Schema.PrimaryFields) > 1) {
		c.faultf("%s: %s", what, noUnique)
	}
	typ, err := parseType(declaredType(f))
	if err != nil {
		c.faultf("%s: %v", what, err)
		return field{}, false
	}
	typ.canonical = f.PrimaryKey

	jsonName, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	compiled := field{
		Column: Column{
			Name: f.DBName, Type: typ.name, BaseType: typ.base,
			NotNull: f.NotNull || f.PrimaryKey, IsVersion: tag == "version", Custom: typ.custom,
		},
		isKey: f.PrimaryKey, jsonName: cmp.Or(jsonName, f.Name), typ: typ,
		asJSON: f.Serializer != nil || typ.family == jsonFamily && isMarshalled(f.FieldType),
	}
	compiled.locate(c.spec.Row, f.StructField.Index)
	if compiled.asJSON && (typ.family == jsonFamily || typ.family == textFamily || typ.family == bytesFamily) {
		compiled.encode = marshalEncoder(f.FieldType, typ)
	} else if compiled.encode = newEncoder(f.FieldType, typ); compiled.encode == nil || compiled.asJSON {
		c.faultf("%s: Go's %v cannot be stored as %s", what, f.FieldType, typ.name)
	}
	c.checkRole(what, &compiled)
	return compiled, true
}

func (c *compiler) checkRole(what string, f *field) {
	switch {
	case f.isKey && f.IsVersion:
		c.faultf("%s: the version cannot be part of the key", what)
	case f.isKey && !f.typ.canBeKey():
		c.faultf("%s: %s cannot be a key, since Ratchet cannot tell which of its values PostgreSQL holds equal", what, f.Type)
	case f.IsVersion && f.typ.family != intFamily && f.typ.family != timestampFamily:
		c.faultf("%s: a version is an integer or a timestamp, not %s", what, f.Type)
	}
}

// refusal says why a field can never be a column, or is empty.
func refusal(f *gormschema.Field) string {
	_, isJSON := f.Serializer.(gormschema.JSONSerializer)
	switch {
	case f.IndirectFieldType == reflect.TypeFor[gorm.DeletedAt]():
		return "gorm.DeletedAt is not supported: return schema.Delete, and the view hides the row"
	case f.TagSettings["FOREIGNKEY"] != "" || f.TagSettings["MANY2MANY"] != "" || f.DataType == "" && isStructs(f.FieldType):
		return "associations and foreign keys are not supported, since events of different keys arrive in any order: " +
			"use `gorm:\"embedded\"` or `gorm:\"serializer:json\"`, or join two projections in a SQL view"
	case f.DataType == "" || f.DBName == "":
		return "GORM has no column type for " + f.FieldType.String() + ": add one, such as `gorm:\"type:text[]\"` or `gorm:\"serializer:json\"`"
	case f.Schema.FieldsByDBName[f.DBName] != f:
		return "column " + f.DBName + " is already field " + f.Schema.FieldsByDBName[f.DBName].BindName()
	case f.TagSettings["GENERATED"] != "":
		return "generated columns are not supported: compute the value in a mapper"
	case f.Serializer != nil && !isJSON:
		return "of GORM's serializers only json is supported: implement driver.Valuer instead"
	}
	return ""
}

func isStructs(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && t != timeType && !implementsValuer(t)
}

// declaredType is GORM's column type, except where GORM would fall back on text
// or bytea for a value that PostgreSQL has a type for.
func declaredType(f *gormschema.Field) string {
	dialector := postgres.Dialector{Config: &postgres.Config{}}
	if typer, ok := reflect.New(f.IndirectFieldType).Interface().(migrator.GormDataTypeInterface); ok {
		if name := typer.GormDBDataType(&gorm.DB{Config: &gorm.Config{Dialector: dialector}}, f); name != "" {
			return name
		}
	}
	plain := *f
	plain.AutoIncrement = false
	if f.TagSettings["TYPE"] == "" {
		switch t := f.IndirectFieldType; {
		case f.Serializer != nil || t == reflect.TypeFor[json.RawMessage]():
			return "jsonb"
		case t == reflect.TypeFor[uuid.UUID]() || t == reflect.TypeFor[uuid.NullUUID]():
			return "uuid"
		case t == decimalType || t == reflect.TypeFor[decimal.NullDecimal]():
			plain.DataType = gormschema.Float
		}
	}
	return dialector.DataTypeOf(&plain)
}

// locate follows GORM's index path, in which -i-1 is field i, a pointer.
func (f *field) locate(t reflect.Type, path []int) {
	for _, i := range path {
		isPointer := i < 0
		if isPointer {
			i = -i - 1
		}
		f.index = append(f.index, i)
		f.offset += t.Field(i).Offset
		t = t.Field(i).Type
		if isPointer {
			f.pointers = append(f.pointers, f.offset)
			f.offset, t = 0, t.Elem()
		}
	}
}
