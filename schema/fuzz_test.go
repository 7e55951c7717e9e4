package schema_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/internal/shoppb"
	"github.com/ratchet/ratchet/schema"
	"github.com/ratchet/ratchet/schema/avro"
	"github.com/ratchet/ratchet/schema/debezium"
	"github.com/ratchet/ratchet/schema/internal/registrytest"
	"github.com/ratchet/ratchet/schema/protobuf"
	"github.com/ratchet/ratchet/schema/registry"
)

type everything struct {
	ID      string
	Version int64 `ratchet:"version"`
	Price   *decimal.Decimal
	Amount  *string `gorm:"type:numeric(9,2)"`
	Ratio   float64 `gorm:"type:real"`
	At      *time.Time
	Day     *string  `gorm:"type:date"`
	Tags    []string `gorm:"type:varchar(5)[];index"`
	Numbers *string  `gorm:"type:int[]"`
	Serial  *uuid.UUID
	Blob    []byte
	Raw     json.RawMessage
	Doc     map[string]any `gorm:"serializer:json"`
}

const everythingJSON = `{"id":"a","version":0,"price":"-1.50","amount":1e2,"ratio":0.5,"at":"2026-01-02t03:04:05.5+01:00","day":"2026-01-02",` +
	`"tags":["\u00e4"],"numbers":"{1,NULL}","serial":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","blob":"AA==","raw":[1e300],"doc":{"a":[9007199254740993]}}`

const everythingAvro = `{"type":"record","name":"E","fields":[{"name":"id","type":"string"},{"name":"version","type":["null","long"]},
	{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"day","type":{"type":"int","logicalType":"date"}},
	{"name":"tags","type":{"type":"array","items":"string"}},
	{"name":"raw","type":["null","E",{"type":"map","values":"double"},{"type":"array","items":"null"},{"type":"bytes","logicalType":"big-decimal"}]}]}`

// FuzzDecode gives every format any record. It must come out the same whatever
// the decoder saw before, as a sound row or a clean fault, and without a panic.
func FuzzDecode(f *testing.F) {
	server := registrytest.Start(f)
	avroPrefix, protoPrefix := server.Add("a", sr.TypeAvro, everythingAvro), server.Add("p", sr.TypeProtobuf, shoppb.Source)
	fromJSON := []schema.Handler[everything]{
		schema.On("put", func(e everything, _ schema.Record) (schema.Change[everything], error) { return schema.Upsert(e), nil }),
		schema.On("cut", func(e note, _ schema.Record) (schema.Change[everything], error) {
			return schema.Delete(everything{ID: e.ID, Version: e.Version}), nil
		}),
		schema.IgnoreType[everything]("nil"),
	}
	fromProto := []schema.Handler[everything]{
		schema.OnAny(func(e *shoppb.CustomerUpdated, _ schema.Record) (schema.Change[everything], error) {
			return schema.Upsert(everything{ID: e.GetCustomerId(), Version: e.GetVersion(), At: new(e.GetUpdatedAt().AsTime())}), nil
		}),
	}
	const protoEvent = "\x0a\x01a\x10\x00\x2a\x02\x08\x01\x32\x03\x12\x01b"
	const debeziumEvent = `{"op":"u","after":{"id":"a","version":1,"price":"/w==","amount":{"scale":1,"value":"AQ=="},"at":5,"day":-1,"raw":"[1]"},"source":{"lsn":5}}`
	cases := []struct {
		format     schema.Format
		events     []schema.Handler[everything]
		prefix     string // of the value
		key, value string
	}{
		{schema.JSON{}, nil, "", `{"id":"a"}`, everythingJSON},
		{schema.JSON{Type: schema.FromField("t"), Key: schema.FromRecordKey(), Version: schema.FromField("m.v"), Data: "d"},
			fromJSON, "", "a", `{"t":"put","m":{"v":"1"},"d":` + everythingJSON + `}`},
		{schema.CloudEvents{}, fromJSON, "", "a", `{"id":"1","type":"put","data":` + everythingJSON + `}`},
		{schema.CloudEvents{Key: schema.FromField("subject")}, fromJSON, "", "a", `{"type":"cut","subject":"a","data_base64":"eyJ2ZXJzaW9uIjoxfQ=="}`},
		{registry.JSON{}, nil, "", avroPrefix + `"a"`, avroPrefix + everythingJSON},
		{&avro.Format{Registry: server.Client}, nil, avroPrefix, "a", "\x02a\x02\x00\x02\xff\x02\x01\x02\x02b\x00\x08\x06\x02\x05\x02"},
		{&protobuf.Format{}, fromProto, "", "a", protoEvent},
		{&protobuf.Format{Registry: server.Client}, fromProto, protoPrefix, protoPrefix + "\x00" + protoEvent, "\x00" + protoEvent},
		{&debezium.Format{Columns: map[string]debezium.Encoding{
			"price": debezium.Decimal(2), "at": debezium.Timestamp(time.Microsecond), "day": debezium.Date(),
		}}, nil, "", `{"id":"a"}`, debeziumEvent},
		{&debezium.Format{VersionFromPosition: true}, nil, "", `{"schema":{},"payload":{"id":"a"}}`,
			`{"schema":{"fields":[{"type":"struct","field":"after","fields":[{"field":"at","name":"io.debezium.time.Timestamp"},` +
				`{"field":"day","name":"io.debezium.time.Date"},` +
				`{"field":"price","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]}]},"payload":` + debeziumEvent + `}`},
	}
	var rigs []*modeltest.Rig[everything]
	for i, c := range cases {
		rig := modeltest.New(f, schema.Projection[everything]{Format: c.format, Events: c.events})
		_, err := rig.Decode(schema.Record{Key: []byte(c.key), Value: []byte(c.prefix + c.value)})
		require.NoError(f, err, "seed %d", i)
		rigs = append(rigs, rig)
		f.Add(uint8(i), []byte(c.key), []byte(c.value), "")
		f.Add(uint8(i), []byte(c.key), []byte(c.value[:len(c.value)/2]), "put")
		f.Add(uint8(i), []byte(c.key), []byte{}, "")
	}

	f.Fuzz(func(t *testing.T, which uint8, key, value []byte, binaryType string) {
		i := int(which) % len(cases)
		rec := modeltest.Record(cases[i].prefix+string(value), "ce_type", binaryType)
		if rec.Key = key; len(value) == 0 {
			rec.Value = nil
		}
		change, _, err := rigs[i].NewDecoder(0).Decode(t.Context(), &rec, nil)
		used, seed := rigs[i].NewDecoder(0), modeltest.Record(cases[i].prefix+cases[i].value)
		_, _, _ = used.Decode(t.Context(), &seed, nil)
		again, _, errAgain := used.Decode(t.Context(), &rec, nil)
		require.Equal(t, change, again)
		require.Equal(t, err == nil, errAgain == nil)

		switch fault, isFault := errors.AsType[*model.Fault](err); {
		case isFault:
			require.NotEqual(t, model.ReasonMapper, fault.Reason, fault.Detail)
			require.True(t, utf8.ValidString(fault.Detail) && !strings.Contains(fault.Detail, "\x00"))
		case err != nil:
			require.ErrorAs(t, err, new(*model.HaltError))
		case change.Op == model.Upsert:
			imported, _, err := rigs[i].ChangeOfRow(change.Row, nil)
			require.NoError(t, err)
			require.Equal(t, change, imported)
		}
	})
}
