package source

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/segmentio/kafka-go/sasl"
)

var (
	errWantsTLS = errors.New("it expects TLS")
	errNotKafka = errors.New("it does not speak Kafka's protocol")
)

// dialer returns a dial function, TLS included, whose connections last no
// longer than life.
func (c *Client) dialer(life context.Context) func(context.Context, string, string) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if c.config.TLS != nil {
		dial = (&tls.Dialer{Config: c.config.TLS}).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := life.Err(); err != nil {
			return nil, err
		}
		dialing, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(dialing, network, address)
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
		return &connection{Conn: conn, forget: context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
}

type connection struct {
	net.Conn
	forget   func() bool
	answered bool
}

// Read looks at the first byte, which from a broker is the top of a small
// length. kafka-go would take a web server's "HTTP/1.1 400" for the lengths of
// an answer, and allocate gigabytes.
func (c *connection) Read(p []byte) (int, error) {
	const tlsAlert = 21
	n, err := c.Conn.Read(p)
	switch {
	case c.answered || n == 0:
	case p[0] == tlsAlert:
		return 0, errWantsTLS
	case p[0] != 0:
		return 0, errNotKafka
	default:
		c.answered = true
	}
	return n, err
}

func (c *connection) Close() error {
	c.forget()
	return c.Conn.Close()
}

// mechanism tells a SASL mechanism's failure to start from a broker's to answer.
type mechanism struct{ sasl.Mechanism }

func (m mechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	session, first, err := m.Mechanism.Start(ctx)
	if err != nil {
		return nil, nil, setupErrorf(err, "the SASL mechanism %s could not start: %v", m.Name(), err)
	}
	return session, first, nil
}
