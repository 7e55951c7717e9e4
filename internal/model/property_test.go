package model_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/model/modeltest"
	"github.com/ratchet/ratchet/schema"
)

// A number is stored exactly when PostgreSQL would store it unchanged, and as PostgreSQL would.
func TestNumericsAgreeWithPostgreSQL(t *testing.T) {
	db := connect(t)
	numbers := rapid.StringMatching(`-?[0-9]{0,3}[0159]{1,7}(\.[0015]{1,9})?(e-?1?[0-9])?`)
	for _, sqlType := range []string{"numeric", "numeric(9,3)", "numeric(4,4)", "numeric(12,0)"} {
		m := compile(t, rowWith("", "type:"+sqlType))
		for seed := range 400 {
			text := numbers.Example(seed)
			var exact bool
			fits := db.QueryRow(t.Context(), fmt.Sprintf("SELECT '%s'::%s = '%[1]s'::numeric", text, sqlType)).Scan(&exact) == nil
			change, err := decodeV(m, strconv.Quote(text))
			require.Equal(t, fits && exact, err == nil, "%s as %s: %v", text, sqlType, err)
			if err == nil {
				require.Equal(t, db.binaryRow(t, fmt.Sprintf("SELECT 1, 1::int8, '%s'::%s", text, sqlType)), change.Row, text)
			}
		}
	}
}

func TestKeysAreCanonicalAndHaveText(t *testing.T) {
	db := connect(t)
	for sqlType, groups := range map[string][][]string{
		"text":         {{"a"}, {"a "}, {"A"}, {`it's \x`}},
		"char(3)":      {{"a", "a "}, {"b"}},
		"smallint":     {{"7", "007", "+7"}, {"-7"}, {"0"}},
		"boolean":      {{"true", "t"}, {"false"}},
		"numeric":      {{"2.5", "2.50", "25e-1"}, {"0", "-0.0"}, {"10000", "1e4"}, {"-0.00001"}, {"123456789.123456789"}},
		"numeric(6,2)": {{"2.5", "2.500"}, {"0"}},
		"uuid":         {{anID, "A0EEBC999C0B4EF8BB6D6BB9BD380A11"}},
		"bytea":        {{`\x6162`, "ab"}, {`\x00`}},
		"date":         {{"2026-01-02"}, {"1900-03-01"}, {"0044-03-15 BC"}},
		"timestamp":    {{"2026-01-02T03:04:05", "2026-01-02T03:04:05Z"}},
		"timestamptz":  {{"2026-01-02T03:04:05.5Z", "2026-01-02 04:04:05.500+01"}, {"1969-01-02T03:04:05.000001Z"}, {"12026-01-02 03:04:05Z"}},
	} {
		m := compile(t, rowWith("", "primaryKey;type:"+sqlType))
		db.create(t, m)
		seen := map[string]bool{}
		for _, spellings := range groups {
			key, err := m.ParseKey([]string{"1", spellings[0]})
			require.NoError(t, err)
			assert.False(t, seen[string(key)])
			seen[string(key)] = true

			require.NoError(t, db.store(t, m.DeletedRow(nil, key, nil)))
			assert.Equal(t, key, db.binaryRow(t, "SELECT id, v FROM t"), "PostgreSQL gives the same bytes back")
			for _, text := range append(spellings, m.KeyText(key)[1]) {
				value, err := m.Columns[1].Parse(text)
				require.NoError(t, err)
				assert.Equal(t, key, fieldsOf([]byte{0, 0, 0, 1}, value), text)
				assert.Equal(t, "t", db.text(t, "v = $$"+text+"$$"), text)
			}
		}
	}
}

func TestVersionsKeepTheirOrder(t *testing.T) {
	type row struct {
		ID    string
		Epoch int16 `ratchet:"version"`
		Note  string
		At    time.Time `ratchet:"version"`
		Seq   int64     `ratchet:"version"`
	}
	m := modeltest.New(t, schema.Projection[row]{})
	rows := rapid.Custom(func(t *rapid.T) row {
		at := time.Unix(rapid.SampledFrom([]int64{-1e10, -1, 0, 946684799, 946684800, 1e11}).Draw(t, "s"), rapid.Int64Range(0, 2500).Draw(t, "ns"))
		return row{ID: "k", Epoch: rapid.Int16Range(-1, 1).Draw(t, "epoch"), At: at.UTC(), Seq: rapid.Int64().Draw(t, "seq")}
	})
	for seed := range 2000 {
		a, b := rows.Example(2*seed), rows.Example(2*seed+1)
		key, first, err := m.Identify(a)
		require.NoError(t, err)
		_, second, err := m.Identify(&b)
		require.NoError(t, err)
		require.Equal(t, cmp.Or(cmp.Compare(a.Epoch, b.Epoch), a.At.Compare(b.At), cmp.Compare(a.Seq, b.Seq)), bytes.Compare(first, second))
		require.Equal(t, fmt.Sprintf("%d,%s,%d", a.Epoch, a.At.Format(time.RFC3339Nano), a.Seq), m.VersionText(first))

		var deleted row
		require.NoError(t, m.Scan(m.DeletedRow(nil, key, first), &deleted))
		a.At = a.At.Truncate(time.Microsecond)
		require.Equal(t, a, deleted)
	}
}

func TestVersionBytesAreAStoredFormat(t *testing.T) {
	type row struct {
		ID string
		N  uint8     `ratchet:"version"`
		At time.Time `ratchet:"version"`
	}
	_, version, err := modeltest.New(t, schema.Projection[row]{}).Identify(row{"k", 5, time.Date(2000, 1, 1, 0, 0, 0, 2003, time.UTC)})
	require.NoError(t, err)
	assert.Equal(t, "8000000000000005"+"8000000000000002"+"0003", fmt.Sprintf("%x", version))
}

// The limit in Go is PostgreSQL's own, for text that it cannot compress.
func TestIndexEntryLimitIsExact(t *testing.T) {
	type row struct {
		ID      string  `gorm:"primaryKey"`
		Version int64   `ratchet:"version"`
		Small   int16   `gorm:"index:wide,priority:1"`
		Short   *string `gorm:"index:wide,priority:2"`
		Long    string  `gorm:"index:wide,priority:3"`
		Big     int64   `gorm:"index:wide,priority:4,sort:desc"`
		Email   string  `gorm:"index:,expression:lower(email) text_pattern_ops"`
		Hashed  string  `gorm:"index:,type:hash"`
	}
	db, rig := connect(t), modeltest.New(t, schema.Projection[row]{})
	db.create(t, rig.Model)
	random := rand.New(rand.NewPCG(1, 2))
	noise := make([]byte, 3000)
	for i := range noise {
		noise[i] = "abcdefghijklmnopqrstuvwxyz0123456789"[random.IntN(36)]
	}
	for column, others := range map[int]string{0: `"Short":"abc"`, 4: `"ID":"k","Short":null`, 6: `"ID":"k"`} {
		name := rig.Columns[column].Name
		event := func(n int) schema.Record {
			return modeltest.Record(fmt.Sprintf(`{%s,"Version":1,%q:%q,"Hashed":%q}`, others, name, noise[:n], noise))
		}
		longest := len(noise)
		change, err := rig.Decode(event(longest))
		for ; err != nil; change, err = rig.Decode(event(longest)) {
			longest--
		}
		require.NoError(t, db.store(t, change.Row), name)
		rig.Parks(event(longest+1), model.ReasonBadValue, "too long for")

		field := append(binary.BigEndian.AppendUint32(nil, uint32(longest)), noise[:longest]...)
		oneMore := bytes.Replace(change.Row, field, fieldsOf(noise[:longest+1]), 1)
		assert.ErrorContains(t, db.store(t, oneMore), "index row size", name)
	}

	gin := compile(t, rowWith([]string{}, "type:text[];index:,type:gin"))
	db.create(t, gin)
	change, err := decodeV(gin, fmt.Sprintf("[%q,%q]", noise[:2680], noise[1:2681]))
	require.NoError(t, err)
	assert.NoError(t, db.store(t, change.Row))
	_, err = decodeV(gin, fmt.Sprintf("[%q]", noise))
	assert.ErrorContains(t, err, "too long for")
}
