// Package protobuf reads Protocol Buffers, bare or in the Confluent wire format.
//
// Events are generated messages, and a mapper takes a pointer to one. Protobuf
// itself lets older and newer writers share a topic.
package protobuf

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/registry"
)

// Format is the Protobuf format. Use a pointer to it. Its zero value reads bare
// messages that have no event type.
type Format struct {
	// Registry selects the Confluent wire format. The event's type is then the
	// full name of the message that was written.
	Registry *registry.Client

	// TypeHeader is the header that holds a bare message's event type.
	TypeHeader string

	files sync.Map // *registry.Schema to *file
}

// Check implements [schema.Checker].
func (f *Format) Check(spec *schema.Spec) error {
	var faults []error
	if f.Registry != nil {
		faults = append(faults, f.Registry.Err())
	}
	if f.Registry != nil && f.TypeHeader != "" {
		faults = append(faults, errors.New("TypeHeader is for bare Protobuf: with a Registry, the type is the message's name"))
	}
	if len(spec.Mappings) == 0 {
		faults = append(faults, errors.New("a Protobuf event cannot be the row: map the generated message with On or OnAny"))
	}
	for i, mapping := range spec.Mappings {
		if err := f.checkMapping(mapping); err != nil {
			faults = append(faults, fmt.Errorf("the handler Events[%d] %w", i, err))
		}
	}
	return errors.Join(faults...)
}

func (f *Format) checkMapping(mapping schema.Mapping) error {
	if !mapping.AnyType && f.Registry == nil && f.TypeHeader == "" {
		return errors.New("goes by event type, but a bare message has none: set TypeHeader, or use OnAny")
	}
	if mapping.Event == nil || mapping.Event == reflect.TypeFor[struct{}]() {
		return nil
	}
	message, ok := reflect.New(mapping.Event).Interface().(proto.Message)
	if !ok {
		return fmt.Errorf("takes %v, which is not a generated Protobuf message", mapping.Event)
	}
	if name := proto.MessageName(message); f.Registry != nil && !mapping.AnyType && mapping.Type != string(name) {
		return fmt.Errorf("is for type %q, but takes message %s", mapping.Type, name)
	}
	return nil
}

// Decode implements [schema.Format].
func (f *Format) Decode(ctx context.Context, rec *schema.Record, into schema.Target) (schema.Envelope, error) {
	eventType, payload, err := f.open(ctx, rec)
	if err != nil {
		return schema.Envelope{}, err
	}
	message, wanted := into.For(eventType).(proto.Message)
	if !wanted {
		return schema.Envelope{}, nil
	}
	// Any message parses as almost any other, so the names must agree.
	if name := proto.MessageName(message); f.Registry != nil && string(name) != eventType {
		return schema.Envelope{}, fmt.Errorf("the event is a %s, but the mapper takes a %s", eventType, name)
	}
	return schema.Envelope{}, unmarshal(payload, message)
}

func (f *Format) open(ctx context.Context, rec *schema.Record) (eventType string, payload []byte, err error) {
	if f.Registry != nil {
		registered, payload, err := f.Registry.Value(ctx, rec)
		if err != nil {
			return "", nil, err
		}
		return f.file(registered).messageName(payload)
	}
	if f.TypeHeader != "" {
		if eventType = string(rec.Header(f.TypeHeader)); eventType == "" {
			return "", nil, fmt.Errorf("no event type: header %q is absent or empty", f.TypeHeader)
		}
	}
	return eventType, rec.Value, nil
}

func unmarshal(payload []byte, message proto.Message) error {
	if err := proto.Unmarshal(payload, message); err != nil {
		return fmt.Errorf("invalid Protobuf: %w", err)
	}
	return checkWireTypes(payload, message.ProtoReflect().Descriptor())
}

// checkWireTypes refuses a field whose type the writer changed. Protobuf sets
// it aside as unknown, which would leave a zero in its place.
func checkWireTypes(payload []byte, message protoreflect.MessageDescriptor) error {
	fields := message.Fields()
	for len(payload) > 0 {
		number, written, tagSize := protowire.ConsumeTag(payload)
		if tagSize < 0 {
			return protowire.ParseError(tagSize)
		}
		size := protowire.ConsumeFieldValue(number, written, payload[tagSize:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		value := payload[tagSize : tagSize+size]
		payload = payload[tagSize+size:]

		switch field := fields.ByNumber(number); {
		case field == nil:
		case written != wireType(field.Kind()) && (!field.IsList() || written != protowire.BytesType):
			return fmt.Errorf("%w: field %q was not written as %s", schema.ErrBadValue, field.Name(), field.Kind())
		case field.Kind() == protoreflect.MessageKind:
			nested, _ := protowire.ConsumeBytes(value)
			if err := checkWireTypes(nested, field.Message()); err != nil {
				return err
			}
		}
	}
	return nil
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
