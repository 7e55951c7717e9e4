package model

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	gormschema "gorm.io/gorm/schema"

	"github.com/ratchet/ratchet/schema"
)

const (
	maxIdentifier  = 63 // bytes; PostgreSQL cuts longer names short
	reservedPrefix = "_ratchet"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Compile checks the declarations. Its error is a *DeclarationError.
func Compile(declarations ...schema.Declaration) ([]*Model, error) {
	var models []*Model
	var faults []string
	for i, declaration := range declarations {
		if value := reflect.ValueOf(declaration); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
			faults = append(faults, fmt.Sprintf("declaration %d is nil", i+1))
			continue
		}
		c := compiler{Model: &Model{spec: declaration.Spec()}}
		c.compile()
		if slices.ContainsFunc(models, func(m *Model) bool { return m.Name == c.Name }) {
			c.faultf("another projection has this name")
		}
		for _, fault := range c.faults {
			faults = append(faults, c.Name+": "+fault)
		}
		models = append(models, c.Model)
	}
	if len(faults) > 0 {
		return nil, &DeclarationError{faults}
	}
	return models, nil
}

// compiler fills in one Model and gathers its faults.
type compiler struct {
	*Model
	faults []string
}

func (c *compiler) faultf(format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf(format, args...))
}

func (c *compiler) compile() {
	if checker, ok := c.spec.Format.(schema.Checker); ok {
		if err := checker.Check(&c.spec); err != nil {
			c.faults = append(c.faults, strings.Split(err.Error(), "\n")...)
		}
	}
	spec := c.spec
	c.Name, c.Revision, c.Topics, c.SQL = spec.Name, spec.Revision, spec.Topics, spec.SQL
	c.VersionsRestart, c.PartialHistory = spec.VersionsRestart, spec.PartialHistory

	if parsed := c.parseRow(); parsed != nil {
		c.Name = parsed.Table
		c.checkIdentifier("the name", c.Name)
		if strings.Contains(c.Name, ".") {
			c.faultf("the name has a dot: the view lives in the connection's current schema, so set search_path instead")
		}
		c.compileColumns(parsed)
		c.compileIndexes(parsed)
		c.compileChecks(parsed)
	} else if c.Name == "" {
		c.Name = spec.Row.String()
	}
	c.checkSettings()
	c.compileHandlers()
}

func (c *compiler) parseRow() (parsed *gormschema.Schema) {
	if c.spec.Row.Kind() != reflect.Struct {
		c.faultf("the row type %v is not a struct", c.spec.Row)
		return nil
	}
	defer func() { // GORM calls methods of the model's zero values
		if r := recover(); r != nil {
			c.faultf("GORM cannot parse %v: panic: %v", c.spec.Row, r)
		}
	}()
	// With this key GORM does not look for associations. Otherwise it would stop
	// at the first field without a type, and print that to standard output.
	var cache sync.Map
	cache.Store("embedded_cache_store", true)
	parsed, err := gormschema.ParseWithSpecialTableName(reflect.New(c.spec.Row).Interface(), &cache, gormschema.NamingStrategy{}, c.spec.Name)
	if err != nil {
		c.faultf("GORM cannot parse %v: %v", c.spec.Row, err)
	}
	return parsed
}

func (c *compiler) checkIdentifier(what, name string) {
	switch {
	case name == "":
		c.faultf("%s is empty", what)
	case len(name) > maxIdentifier:
		c.faultf("%s is longer than PostgreSQL's %d bytes", what, maxIdentifier)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		c.faultf("%s is not valid text", what)
	}
}

func (c *compiler) checkSettings() {
	if c.Revision < 1 {
		c.faultf("Revision is %d, but revisions start at 1", c.Revision)
	}
	for i, topic := range c.Topics {
		switch {
		case i == 0 && topic == "":
			c.faultf("no Topic")
		case !topicName.MatchString(topic) || topic == "." || topic == "..":
			c.faultf("%q is not a Kafka topic name", topic)
		case slices.Contains(c.Topics[:i], topic):
			c.faultf("topic %q is listed twice", topic)
		}
	}
	for i, statement := range c.SQL {
		if strings.TrimSpace(statement) == "" {
			c.faultf("SQL[%d] is empty", i)
		}
	}
}

// handler is a mapping, with the fields that its event may lack.
type handler struct {
	schema.Mapping
	leaves []leaf
}

func (c *compiler) compileHandlers() {
	mappings := c.spec.Mappings
	if len(mappings) == 0 { // the event is the row, so there is no Map
		c.handlers = []handler{{schema.Mapping{AnyType: true, Event: c.spec.Row}, leavesOf(c.spec.Row)}}
	}
	for i, mapping := range mappings {
		sameType := func(other schema.Mapping) bool { return other.Type == mapping.Type && other.AnyType == mapping.AnyType }
		switch {
		case mapping.Type == "" && !mapping.AnyType:
			c.faultf("Events[%d] has no event type: name one, or use OnAny", i)
		case slices.ContainsFunc(mappings[:i], sameType):
			c.faultf("Events[%d] takes the same events as an earlier handler", i)
		case mapping.Event == nil:
			c.handlers = append(c.handlers, handler{Mapping: mapping})
		case mapping.Map == nil:
			c.faultf("Events[%d] has a nil mapper", i)
		default:
			c.handlers = append(c.handlers, handler{mapping, leavesOf(mapping.Event)})
		}
	}
}
