package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// exchange carries one kmsg request and its response through a Transport.
type exchange struct {
	request  kmsg.Request
	response kmsg.Response
	buffer   func() *[]byte
	silence  time.Duration // how much of it is a failure

	ctx       context.Context
	watchdog  *time.Timer // times silence, so that a long answer on a slow link gets through
	connected atomic.Bool
}

func (x *exchange) run(ctx context.Context, b *broker) error {
	timeout := x.silence
	if fetch, ok := x.request.(*kmsg.FetchRequest); ok {
		timeout += time.Duration(fetch.MaxWaitMillis) * time.Millisecond
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x.ctx, x.watchdog = ctx, time.AfterFunc(timeout, func() { cancel(errSilent) })
	defer x.watchdog.Stop()

	_, err := b.transport.RoundTrip(ctx, kafka.TCP(b.address), x)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// ApiKey implements protocol.Message.
func (x *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(x.request.Key()) }

// Required implements protocol.RawExchanger.
func (*exchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange implements protocol.RawExchanger.
func (x *exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	x.connected.Store(true)
	// Without this an abandoned long poll would hold its connection to the end.
	stop := context.AfterFunc(x.ctx, func() { _ = conn.(io.Closer).Close() })
	err := x.converse(conn)
	if !stop() {
		return nil, context.Cause(x.ctx)
	}
	return x, err
}

var (
	formatter     = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
	correlationID atomic.Int32
)

func (x *exchange) converse(conn io.ReadWriter) error {
	id := correlationID.Add(1) & (1<<30 - 1)
	if _, err := conn.Write(formatter.AppendRequest(nil, x.request, id)); err != nil {
		return err
	}
	var header [8]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return err
	}
	r := kbin.Reader{Src: header[:]}
	size := int(r.Int32()) - 4
	if size < 0 || r.Int32() != id {
		return errors.New("the answer does not match the request")
	}

	body := x.buffer()
	*body = slices.Grow((*body)[:0], size)[:size]
	for piece := range slices.Chunk(*body, 64<<10) {
		if _, err := io.ReadFull(conn, piece); err != nil {
			return err
		}
		x.watchdog.Reset(x.silence)
	}

	r.Src = *body
	x.response = x.request.ResponseKind()
	if x.response.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := x.response.ReadFrom(r.Src); err != nil {
		return fmt.Errorf("malformed %s answer: %w", kmsg.NameForKey(x.request.Key()), err)
	}
	return nil
}
