package model_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

type Address struct {
	City string
	Zip  *string
}

type Audit struct {
	CreatedAt time.Time
	Seq       int32 `ratchet:"version"`
}

type Order struct {
	Note   string   `gorm:"check:note <> 'x';index:,where:note <> '',sort:desc,collate:\"C\""`
	Tenant string   `gorm:"primaryKey;size:8"`
	Number int64    `gorm:"primaryKey;autoIncrement"`
	Ship   *Address `gorm:"embedded;embeddedPrefix:ship_"`
	Bill   Address  `gorm:"embedded;embeddedPrefix:bill_"`
	Mood   *string  `gorm:"type:mood"`
	Cache  []int    `gorm:"-"`
	Audit
}

func TestModelOfAGORMStruct(t *testing.T) {
	rig := modeltest.New(t, schema.Projection[Order]{MoreTopics: []string{"more"}})
	assert.Equal(t, "orders", rig.Name)
	assert.Equal(t, 1, rig.Revision)
	assert.Equal(t, []string{"events", "more"}, rig.Topics)
	assert.Equal(t, 2, rig.KeyColumns)
	assert.Equal(t, []model.Column{
		{Name: "tenant", Type: "varchar(8)", BaseType: "varchar", Declared: 1, NotNull: true},
		{Name: "number", Type: "bigint", BaseType: "bigint", Declared: 2, NotNull: true},
		{Name: "note", Type: "text", BaseType: "text", Declared: 0},
		{Name: "ship_city", Type: "text", BaseType: "text", Declared: 3},
		{Name: "ship_zip", Type: "text", BaseType: "text", Declared: 4},
		{Name: "bill_city", Type: "text", BaseType: "text", Declared: 5},
		{Name: "bill_zip", Type: "text", BaseType: "text", Declared: 6},
		{Name: "mood", Type: "mood", BaseType: "text", Declared: 7, Custom: true},
		{Name: "created_at", Type: "timestamptz", BaseType: "timestamptz", Declared: 8},
		{Name: "seq", Type: "integer", BaseType: "integer", Declared: 9, IsVersion: true},
	}, rig.Columns)
	assert.Equal(t, []model.Index{{Name: "idx_orders_note", Definition: `USING btree ("note" COLLATE "C" DESC) WHERE note <> ''`}}, rig.Indexes)
	assert.Equal(t, []model.Check{{Name: "chk_orders_note", Expression: "note <> 'x'"}}, rig.Checks)

	db := connect(t)
	db.create(t, rig.Model)
	for event, want := range map[string]string{
		`{"Tenant":"a","Number":0,"Seq":0,"Bill":{"Zip":"Z"}}`:     `(a,0,"",,,"",Z,,"0001-01-01 00:00:00+00",0)`,
		`{"Tenant":"a","Number":1,"Seq":2,"Ship":{"City":"York"}}`: `(a,1,"",York,,"",,,"0001-01-01 00:00:00+00",2)`,
	} {
		change, err := rig.Decode(modeltest.Record(event))
		require.NoError(t, err)
		require.NoError(t, db.store(t, change.Row))
		assert.Equal(t, want, db.text(t, "t"))
	}
	assert.Equal(t, Order{Tenant: "a", Number: 1, Ship: &Address{City: "York"}, Audit: Audit{Seq: 2}},
		rig.Want(model.Upsert, modeltest.Record(`{"Tenant":"a","Number":1,"Seq":2,"Ship":{"City":"York"}}`)))
}

func TestEveryFaultIsReportedTogether(t *testing.T) {
	type bare struct{ Name string }
	type faulty struct {
		Key       float64 `gorm:"primaryKey;type:float8"`
		Mood      string  `gorm:"primaryKey;type:mood"`
		Both      int     `gorm:"primaryKey" ratchet:"version"`
		Version   string  `ratchet:"version"`
		Typo      int     `ratchet:"verison"`
		Email     string  `gorm:"uniqueIndex"`
		Phone     string  `gorm:"unique"`
		DeletedAt gorm.DeletedAt
		Home      Address
		Homes     []Address
		Tags      []string
		Moods     []string `gorm:"type:mood[]"`
		Own       int      `gorm:"column:_ratchet_x"`
		Again     string   `gorm:"column:email"`
		Flag      bool     `gorm:"type:text"`
		Sorted    string   `gorm:"type:text collate \"C\""`
		Span      string   `gorm:"type:int4range"`
		Total     int      `gorm:"generated:typo * 2"`
		Blob      bare     `gorm:"serializer:gob"`
		Nameless  int      `gorm:"index:,composite:"`
	}
	pass := func(bare, schema.Record) (schema.Change[bare], error) { return schema.Ignore[bare](), nil }
	_, err := model.Compile(
		schema.Projection[faulty]{Name: "f", Topic: "a b", MoreTopics: []string{"x", "x"}, Revision: -1, SQL: []string{" "}},
		schema.Projection[bare]{Name: "f", Events: []schema.Handler[bare]{
			schema.On("a", pass), schema.IgnoreType[bare]("a"), {}, schema.On[bare, bare]("b", nil),
		}},
		schema.Projection[projections.Product]{Name: strings.Repeat("ä", 32), Topic: "t"},
		schema.Projection[projections.Product]{Name: "a.b", Topic: "t"},
		schema.Projection[*bare]{Topic: "t"},
		nil,
	)
	var invalid *model.DeclarationError
	require.ErrorAs(t, err, &invalid)
	want := []string{
		"f: field Key: double precision cannot be a key", "field Mood: mood cannot be a key", "field Both: the version cannot be part",
		"field Version: a version is an integer", "field Typo: unknown tag", "field Phone: only the key can be unique",
		"field DeletedAt: gorm.DeletedAt", "field Home: associations", "field Homes: associations", "field Tags: GORM has no column type",
		"field Moods: arrays of the custom type", "field Own: column names that start", "field Again: column email is already",
		"field Flag: Go's bool cannot be stored as text", "give the type alone", "int4range is not a supported", "field Total: generated",
		"field Blob: of GORM's serializers", "field Nameless: the index option", "idx_f_email: only the key can be unique",
		"Revision is -1", `"a b" is not a Kafka topic`, `"x" is listed twice`, "SQL[0] is empty",
		"set JSON.Type", "no key", "no version", "no Topic", "Events[1] takes the same", "Events[2] has no event type", "Events[3] has a nil mapper",
		"another projection has this name", "longer than PostgreSQL's 63 bytes", "the name has a dot", "is not a struct", "declaration 6 is nil",
	}
	require.Len(t, invalid.Faults, len(want), err.Error())
	for i, fault := range invalid.Faults {
		assert.Contains(t, fault, want[i])
	}
}
