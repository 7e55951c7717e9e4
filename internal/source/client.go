package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go/sasl"
)

const (
	clientID = "ratchet"

	connectTimeout = 4 * time.Second // to dial, shake hands and authenticate
	answerTimeout  = 5 * time.Second // of silence from a broker that owes an answer
	patience       = 5 * time.Second // of failures, before the caller hears of them
)

// Config says how to reach a Kafka cluster.
type Config struct {
	Brokers []string       // host:port of one or more brokers
	TLS     *tls.Config    // nil for plain text
	SASL    sasl.Mechanism // nil for none
	Logger  hclog.Logger   // nil to log nothing

	// SessionTimeout is how long a silent member of a group keeps its
	// partitions. The default is 10 seconds.
	SessionTimeout time.Duration
}

// Client is a pool of connections to one cluster, safe for concurrent use.
type Client struct {
	config Config
	open   context.Context // ends with Close
	close  context.CancelFunc

	mu         sync.Mutex
	brokers    map[string]*broker // by address
	advertised []string           // addresses in the latest metadata
	informant  string             // the address that gave it, to ask first next time
}

// New returns a Client. It connects when first used.
func New(config Config) *Client {
	config.SessionTimeout = cmp.Or(config.SessionTimeout, 10*time.Second)
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	c := &Client{config: config, brokers: map[string]*broker{}}
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Close closes every connection. Calls in progress fail.
func (c *Client) Close() {
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		b.reset()
	}
}

// dialer returns a dial function whose connections last no longer than life.
func dialer(life context.Context) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := life.Err(); err != nil {
			return nil, err
		}
		dialing, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := new(net.Dialer).DialContext(dialing, network, address)
		if err != nil {
			return nil, err
		}
		// kafka-go waits for SASL replies without a deadline. It cancels ctx once
		// it has authenticated, so a ctx that expires instead marks a stuck one.
		context.AfterFunc(ctx, func() {
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				_ = conn.Close()
			}
		})
		return &mortalConn{Conn: conn, forget: context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
}

type mortalConn struct {
	net.Conn
	forget func() bool
}

func (c *mortalConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// trouble times a run of failures. The zero value means that all is well.
type trouble struct{ since time.Time }

// outlasts notes a failure and reports whether the run is longer than limit.
func (t *trouble) outlasts(limit time.Duration) bool {
	if t.since.IsZero() {
		t.since = time.Now()
	}
	return time.Since(t.since) > limit
}

// pause is how long to wait before the next try: next to nothing at first,
// since a leader that moved is usually ready at once.
func (t *trouble) pause() time.Duration {
	if t.since.IsZero() {
		return 0
	}
	return min(5*time.Millisecond+time.Since(t.since)/2, 250*time.Millisecond)
}

// retry calls try until it succeeds, fails for good or has used up our patience.
func (c *Client) retry(ctx context.Context, try func() error) error {
	var failing trouble
	for {
		err := try()
		limit := patience
		if _, ok := errors.AsType[*SetupError](err); ok {
			limit = time.Second // somebody is probably waiting to hear of a typing mistake
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case final(err), failing.outlasts(limit), errors.Is(err, errSilent) && errors.Is(err, errUnreachable):
			return err
		}
		c.distrustMetadata()
		sleep(ctx, failing.pause())
	}
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
