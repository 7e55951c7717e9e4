package registry

import (
	"context"
	"errors"
	"strconv"

	"github.com/goccy/go-json/jsontext"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ratchet/ratchet/schema"
)

// Newer serializers can name the schema in these headers, instead of in a prefix.
const (
	keyHeader   = "__key_schema_id"
	valueHeader = "__value_schema_id"
)

var errNotFramed = errors.New("not in the Confluent wire format: no zero byte and schema id at the start, and no " + valueHeader + " header")

type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string {
	if id.guid != "" {
		return id.guid
	}
	return strconv.Itoa(id.number)
}

func unframe(rec *schema.Record, data []byte, header string) (id schemaID, payload []byte, ok bool) {
	var wire sr.ConfluentHeader
	var err error
	if value := rec.Header(header); value != nil {
		id.number, id.guid, _, err = wire.DecodeIDOrGUID(value)
		return id, data, err == nil
	}
	id.number, payload, err = wire.DecodeID(data)
	return id, payload, err == nil
}

// JSON is the format of JSON in the Confluent wire format. JSON describes
// itself, so this needs no registry, and does not validate against the schema.
type JSON schema.JSON

// Decode implements [schema.Format].
func (f JSON) Decode(ctx context.Context, rec *schema.Record, into schema.Target) (schema.Envelope, error) {
	_, payload, ok := unframe(rec, rec.Value, valueHeader)
	if !ok {
		return schema.Envelope{}, errNotFramed
	}
	plain := *rec
	plain.Value = payload
	if f.Type == schema.FromRecordKey() || f.Key == schema.FromRecordKey() || f.Version == schema.FromRecordKey() {
		var err error
		if plain.Key, err = f.DecodeKey(ctx, rec); err != nil {
			return schema.Envelope{}, err
		}
	}
	return schema.JSON(f).Decode(ctx, &plain, into)
}

// DecodeKey implements [schema.KeyDecoder]. A key may be framed or plain.
func (JSON) DecodeKey(_ context.Context, rec *schema.Record) ([]byte, error) {
	_, key, ok := unframe(rec, rec.Key, keyHeader)
	switch {
	case !ok:
		return rec.Key, nil
	case !jsontext.Value(key).IsValid():
		return nil, errors.New("it is framed, but is not JSON")
	case jsontext.Value(key).Kind() == '"':
		return jsontext.AppendUnquote(nil, key)
	case jsontext.Value(key).Kind() == 'n':
		return nil, nil
	default:
		return key, nil
	}
}

// Check implements [schema.Checker].
func (f JSON) Check(spec *schema.Spec) error { return schema.JSON(f).Check(spec) }
