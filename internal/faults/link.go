//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// link is the network between one instance and one server. Unlike
// sandbox.Proxy it looks at what it carries, and what it loses stays lost.
type link struct {
	listener net.Listener
	target   string
	reply    func(server io.Reader) ([]byte, error)
	trap     chan *heldCommit // has a receiver while holdCommit waits

	mu     sync.Mutex
	wires  map[*wire]bool
	damage func(*wire) // done to new connections too, until mend
}

// wire is one connection through a link.
type wire struct {
	client, server net.Conn
	// A direction that is lost carries nothing more, not even the news of a close.
	requestsLost, repliesLost atomic.Bool
}

func newLink(target string, reply func(io.Reader) ([]byte, error)) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &link{listener: listener, target: target, reply: reply, trap: make(chan *heldCommit), wires: map[*wire]bool{}}, err
}

func (l *link) addr() string { return l.listener.Addr().String() }

// cut closes every connection.
func (l *link) cut() { l.harm((*wire).close) }

// silence makes every connection dead for good, and tells neither end.
func (l *link) silence() {
	l.harm(func(w *wire) { w.requestsLost.Store(true); w.repliesLost.Store(true) })
}

// mend lets new connections work.
func (l *link) mend() { l.harm(nil) }

func (l *link) harm(damage func(*wire)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.damage = damage; damage != nil {
		for w := range l.wires {
			damage(w)
		}
	}
}

func (w *wire) close() {
	_ = w.client.Close()
	_ = w.server.Close()
}

func (l *link) serve() {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		go l.connect(client)
	}
}

func (l *link) connect(client net.Conn) {
	server, err := net.Dial("tcp", l.target)
	if err != nil {
		_ = client.Close()
		return
	}
	w := &wire{client: client, server: server}
	l.mu.Lock()
	if l.wires[w] = true; l.damage != nil {
		l.damage(w)
	}
	l.mu.Unlock()

	var both sync.WaitGroup
	both.Go(func() { l.carryRequests(w) })
	both.Go(func() { l.carryReplies(w) })
	both.Wait()
	w.close()
	l.mu.Lock()
	delete(l.wires, w)
	l.mu.Unlock()
}

func (l *link) carryReplies(w *wire) {
	for {
		reply, err := l.reply(w.server)
		if pass(w.client, &w.repliesLost, reply, err); err != nil {
			return
		}
	}
}

func (l *link) carryRequests(w *wire) {
	for writing := false; ; {
		request, err := readSome(w.client)
		writing = writing || bytes.Contains(request, []byte("UPDATE _ratchet.checkpoints"))
		if at := bytes.Index(request, []byte("COMMIT\x00")); at >= 0 && writing {
			writing = false
			held := &heldCommit{wire: w, rest: request[at:], released: make(chan struct{})}
			pass(w.server, &w.requestsLost, request[:at], nil)
			select {
			case l.trap <- held:
				<-held.released
			default:
			}
			request = held.rest
		}
		if pass(w.server, &w.requestsLost, request, err); err != nil {
			return
		}
	}
}

// pass hands on the result of a read.
func pass(to net.Conn, lost *atomic.Bool, data []byte, readErr error) {
	if lost.Load() {
		return
	}
	if _, err := to.Write(data); err != nil || readErr != nil {
		_ = to.Close()
	}
}

func readSome(from io.Reader) ([]byte, error) {
	buffer := make([]byte, 16<<10)
	n, err := from.Read(buffer)
	return buffer[:n], err
}

// heldCommit is a batch of which PostgreSQL has everything before the COMMIT.
type heldCommit struct {
	wire     *wire
	rest     []byte
	released chan struct{}
}

// holdCommit stops the next batch on its way.
func (l *link) holdCommit(ctx context.Context) (*heldCommit, error) {
	select {
	case held := <-l.trap:
		return held, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for a commit to hold: %w", ctx.Err())
	}
}

func (h *heldCommit) release() { close(h.released) }

// deliverUnanswered lets the commit happen without the writer hearing of it.
func (h *heldCommit) deliverUnanswered() {
	h.wire.repliesLost.Store(true)
	pass(h.wire.server, &h.wire.requestsLost, h.rest, nil)
	h.rest = nil
	time.Sleep(100 * time.Millisecond) // a close could otherwise overtake it
}

// linkBrokers makes a link to each broker. Brokers tell clients where to
// connect next, so their replies are changed to name the links.
func linkBrokers(addrs []string) (links []*link, err error) {
	reply := func(broker io.Reader) ([]byte, error) {
		size := make([]byte, 4)
		if _, err := io.ReadFull(broker, size); err != nil {
			return nil, err
		}
		body := make([]byte, binary.BigEndian.Uint32(size))
		if _, err := io.ReadFull(broker, body); err != nil {
			return nil, err
		}
		for _, l := range links {
			body = bytes.ReplaceAll(body, onTheWire(l.target), onTheWire(l.addr()))
		}
		return append(size, body...), nil
	}
	for _, addr := range addrs {
		l, err := newLink(addr, reply)
		if err != nil {
			return nil, err
		}
		links = append(links, l)
	}
	return links, nil
}

// onTheWire is a host and a port as Kafka's protocol puts them side by side.
func onTheWire(addr string) []byte {
	parsed := netip.MustParseAddrPort(addr)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}
