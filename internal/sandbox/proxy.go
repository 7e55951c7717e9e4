package sandbox

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// Proxy forwards TCP connections, and can be made as slow or as unreliable as a network.
type Proxy struct {
	listener net.Listener
	target   string
	delay    time.Duration
	running  sync.WaitGroup

	mu       sync.Mutex
	refusing bool
	links    context.Context // ends when the open connections are cut
	cut      context.CancelFunc
	audible  chan struct{} // closed unless the proxy is silent
}

// StartProxy listens on a free loopback port and forwards to target, a host and
// port. It adds roundTrip to every round trip without limiting throughput.
func StartProxy(target string, roundTrip time.Duration) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the proxy: %w", err)
	}
	p := &Proxy{listener: listener, target: target, delay: roundTrip, audible: make(chan struct{})}
	p.links, p.cut = context.WithCancel(context.Background())
	close(p.audible)
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the host and port to connect to in place of the target's.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every open connection, and each new one until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = true
	p.cut()
}

// Silence keeps connections open, old and new, but passes nothing on until
// Restore: neither bytes nor the news that one end has closed.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.audible:
		p.audible = make(chan struct{})
	default:
	}
}

// Restore undoes Cut and Silence. What Silence held back is delivered.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		p.refusing = false
		p.links, p.cut = context.WithCancel(context.Background())
	}
	select {
	case <-p.audible:
	default:
		close(p.audible)
	}
}

// Close stops the proxy and closes its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
	p.running.Wait()
}

func (p *Proxy) state() (links context.Context, audible <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.links, p.audible
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.link(client) })
	}
}

func (p *Proxy) link(client net.Conn) {
	defer client.Close()
	links, _ := p.state()
	ctx, hangUp := context.WithCancel(links)
	defer hangUp()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	// One timer for the whole round trip overshoots less than two.
	p.running.Go(func() { p.forward(ctx, client, server, 0); hangUp() })
	p.running.Go(func() { p.forward(ctx, server, client, p.delay); hangUp() })
	<-ctx.Done()
}

// forward reads ahead of its writes, so that delays overlap as they do on a wire.
func (p *Proxy) forward(ctx context.Context, from, to net.Conn, delay time.Duration) {
	type chunk struct {
		bytes []byte // empty once from has closed
		due   time.Time
	}
	chunks := make(chan chunk, 256)
	p.running.Go(func() {
		buffer := make([]byte, 64<<10)
		for n := 1; n > 0; {
			n, _ = from.Read(buffer)
			select {
			case chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}:
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		var next chunk
		select {
		case next = <-chunks:
		case <-ctx.Done():
			return
		}
		time.Sleep(time.Until(next.due))
		_, audible := p.state()
		select {
		case <-audible:
		case <-ctx.Done():
			return
		}
		if _, err := to.Write(next.bytes); err != nil || len(next.bytes) == 0 {
			return
		}
	}
}
