package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	json "github.com/goccy/go-json/v2"
	"github.com/twmb/avro"

	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/registry"
)

// writer is a compiled writer schema.
type writer struct {
	err     error
	isUnion bool // of the event types that share a topic
	codecs  []*codec
}

func newWriter(registered *registry.Schema, readers []string) *writer {
	root, err := parse(registered)
	if err != nil {
		return &writer{err: fmt.Errorf("the writer's schema is unusable: %w", err)}
	}
	w := &writer{isUnion: root.Type == "union"}
	branches := []avro.SchemaNode{*root}
	if w.isUnion {
		branches = root.Branches
	}
	for i := range branches {
		c := &codec{name: fullName(&branches[i])}
		c.err = c.compile(&branches[i], readers)
		w.codecs = append(w.codecs, c)
	}
	return w
}

func parse(registered *registry.Schema) (*avro.SchemaNode, error) {
	if registered.Type != "AVRO" {
		return nil, fmt.Errorf("it is %s, not Avro", registered.Type)
	}
	var named avro.SchemaCache
	for _, reference := range registered.References {
		if _, err := named.Parse(reference.Text); err != nil {
			return nil, err
		}
	}
	parsed, err := named.Parse(registered.Text)
	if err != nil {
		return nil, err
	}
	return parsed.Root(), nil
}

func fullName(node *avro.SchemaNode) string {
	switch {
	case node.Name == "":
		return node.Type
	case node.Namespace == "" || strings.Contains(node.Name, "."):
		return node.Name
	default:
		return node.Namespace + "." + node.Name
	}
}

func (w *writer) codecFor(payload []byte) (*codec, []byte, error) {
	switch {
	case w.err != nil:
		return nil, nil, w.err
	case !w.isUnion:
		return w.codecs[0], payload, nil
	}
	branch, size := binary.Varint(payload)
	if size <= 0 || branch < 0 || branch >= int64(len(w.codecs)) {
		return nil, nil, errors.New("invalid Avro: the union has no such branch")
	}
	return w.codecs[branch], payload[size:], nil
}

// codec turns the Avro of one event type into JSON.
type codec struct {
	name    string
	err     error
	schema  *avro.Schema
	goType  reflect.Type
	scratch sync.Pool
}

type scratch struct {
	value reflect.Value // a pointer to a goType
	text  bytes.Buffer
}

func (c *codec) compile(node *avro.SchemaNode, readers []string) (err error) {
	standalone, err := node.Schema()
	if err != nil {
		return err
	}
	if c.schema, err = avro.Parse(standalone.String(), logicalTypes...); err != nil {
		return err
	}
	shape := standalone.Root()
	for _, text := range readers {
		reader, err := avro.Parse(text, logicalTypes...)
		if err != nil {
			return err
		}
		root := reader.Root()
		if fullName(root) != c.name && !slices.Contains(root.Aliases, c.name) && !slices.Contains(root.Aliases, node.Name) {
			continue
		}
		c.name, shape = fullName(root), root
		if c.schema, err = avro.Resolve(c.schema, reader); err != nil {
			return fmt.Errorf("the writer's schema does not fit the reader's: %w", err)
		}
		break
	}
	c.goType = goTypeOf(shape.ExpandReferences())
	c.scratch.New = func() any { return &scratch{value: reflect.New(c.goType)} }
	return nil
}

// transcode lends use the payload as JSON.
func (c *codec) transcode(payload []byte, use func(text []byte) error) error {
	if c.err != nil {
		return c.err
	}
	s := c.scratch.Get().(*scratch)
	defer c.scratch.Put(s)
	defer s.value.Elem().SetZero() // it aliases the payload

	rest, err := c.schema.Decode(payload, s.value.Interface(), avro.AliasInput())
	switch semantic, ok := errors.AsType[*avro.SemanticError](err); {
	case ok && semantic.Err != nil: // its own message spells out all of goType
		return fmt.Errorf("invalid Avro in field %q: %w", semantic.Field, semantic.Err)
	case err != nil:
		return fmt.Errorf("invalid Avro: %w", err)
	case len(rest) > 0:
		return fmt.Errorf("invalid Avro: %d bytes are left over", len(rest))
	}
	s.text.Reset()
	if err := json.MarshalWrite(&s.text, s.value.Interface(), marshalOptions); err != nil {
		return fmt.Errorf("%w: %w", schema.ErrBadValue, err)
	}
	return use(s.text.Bytes())
}
