package model

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/ratchet/ratchet/schema"
)

// Go decodes an absent number as 0, which is also a valid key or version. So
// when one comes out as zero, the event is decoded again over marked fields:
// the marks that survive are on fields that it lacks. Each of those is then
// given a value in turn. If the mapper's key or version moves, that field was
// its source, and the event is parked. A mapper may hide the zero, as Seq+1
// does, so the same search follows whenever a field known to be a source is zero.

// leaf is a scalar field of an event, at any depth.
type leaf struct {
	name     string
	index    []int
	mark     reflect.Value // not zero
	optional bool          // behind a pointer, so the mapper can see that it is absent
}

func leavesOf(event reflect.Type) []leaf {
	const maxLeaves = 1000 // generated types can reach thousands of fields; the shallowest come first
	type node struct {
		leaf
		path []reflect.Type // the structs above, to stop at a recursive type
		typ  reflect.Type
	}
	var leaves []leaf
	for queue := []node{{typ: event}}; len(queue) > 0 && len(leaves) < maxLeaves; queue = queue[1:] {
		n := queue[0]
		for n.typ.Kind() == reflect.Pointer {
			n.typ, n.optional = n.typ.Elem(), true
		}
		if n.mark = markFor(n.typ); n.mark.IsValid() {
			leaves = append(leaves, n.leaf)
			continue
		}
		if n.typ.Kind() != reflect.Struct || slices.Contains(n.path, n.typ) {
			continue
		}
		for f := range n.typ.Fields() {
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				continue
			}
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if name != "" || !f.Anonymous {
				name = "." + cmp.Or(name, f.Name)
			}
			queue = append(queue, node{
				leaf: leaf{name: strings.TrimPrefix(n.name+name, "."), index: slices.Concat(n.index, f.Index), optional: n.optional},
				path: append(slices.Clip(n.path), n.typ),
				typ:  f.Type,
			})
		}
	}
	return leaves
}

// markFor returns a value large enough to survive a mapper's change of units,
// or no value if t is not a scalar.
func markFor(t reflect.Type) reflect.Value {
	mark := reflect.New(t).Elem()
	switch {
	case mark.CanInt():
		mark.SetInt(1<<(min(t.Bits(), 40)-2) + 1)
	case mark.CanUint():
		mark.SetUint(1<<(min(t.Bits(), 40)-2) + 1)
	case mark.CanFloat():
		mark.SetFloat(1 << 30)
	case t.Kind() == reflect.Bool:
		mark.SetBool(true)
	case t.Kind() == reflect.String:
		mark.SetString("1")
	case t.Kind() == reflect.Array && t.Len() > 0 && t.Elem().Kind() == reflect.Uint8:
		mark.Index(0).SetUint(1)
	case t == decimalType:
		mark.Set(reflect.ValueOf(decimal.NewFromInt(1)))
	case t.Kind() == reflect.Struct && timeType.ConvertibleTo(t):
		mark.Set(reflect.ValueOf(time.Unix(epoch, 0).UTC()).Convert(t))
	default:
		return reflect.Value{}
	}
	return mark
}

// find returns the leaf in event. If a nil pointer is in the way, it returns
// that pointer and false.
func (l *leaf) find(event reflect.Value) (reflect.Value, bool) {
	for index := l.index; ; {
		switch {
		case event.Kind() == reflect.Pointer && event.IsNil():
			return event, false
		case event.Kind() == reflect.Pointer:
			event = event.Elem()
		case len(index) == 0:
			return event, true
		default:
			event, index = event.Field(index[0]), index[1:]
		}
	}
}

// isMapped reports whether a column is a key or version that the format did not supply.
func (d *Decoder) isMapped(f *field) bool {
	return (f.IsVersion || f.isKey) && (!f.IsVersion || d.version == nil) && (!f.isKey || d.key == nil)
}

// isSuspect reports whether a column's value is what an absent field would give:
// zero, zero spelled as text, the Unix epoch, or Go's zero time as a Unix time.
func (d *Decoder) isSuspect(f *field, value []byte) bool {
	switch {
	case !d.isMapped(f):
		return false
	case f.typ.family == timestampFamily || f.typ.family == dateFamily:
		v, _ := timeOf(value)
		return v.Unix() == 0
	case f.IsVersion:
		return intOf(value) <= 0
	case f.typ.family == numericFamily:
		return len(value) == numericHeader
	}
	for _, c := range value {
		if c != 0 && (f.typ.family != textFamily || c != '0' && c != '-') {
			return false
		}
	}
	return true
}

// sources gives the fields that the mapper makes the key and version from, as the first event of its type showed.
func (d *Decoder) sources(rec *schema.Record, change Change) []*leaf {
	s := d.target.chosen
	if s.sources != nil || s.Map == nil {
		return s.sources
	}
	s.sources = []*leaf{}
	op, _ := d.callMapper(rec) // it succeeded a moment ago
	for i := range s.leaves {
		if l := &s.leaves[i]; !l.optional && d.movedBy(l, rec, op, change) != nil {
			s.sources = append(s.sources, l)
		}
	}
	return s.sources
}

func (d *Decoder) mayLackIdentity(rec *schema.Record, change Change) bool {
	for _, l := range d.sources(rec, change) {
		if value, _ := l.find(d.target.chosen.event); value.IsZero() {
			return true
		}
	}
	last := d.model.versions[len(d.model.versions)-1].position
	for i, value := range fields(change.Row) {
		if d.isSuspect(&d.model.fields[i], value) {
			return true
		}
		if i == last {
			break
		}
	}
	return false
}

// findAbsent returns a *Fault if the change's key or version comes from a field
// that the event lacks.
func (d *Decoder) findAbsent(ctx context.Context, rec *schema.Record, change Change) error {
	s := d.target.chosen
	marked := reflect.New(s.Event)
	d.target.override = func() any {
		marked.Elem().SetZero()
		for i := range s.leaves {
			if value, reached := s.leaves[i].find(s.event); reached && value.IsZero() {
				reach(marked.Elem(), s.leaves[i].index).Set(s.leaves[i].mark)
			}
		}
		return marked.Interface()
	}
	if _, err := d.model.spec.Format.Decode(ctx, rec, &d.target); err != nil {
		return formatError(ctx, err)
	}
	op, _ := d.callMapper(rec) // it succeeded a moment ago
	for i := range s.leaves {
		l := &s.leaves[i]
		value, reached := l.find(s.event)
		if again, _ := l.find(marked.Elem()); reached && (!value.IsZero() || again.IsZero()) {
			continue
		}
		moved := d.movedBy(l, rec, op, change)
		if moved == nil {
			continue
		}
		fault := faultf(moved.absentReason(), "field %q is absent or null, and column %s comes from it", l.name, moved.Name)
		if !moved.isKey {
			fault.Key = bytes.Clone(change.Key)
		}
		return fault
	}
	return nil
}

// movedBy maps the event with one field marked, and returns a key or version
// column that then differs from change. A mapper that is given a pointer may
// have a default of its own, so there only a suspect column counts.
func (d *Decoder) movedBy(l *leaf, rec *schema.Record, op schema.Op, change Change) *field {
	event := d.target.chosen.event
	marked, _ := l.find(event)
	was := reflect.New(marked.Type()).Elem()
	was.Set(marked)
	defer marked.Set(was)
	reach(event, l.index).Set(l.mark)
	defer func() { _ = recover() }() // a mapper may object to the mark, which proves nothing
	if now, err := d.callMapper(rec); err != nil || now != op {
		return nil
	}
	var w writer
	for i, value := range fields(change.Row) {
		if f := &d.model.fields[i]; d.isSuspect(f, value) || !l.optional && d.isMapped(f) {
			w.buf = w.buf[:0]
			if err := f.write(&w, d.rowAt); err != nil || !bytes.Equal(w.buf, value) {
				return f
			}
		}
	}
	return nil
}
