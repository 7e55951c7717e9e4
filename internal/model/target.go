package model

import (
	"reflect"
	"strings"
)

// slot is a decoder's reusable event value for one handler.
type slot struct {
	*handler
	event   reflect.Value
	pointer any     // to event; nil if the type is ignored
	sources []*leaf // nil until an event has shown them
}

// target implements schema.Target, and remembers what the format asked for.
type target struct {
	byType   map[string]*slot
	anyType  *slot
	override func() any // replaces the chosen slot's value, while looking for absent fields

	asked     bool
	eventType string
	chosen    *slot // nil if eventType is unknown

	likelyType string
	likely     *slot
	lead       int // by how many events likelyType is ahead
}

func newTarget(m *Model, row reflect.Value) target {
	t := target{byType: map[string]*slot{}}
	for i := range m.handlers {
		s := &slot{handler: &m.handlers[i]}
		if s.Event != nil {
			pointer := row // the event is the row, unless there is a mapper
			if s.Map != nil {
				pointer = reflect.New(s.Event)
			}
			s.event, s.pointer = pointer.Elem(), pointer.Interface()
		}
		if s.AnyType {
			t.anyType = s
		} else {
			t.byType[s.Type] = s
		}
	}
	return t
}

func (t *target) LikelyType() string {
	if t.override != nil {
		return t.eventType
	}
	return t.likelyType
}

func (t *target) For(eventType string) any {
	if t.override != nil {
		if eventType != t.eventType {
			return nil
		}
		return t.override()
	}
	s := t.likely
	if s == nil || eventType != t.likelyType {
		if s = t.byType[eventType]; s == nil {
			s = t.anyType
		}
	}
	t.asked, t.eventType, t.chosen = true, eventType, s
	if s == nil || s.pointer == nil {
		return nil
	}
	s.event.SetZero()
	return s.pointer
}

// vote counts the event just decoded towards the likely type. A rare type among
// a common one does not unseat it.
func (t *target) vote() {
	const maxLead = 4
	switch {
	case t.eventType == t.likelyType && t.likely != nil:
		t.lead = min(t.lead+1, maxLead)
	case t.lead > 0:
		t.lead--
	default:
		t.likelyType, t.likely = strings.Clone(t.eventType), t.chosen
	}
}
