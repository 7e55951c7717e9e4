package pipeline

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/internal/store"
)

// filter picks out the events that exclusions and erasures rule out. It is not
// changed once made.
type filter struct {
	model      *model.Model
	exclusions []store.Exclusion
	erasedKeys map[string]bool
	// erasedTexts is for events so broken that only the record key says whose they are.
	erasedTexts map[string]bool
	// formerKeys are erasures made when other columns were the key.
	formerKeys []formerKey
}

type formerKey struct {
	columns []int
	erased  map[string]bool
}

func newFilter(m *model.Model, a *store.Amendments) (*filter, error) {
	f := &filter{model: m, exclusions: a.Exclusions, erasedKeys: map[string]bool{}, erasedTexts: map[string]bool{}}
	for _, erasure := range a.Erasures {
		if err := f.erase(erasure); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *filter) erase(erasure store.Erasure) error {
	f.erasedTexts[strings.Join(erasure.Key, ",")] = true
	var columns []int
	var key []byte
	isKey := len(erasure.Columns) == f.model.KeyColumns
	for i, name := range erasure.Columns {
		column := slices.IndexFunc(f.model.Columns, func(c model.Column) bool { return c.Name == name })
		if column < 0 {
			return &model.DeclarationError{Faults: []string{fmt.Sprintf(
				"%s: keys were erased by column %s; without that column their data would come back", f.model.Name, name)}}
		}
		value, err := f.model.Columns[column].Parse(erasure.Key[i])
		if err != nil {
			return nil //nolint:nilerr // the column's new type cannot hold the value, so no row has it
		}
		columns, key, isKey = append(columns, column), appendValue(key, value), isKey && column == i
	}
	if isKey {
		f.erasedKeys[string(key)] = true
		return nil
	}
	i := slices.IndexFunc(f.formerKeys, func(k formerKey) bool { return slices.Equal(k.columns, columns) })
	if i < 0 {
		i, f.formerKeys = len(f.formerKeys), append(f.formerKeys, formerKey{columns, map[string]bool{}})
	}
	f.formerKeys[i].erased[string(key)] = true
	return nil
}

func appendValue(key, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(key, uint32(len(value))), value...)
}

func (f *filter) excludes(at rule.Place) bool {
	for i := range f.exclusions {
		if e := &f.exclusions[i]; e.Stream == at.Stream && e.First <= at.Offset && at.Offset <= e.Last {
			return true
		}
	}
	return false
}

func (f *filter) erases(e *event, recordKey []byte) bool {
	if len(f.erasedTexts) == 0 {
		return false
	}
	key, row, known := e.Key, e.Row, len(f.model.Columns)
	if e.fault != nil {
		key, row = e.fault.Key, e.fault.Key
	}
	if e.Op != model.Upsert {
		known = f.model.KeyColumns
	}
	if key == nil {
		return f.erasedTexts[string(recordKey)]
	}
	if f.erasedKeys[string(key)] || len(f.formerKeys) == 0 {
		return f.erasedKeys[string(key)]
	}
	values := make([][]byte, len(f.model.Columns))
	for i, value := range f.model.Fields(row) {
		if values[i] = value; i == known-1 {
			break
		}
	}
	return slices.ContainsFunc(f.formerKeys, func(k formerKey) bool {
		var key []byte
		for _, column := range k.columns {
			key = appendValue(key, values[column])
		}
		return k.erased[string(key)]
	})
}
