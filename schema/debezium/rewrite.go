package debezium

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"sync"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/google/uuid"

	"github.com/ratchet/ratchet/schema"
)

// rewriter turns a row as the connector encodes it into plain JSON.
type rewriter struct {
	in   bytes.Buffer
	dec  jsontext.Decoder
	name []byte
	out  []byte
}

var rewriters = sync.Pool{New: func() any { return new(rewriter) }}

// rewrite keeps only the columns that are needed. Its result lasts until the next call.
func (r *rewriter) rewrite(row jsontext.Value, columns *table, needs *needs, placeholders map[string]bool) ([]byte, error) {
	r.in = *bytes.NewBuffer(row)
	r.dec.Reset(&r.in, jsontext.AllowDuplicateNames(true)) // the row is known to be valid
	if _, err := r.dec.ReadToken(); err != nil {
		return nil, err
	}
	out := append(r.out[:0], '{')
	for r.dec.PeekKind() != '}' {
		quoted, err := r.dec.ReadValue()
		if err != nil {
			return nil, err
		}
		if r.name, err = jsontext.AppendUnquote(r.name[:0], quoted); err != nil {
			return nil, err
		}
		need := needs.of(r.name)
		if need != needsNothing {
			out = append(append(out, quoted...), ':')
		}
		value, err := r.dec.ReadValue()
		switch {
		case err != nil:
			return nil, err
		case need == needsNothing:
			continue
		case placeholders[string(value)]:
			return nil, fmt.Errorf("%w: source column %.100q holds Debezium's placeholder for a large value that did not change: "+
				"set REPLICA IDENTITY FULL on the source table, or use the connector's reselect post-processor", schema.ErrBadValue, r.name)
		}
		if out, err = columns.encodings[string(r.name)].append(out, value, need); err != nil {
			return nil, fmt.Errorf("%w: source column %.100q: %w", schema.ErrBadValue, r.name, err)
		}
		out = append(out, ',')
	}
	r.out = append(bytes.TrimSuffix(out, []byte(",")), '}')
	return r.out, nil
}

// placeholderSpellings lists the JSON of the placeholder in each type of column.
func placeholderSpellings(placeholder string) map[string]bool {
	raw := []byte(placeholder)
	numbers := make([]int8, len(raw))
	for i, b := range raw {
		numbers[i] = int8(b)
	}
	id := uuid.UUID(md5.Sum(raw)) // Java's UUID.nameUUIDFromBytes
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	hstore := map[string]string{placeholder: placeholder}
	hstoreText, _ := json.Marshal(hstore)

	spellings := map[string]bool{}
	for _, value := range []any{placeholder, raw, []any{placeholder}, []any{raw}, numbers, []any{id}, hstore, string(hstoreText)} {
		if spelled, err := json.Marshal(value); err == nil {
			spellings[string(spelled)] = true
		}
	}
	return spellings
}
