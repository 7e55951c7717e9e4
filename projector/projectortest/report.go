package projectortest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/ratchet/ratchet/schema"
)

// difference is one field on which two rows disagree.
type difference struct{ field, first, second string }

// differences goes by Equal methods, so times and decimals compare by value.
func differences[Row any](first, second Row) []difference {
	var r reporter
	cmp.Equal(first, second, cmp.Exporter(func(reflect.Type) bool { return true }), cmp.Reporter(&r), wholeBytes)
	return r.found
}

// wholeBytes keeps a difference from being reported byte by byte.
var wholeBytes = cmp.FilterPath(func(path cmp.Path) bool {
	t := path.Last().Type()
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}, cmp.Comparer(reflect.DeepEqual))

type reporter struct {
	path  cmp.Path
	found []difference
}

func (r *reporter) PushStep(step cmp.PathStep) { r.path = append(r.path, step) }
func (r *reporter) PopStep()                   { r.path = r.path[:len(r.path)-1] }

func (r *reporter) Report(result cmp.Result) {
	if result.Equal() {
		return
	}
	var field strings.Builder
	for _, step := range r.path {
		switch step := step.(type) {
		case cmp.StructField, cmp.MapIndex:
			field.WriteString(step.String())
		case cmp.SliceIndex:
			i, j := step.SplitKeys() // -1 on the side that lacks the element
			fmt.Fprintf(&field, "[%d]", max(i, j))
		}
	}
	a, b := r.path.Last().Values()
	d := difference{strings.TrimPrefix(field.String(), "."), showValue(a), showValue(b)}
	if d.first == d.second && a.IsValid() && b.IsValid() { // such as an int and a float64 in a map
		d.first, d.second = fmt.Sprintf("%T(%s)", a.Interface(), d.first), fmt.Sprintf("%T(%s)", b.Interface(), d.second)
	}
	r.found = append(r.found, d)
}

func showValue(v reflect.Value) string {
	if !v.IsValid() {
		return "absent"
	}
	return show(v.Interface())
}

// show prefers JSON, where fmt would give addresses for pointers.
func show(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprintf("%+v", value)
	}
	return strings.TrimSpace(text.String())
}

func showEvent(e schema.Record) string {
	switch {
	case e.Value == nil:
		return fmt.Sprintf("event %d: a tombstone for %q", e.Offset, e.Key)
	case json.Valid(e.Value):
		return fmt.Sprintf("event %d: %.500s", e.Offset, show(json.RawMessage(e.Value)))
	default:
		return fmt.Sprintf("event %d: %.500q", e.Offset, e.Value)
	}
}

// list puts each of the first few items on an indented line.
func list[Item any](items []Item) string {
	const most = 20
	var text strings.Builder
	for _, item := range items[:min(len(items), most)] {
		fmt.Fprintf(&text, "\n  %v", item)
	}
	if len(items) > most {
		fmt.Fprintf(&text, "\n  and %d more", len(items)-most)
	}
	return text.String()
}
