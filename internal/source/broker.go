package source

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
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
	kmsg.OffsetForLeaderEpoch: {3, 4},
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
			Dial:           c.dialer(c.open),
			DialTimeout:    c.timing.connect,
			ClientID:       clientID,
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
	return setupErrorf(kafka.UnsupportedVersion, "Kafka broker %s offers none of %s versions %d to %d: Kafka 2.3 or later is needed",
		b.address, kmsg.NameForKey(request.Key()), ours.oldest, ours.newest)
}

func (b *broker) send(ctx context.Context, request kmsg.Request, buffer func() *[]byte) (kmsg.Response, error) {
	for again := true; b.client.open.Err() == nil; again = false {
		x := &exchange{request: request, buffer: buffer, silence: b.client.timing.answer}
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
