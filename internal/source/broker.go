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

// versions lists the request versions whose fields this package fills in.
var versions = map[kmsg.Key]struct{ oldest, newest int16 }{
	kmsg.Fetch:                {10, 13},
	kmsg.ListOffsets:          {4, 7},
	kmsg.Metadata:             {7, 12},
	kmsg.OffsetCommit:         {2, 8},
	kmsg.FindCoordinator:      {0, 3},
	kmsg.LeaveGroup:           {0, 2},
	kmsg.DescribeGroups:       {0, 5},
	kmsg.OffsetForLeaderEpoch: {2, 4},
	kmsg.DescribeConfigs:      {1, 4},
}

// broker is the connections to one address. Each has a Transport of its own,
// because a shared one routes by metadata that cannot be refreshed on demand.
type broker struct {
	client    *Client
	address   string
	transport *kafka.Transport
	offered   atomic.Pointer[kmsg.ApiVersionsResponse]
}

func (c *Client) broker(address string) *broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.brokers[address] == nil {
		c.brokers[address] = &broker{client: c, address: address, transport: &kafka.Transport{
			Dial:           dialer(c.open),
			DialTimeout:    connectTimeout,
			ClientID:       clientID,
			TLS:            c.config.TLS,
			SASL:           c.config.SASL,
			MetadataTopics: []string{}, // the Transport's own metadata goes unused
			MetadataTTL:    time.Minute,
		}}
	}
	return c.brokers[address]
}

// reset forgets the idle connections, which are suspect once one has failed,
// and the versions, which a restart may have changed.
func (b *broker) reset() {
	b.transport.CloseIdleConnections()
	b.offered.Store(nil)
}

// Request implements kmsg.Requestor.
func (b *broker) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return b.requestInto(ctx, request, freshBuffer)
}

func freshBuffer() *[]byte { return new([]byte) }

// requestInto returns a response that points into a buffer, which it asks for
// only when the answer arrives, so that a long poll holds none. After an error
// the buffer may still be written to, and must be dropped.
func (b *broker) requestInto(ctx context.Context, request kmsg.Request, buffer func() *[]byte) (kmsg.Response, error) {
	if err := b.negotiate(ctx, request); err != nil {
		return nil, err
	}
	return b.send(ctx, request, buffer)
}

// negotiate sets the version of request. The Transport cannot: it knows only
// versions from before topic ids.
func (b *broker) negotiate(ctx context.Context, request kmsg.Request) error {
	offered := b.offered.Load()
	if offered == nil {
		response, err := b.send(ctx, kmsg.NewPtrApiVersionsRequest(), freshBuffer)
		if err != nil {
			return err
		}
		offered = response.(*kmsg.ApiVersionsResponse)
		b.offered.Store(offered)
	}
	ours := versions[kmsg.Key(request.Key())]
	for _, theirs := range offered.ApiKeys {
		if v := min(ours.newest, theirs.MaxVersion); theirs.ApiKey == request.Key() && v >= max(ours.oldest, theirs.MinVersion) {
			request.SetVersion(v)
			return nil
		}
	}
	return setupErrorf(kafka.UnsupportedVersion, "Kafka broker %s offers none of %s versions %d to %d: Kafka 2.1 or later is needed",
		b.address, kmsg.NameForKey(request.Key()), ours.oldest, ours.newest)
}

func (b *broker) send(ctx context.Context, request kmsg.Request, buffer func() *[]byte) (kmsg.Response, error) {
	for again := true; b.client.open.Err() == nil; again = false {
		x := &exchange{request: request, buffer: buffer}
		err := x.run(ctx, b)
		if err != nil && ctx.Err() == nil || b.client.open.Err() != nil {
			b.reset()
		}
		switch {
		case err == nil:
			return x.response, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case again && x.connected.Load() && !errors.Is(err, errSilent):
			// Brokers close pooled connections, as when a SASL session expires.
			// Every request here is safe to repeat.
		case b.client.open.Err() == nil:
			return nil, b.client.explain(b.address, err)
		}
	}
	return nil, errClosed
}

// exchange carries one kmsg request and its response through a Transport.
type exchange struct {
	request  kmsg.Request
	response kmsg.Response
	buffer   func() *[]byte

	ctx       context.Context
	watchdog  *time.Timer // times silence, so that a long answer on a slow link gets through
	connected atomic.Bool
}

func (x *exchange) run(ctx context.Context, b *broker) error {
	timeout := answerTimeout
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
		x.watchdog.Reset(answerTimeout)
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
