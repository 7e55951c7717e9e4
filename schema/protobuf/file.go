package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/goccy/go-json/jsontext"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/registry"
)

const rootPath = "<writer>.proto"

// file is a writer's schema.
type file struct {
	err      error
	messages []message

	// link resolves the imports. Only keys need it, as they have no generated type.
	link func() (linker.File, error)
}

type message struct {
	name   string
	nested []message
}

func (f *Format) file(registered *registry.Schema) *file {
	cached, ok := f.files.Load(registered)
	if !ok {
		cached, _ = f.files.LoadOrStore(registered, newFile(registered))
	}
	return cached.(*file)
}

func newFile(registered *registry.Schema) *file {
	parsed, err := parse(registered)
	if err != nil {
		return &file{err: fmt.Errorf("the writer's schema is unusable: %w", err)}
	}
	return &file{
		messages: listMessages(parsed.GetPackage(), parsed.GetMessageType()),
		link:     sync.OnceValues(func() (linker.File, error) { return link(registered) }),
	}
}

func parse(registered *registry.Schema) (*descriptorpb.FileDescriptorProto, error) {
	if registered.Type != "PROTOBUF" {
		return nil, fmt.Errorf("it is %s, not Protobuf", registered.Type)
	}
	source := sourceOf(rootPath, registered.Text)
	if source.Proto != nil {
		return source.Proto, nil
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(rootPath, source.Source, handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	return result.FileDescriptorProto(), nil
}

// sourceOf reads a schema that is .proto text or, as some clients register it, a descriptor in base64.
func sourceOf(path, text string) protocompile.SearchResult {
	var descriptor descriptorpb.FileDescriptorProto
	if serialized, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(serialized, &descriptor) == nil {
		descriptor.Name = &path
		return protocompile.SearchResult{Proto: &descriptor}
	}
	return protocompile.SearchResult{Source: strings.NewReader(text)}
}

func listMessages(scope string, descriptors []*descriptorpb.DescriptorProto) []message {
	var messages []message
	for _, descriptor := range descriptors {
		// The .proto text has no such message, so indexes do not count it.
		if !descriptor.GetOptions().GetMapEntry() {
			name := strings.TrimPrefix(scope+"."+descriptor.GetName(), ".")
			messages = append(messages, message{name, listMessages(name, descriptor.GetNestedType())})
		}
	}
	return messages
}

// messageName follows the message indexes that start a payload, and returns what is after them.
func (f *file) messageName(payload []byte) (name string, rest []byte, err error) {
	const maxNesting = 100
	if f.err != nil {
		return "", nil, f.err
	}
	indexes, rest, err := new(sr.ConfluentHeader).DecodeIndex(payload, maxNesting)
	if err != nil {
		return "", nil, errors.New("invalid Protobuf message indexes")
	}
	messages := f.messages
	for _, i := range indexes {
		if i < 0 || i >= len(messages) {
			return "", nil, errors.New("the message indexes name no message in the writer's schema")
		}
		name, messages = messages[i].name, messages[i].nested
	}
	return name, rest, nil
}

func link(registered *registry.Schema) (linker.File, error) {
	texts := map[string]string{rootPath: registered.Text}
	for _, reference := range registered.References {
		texts[reference.Name] = reference.Text
	}
	resolve := func(path string) (protocompile.SearchResult, error) {
		if text, ok := texts[path]; ok {
			return sourceOf(path, text), nil
		}
		linkedIn, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: linkedIn}, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(resolve))}
	files, err := compiler.Compile(context.Background(), rootPath)
	if err != nil {
		return nil, fmt.Errorf("the writer's schema is unusable: %w", err)
	}
	return files[0], nil
}

// DecodeKey implements [schema.KeyDecoder]. A key may be plain, or a message in
// the Confluent wire format, which becomes a JSON object.
func (f *Format) DecodeKey(ctx context.Context, rec *schema.Record) ([]byte, error) {
	if f.Registry == nil {
		return rec.Key, nil
	}
	registered, payload, err := f.Registry.Key(ctx, rec)
	if registered == nil {
		return payload, err
	}
	file := f.file(registered)
	name, payload, err := file.messageName(payload)
	if err != nil {
		return nil, err
	}
	linked, err := file.link()
	if err != nil {
		return nil, err
	}
	descriptor, ok := linked.FindDescriptorByName(protoreflect.FullName(name)).(protoreflect.MessageDescriptor)
	if !ok {
		return nil, fmt.Errorf("the writer's schema has no message %s", name)
	}
	key := dynamicpb.NewMessage(descriptor)
	if err := unmarshal(payload, key); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}.Marshal(key)
	if err == nil && text[0] == '"' { // a wrapper such as StringValue
		return jsontext.AppendUnquote(nil, text)
	}
	return text, err
}
