package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ratchet/ratchet/schema"
)

// DefaultMaxEventBytes is the size past which an event is parked unread.
const DefaultMaxEventBytes = 16 << 20

// Decoder turns records into changes. It is not safe for concurrent use.
type Decoder struct {
	model    *Model
	maxBytes int
	target   target
	writer   writer
	row      any // a *Row, overwritten by every event
	rowAt    unsafe.Pointer

	// What the format supplied in place of the row's own, or nil.
	key     []byte
	version []string
}

// NewDecoder returns a Decoder. A maxEventBytes of 0 is DefaultMaxEventBytes.
func (m *Model) NewDecoder(maxEventBytes int) *Decoder {
	row := reflect.New(m.spec.Row)
	return &Decoder{
		model:    m,
		maxBytes: cmp.Or(maxEventBytes, DefaultMaxEventBytes),
		target:   newTarget(m, row),
		row:      row.Interface(),
		rowAt:    row.UnsafePointer(),
	}
}

// Decode appends the record's change to buf and returns both. Nothing in them
// aliases rec. A *Fault parks the event and a *HaltError stops the projection.
// Any other error is the surroundings' fault.
func (d *Decoder) Decode(ctx context.Context, rec *schema.Record, buf []byte) (Change, []byte, error) {
	d.writer.buf = buf
	change, err := d.decode(ctx, rec)
	grown := d.writer.buf
	d.writer.buf = nil
	if err == nil {
		return change, grown, nil
	}
	if fault, ok := errors.AsType[*Fault](err); ok && fault.Key == nil {
		var keyErr error
		fault.Key, keyErr = d.model.recordKey(ctx, rec)
		if _, unreadable := errors.AsType[*Fault](keyErr); keyErr != nil && !unreadable {
			err = keyErr // erasure could not find a dead letter parked without its key
		}
	}
	return Change{}, buf, err
}

func recoverFault(err *error) {
	if r := recover(); r != nil {
		*err = faultf(ReasonMapper, "panic: %v", r)
	}
}

func (d *Decoder) decode(ctx context.Context, rec *schema.Record) (_ Change, err error) {
	defer recoverFault(&err)
	t := &d.target
	t.asked, t.override, d.key, d.version = false, nil, nil, nil

	var envelope schema.Envelope
	switch size := len(rec.Value); {
	case rec.Value == nil:
		envelope.Op = schema.OpTombstone
	case size == 0:
		return Change{}, faultf(ReasonMalformed, "the value is empty; a tombstone's value is null")
	case size > d.maxBytes:
		return Change{}, faultf(ReasonTooLarge, "the event has %d bytes, and the limit is %d", size, d.maxBytes)
	default:
		envelope, err = d.model.spec.Format.Decode(ctx, rec, t)
	}
	if err != nil {
		// Of an event that no mapper wants, only the type has to be readable.
		err = formatError(ctx, err)
		unwanted := t.asked && t.eventType != "" && (t.chosen == nil || t.chosen.pointer == nil)
		if _, isFault := errors.AsType[*Fault](err); !isFault || !unwanted {
			return Change{}, err
		}
	}
	op, err := d.mapEvent(rec, envelope.Op)
	if err != nil || op == Ignore {
		return Change{}, err
	}
	if err := d.applyEnvelope(ctx, rec, envelope, op); err != nil {
		return Change{}, err
	}
	change, fault := d.model.assemble(&d.writer, op, d.write)
	if fault != nil {
		return Change{}, fault
	}
	if t.asked && d.mayLackIdentity(rec, change) {
		return change, d.findAbsent(ctx, rec, change)
	}
	return change, nil
}

// formatError sorts an error from a Format into the three kinds.
func formatError(ctx context.Context, err error) error {
	if halt, ok := errors.AsType[*schema.HaltError](err); ok {
		return halt
	}
	if retry, ok := errors.AsType[*schema.RetryError](err); ok {
		return retry
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	reason, detail := ReasonMalformed, err.Error()
	for _, kind := range [...]struct {
		err    error
		reason string
	}{{schema.ErrNoKey, ReasonNoKey}, {schema.ErrNoVersion, ReasonNoVersion}, {schema.ErrBadValue, ReasonBadValue}} {
		if errors.Is(err, kind.err) {
			reason, detail = kind.reason, strings.TrimPrefix(detail, kind.err.Error()+": ")
			break
		}
	}
	return faultf(reason, "%s", detail)
}

var ops = [...]Op{schema.OpUpsert: Upsert, schema.OpDelete: Delete, schema.OpTombstone: Tombstone, schema.OpIgnore: Ignore}

// mapEvent fills d.row from the event that the format decoded, if there is one.
func (d *Decoder) mapEvent(rec *schema.Record, formatOp schema.Op) (Op, error) {
	t := &d.target
	switch {
	case formatOp == schema.OpIgnore:
		return Ignore, nil
	case !t.asked && (formatOp == schema.OpDelete || formatOp == schema.OpTombstone):
		return ops[formatOp], nil
	case !t.asked:
		return Ignore, faultf(ReasonMalformed, "the format decoded nothing: it did not call Target.For")
	case t.chosen == nil:
		return Ignore, faultf(ReasonUnknownType, "no handler for event type %.200q", t.eventType)
	case t.chosen.pointer == nil:
		return Ignore, nil
	}
	t.vote()
	op, err := d.callMapper(rec)
	switch {
	case err != nil:
		return Ignore, faultf(ReasonMapper, "%v", err)
	case op == 0:
		return Ignore, faultf(ReasonMapper, "the mapper returned neither a change nor an error")
	case op == schema.OpUpsert && formatOp != 0:
		op = formatOp
	}
	return ops[op], nil
}

func (d *Decoder) callMapper(rec *schema.Record) (schema.Op, error) {
	s := d.target.chosen
	if s.Map == nil {
		return schema.OpUpsert, nil
	}
	return s.Map(s.pointer, d.row, rec)
}

// applyEnvelope takes the key and version that do not come from the row.
func (d *Decoder) applyEnvelope(ctx context.Context, rec *schema.Record, envelope schema.Envelope, op Op) (err error) {
	if len(envelope.Key) > 0 {
		d.key, err = d.model.namedKey(rec, envelope.Key)
	} else if !d.target.asked {
		d.key, err = d.model.recordKey(ctx, rec)
	}
	var fault *Fault
	switch {
	case err != nil || op == Tombstone:
		return err
	case envelope.Version != "":
		if d.version = strings.Split(envelope.Version, ","); len(d.version) != len(d.model.versions) {
			fault = faultf(ReasonNoVersion, "the version has %d components, but the model has %d", len(d.version), len(d.model.versions))
		}
	case !d.target.asked:
		fault = faultf(ReasonNoVersion, "the format gave a delete with no version")
	}
	if fault != nil {
		fault.Key = bytes.Clone(d.key)
		return fault
	}
	return nil
}

func (d *Decoder) write(f *field) error {
	switch {
	case f.isKey && d.key != nil:
		return d.writer.raw(fieldAt(d.key, f.position))
	case f.IsVersion && d.version != nil:
		return d.writer.parse(f.typ, strings.TrimSpace(d.version[f.component]))
	default:
		return f.write(&d.writer, d.rowAt)
	}
}
