package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go/sasl"
)

const clientID = "ratchet"

// timing is how long a Client waits for things.
type timing struct {
	connect  time.Duration // to dial, shake hands and authenticate
	answer   time.Duration // of silence from a broker that owes an answer
	patience time.Duration // of failures, before the caller hears of them
	watch    time.Duration // between a group's looks for new partitions
}

var defaultTiming = timing{connect: 4 * time.Second, answer: 5 * time.Second, patience: 5 * time.Second, watch: 15 * time.Second}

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
	timing timing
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
	if config.SASL != nil {
		config.SASL = mechanism{config.SASL}
	}
	c := &Client{config: config, timing: defaultTiming, brokers: map[string]*broker{}}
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

// trouble times a run of failures. The zero value means that all is well.
type trouble struct{ since time.Time }

// outlasts notes a failure and reports whether the run is longer than limit.
func (t *trouble) outlasts(limit time.Duration) bool {
	if t.since.IsZero() {
		t.since = time.Now()
	}
	return time.Since(t.since) > limit
}

// excuse leaves the time from began until now out of the run.
func (t *trouble) excuse(began time.Time) {
	if !t.since.IsZero() && t.since.Before(began) {
		t.since = t.since.Add(time.Since(began))
	}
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
		limit := c.timing.patience
		if _, ok := errors.AsType[*SetupError](err); ok {
			limit /= 5 // somebody is probably waiting to hear of a typing mistake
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

// UntilBeat is the time to the clock's next multiple of period, but for one
// that is nearly here. Waking is most of what an idle process costs, so its
// projections wake together.
func UntilBeat(period time.Duration) time.Duration {
	now := time.Now()
	return now.Add(period / 10).Truncate(period).Add(period).Sub(now)
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
