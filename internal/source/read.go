package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A partition with a backlog has its leader's fetches to itself for this long.
// A key's events share a partition, so reading deep lets the caller fold more.
const (
	turnFetches = 32
	turnTime    = time.Second
)

// Read delivers the committed contents of ranges, and returns nil once each has
// reached its Until. The chunks of a partition come in order and without gaps,
// and each covers at least one offset. deliver is called on Read's own
// goroutine, may block, and may keep the chunk. A range without a topic id takes
// on the topic's.
//
// Read holds about fetchBytes undelivered, shared between the leaders, though
// always at least one whole batch from each. It rides out changes of leader. It
// fails with deliver's error, ctx's, a *HistoryError, or whatever else has kept
// a partition from advancing for some seconds.
func (c *Client) Read(ctx context.Context, ranges []Range, fetchBytes int, deliver func(*Chunk) error) error {
	r := &reader{client: c, fetchBytes: fetchBytes, deliver: deliver, lanes: map[*broker]*lane{}, outcomes: make(chan func() error)}
	seen := map[Partition]bool{}
	for _, span := range ranges {
		if seen[span.Partition] {
			return fmt.Errorf("partition %s is listed twice", span.Partition)
		}
		seen[span.Partition] = true
		if span.Offset < span.Until {
			r.cursors = append(r.cursors, &cursor{Range: span})
		}
	}
	r.lost, r.unfinished = slices.Clone(r.cursors), len(r.cursors)

	defer r.tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.ctx = ctx
	for r.unfinished > 0 {
		r.dispatch()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case apply := <-r.outcomes:
			began := time.Now()
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := apply(); err != nil {
				return err
			}
			for _, cur := range r.cursors {
				cur.failing.excuse(began) // time spent in deliver is no broker's fault
			}
		}
	}
	return nil
}

// reader is the state of one Read. Only Read's goroutine changes it: a task
// waits on the network, then hands back a function that applies its outcome.
type reader struct {
	ctx        context.Context
	client     *Client
	fetchBytes int
	deliver    func(*Chunk) error

	cursors    []*cursor
	lanes      map[*broker]*lane
	lost       []*cursor // waiting to learn their leader
	locating   bool
	unfinished int

	tasks    sync.WaitGroup
	outcomes chan func() error
}

// cursor is what remains of one range.
type cursor struct {
	Range
	route    route
	verified bool // against this leader, in this epoch
	failing  trouble
	tail     tail
}

// lane is the cursors that one broker leads. It has one task at a time.
type lane struct {
	cursors   []*cursor // the first has the turn
	turnBegan time.Time
	turnUsed  int

	busy      bool
	interrupt context.CancelFunc // ends the long poll in flight, if any
}

func (r *reader) start(task func() (apply func() error)) {
	r.tasks.Go(func() {
		select {
		case r.outcomes <- task():
		case <-r.ctx.Done():
		}
	})
}

func (r *reader) dispatch() {
	if len(r.lost) > 0 && !r.locating {
		r.locate()
	}
	for leader, l := range r.lanes {
		if !l.busy && len(l.cursors) == 0 {
			delete(r.lanes, leader)
		}
	}
	for _, l := range r.lanes {
		switch {
		case l.busy:
		case slices.ContainsFunc(l.cursors, func(cur *cursor) bool { return !cur.verified }):
			r.verify(l)
		default:
			r.fetch(l)
		}
	}
}

// locate puts the lost cursors in their leaders' lanes.
func (r *reader) locate() {
	cursors := r.lost
	r.lost, r.locating = nil, true
	var topics []string
	pause := cursors[0].failing.pause()
	for _, cur := range cursors {
		topics = append(topics, cur.Topic)
		pause = min(pause, cur.failing.pause())
	}
	r.start(func() func() error {
		sleep(r.ctx, pause)
		found, err := r.client.layout(r.ctx, topics)
		return func() error {
			r.locating = false
			if err != nil {
				return r.lose(err, cursors...)
			}
			for _, cur := range cursors {
				if err := r.place(cur, found); err != nil {
					return err
				}
			}
			return nil
		}
	})
}

func (r *reader) place(cur *cursor, found layout) error {
	to, err := found.follow(cur.Position)
	if err != nil {
		return r.lose(err, cur)
	}
	cur.TopicID = cmp.Or(cur.TopicID, to.topicID)
	cur.route, cur.verified = to, false
	l := r.lanes[to.leader]
	if l == nil {
		l = &lane{}
		r.lanes[to.leader] = l
	}
	l.cursors = append(l.cursors, cur)
	if l.interrupt != nil {
		l.interrupt()
	}
	return nil
}

// lose sends cursors back to be located, or returns the error that ends the Read.
func (r *reader) lose(err error, cursors ...*cursor) error {
	for _, cur := range cursors {
		if final(err) || cur.failing.outlasts(r.client.timing.patience) {
			return verdict(err)
		}
		r.leaveLane(cur)
		r.lost = append(r.lost, cur)
	}
	r.client.config.Logger.Debug("looking for leaders again", "partitions", len(cursors), "error", err)
	r.client.distrustMetadata()
	return nil
}

func (r *reader) leaveLane(cur *cursor) {
	if l := r.lanes[cur.route.leader]; l != nil {
		l.cursors = slices.DeleteFunc(l.cursors, func(other *cursor) bool { return other == cur })
	}
}

// verify checks the lane's newcomers against the leader's log. Fetches carry
// the epoch it was done in, so every later election leads back here.
func (r *reader) verify(l *lane) {
	var cursors []*cursor
	var routes []route
	positions := map[Partition]Position{}
	for _, cur := range l.cursors {
		if !cur.verified {
			cursors, routes = append(cursors, cur), append(routes, cur.route)
			positions[cur.Partition] = cur.Position
		}
	}
	l.busy = true
	r.start(func() func() error {
		err := verify(r.ctx, routes, positions)
		return func() error {
			l.busy = false
			if refused, ok := errors.AsType[*refusal](err); ok {
				cursors = slices.DeleteFunc(cursors, func(cur *cursor) bool { return cur.Partition != refused.partition })
			}
			if err != nil {
				return r.lose(err, cursors...)
			}
			for _, cur := range cursors {
				cur.verified = true
			}
			return nil
		}
	})
}

func (r *reader) fetch(l *lane) {
	cursors := slices.Clone(l.cursors)
	f := newFetch(cursors, r.fetchBytes/len(r.lanes))
	ctx, cancel := context.WithCancel(r.ctx)
	if l.busy = true; f.wait == longPoll {
		l.interrupt = cancel
	}
	if l.turnUsed++; l.turnUsed == 1 {
		l.turnBegan = time.Now()
	}
	r.start(func() func() error {
		defer cancel()
		results, err := f.run(ctx)
		return func() error {
			l.busy, l.interrupt = false, nil
			if errors.Is(err, context.Canceled) {
				return nil
			} else if err != nil {
				return r.lose(err, cursors...)
			}
			for _, cur := range cursors {
				if result, ok := results[cur.Partition]; !ok {
					cur.tail.known = false // a full answer may leave partitions out
				} else if err := r.advance(cur, result); err != nil {
					return err
				}
			}
			l.rotate(cursors[0])
			return nil
		}
	})
}

// advance delivers what a fetch brought for one cursor.
func (r *reader) advance(cur *cursor, result fetched) error {
	for i, chunk := range result.chunks {
		if err := r.ctx.Err(); err != nil {
			return err
		}
		cur.Position, cur.failing = chunk.Next, trouble{}
		result.chunks[i] = nil // it is the caller's to keep or drop
		if err := r.deliver(chunk); err != nil {
			return err
		}
	}
	switch {
	case cur.Offset >= cur.Until:
		r.leaveLane(cur)
		r.unfinished--
	case result.err != nil:
		cur.tail = tail{}
		return r.lose(result.err, cur)
	default:
		cur.tail = result.tail
		if !result.stuck {
			cur.failing = trouble{}
		} else if cur.failing.outlasts(r.client.timing.patience) {
			return fmt.Errorf("partition %s: its leader has nothing at offset %d, and gives %d as the last stable offset",
				cur.Partition, cur.Offset, cur.tail.end)
		}
	}
	return nil
}

// rotate passes the turn, once holder is done with it, to the next cursor that
// may have something to read.
func (l *lane) rotate(holder *cursor) {
	if len(l.cursors) > 0 && l.cursors[0] == holder {
		if holder.behind() && holder.tail.misses == 0 && l.turnUsed < turnFetches && time.Since(l.turnBegan) < turnTime {
			return
		}
		l.cursors = append(l.cursors[1:], holder)
	}
	l.turnUsed = 0
	if i := slices.IndexFunc(l.cursors, (*cursor).behind); i > 0 {
		l.cursors = slices.Concat(l.cursors[i:], l.cursors[:i])
	}
}

// behind reports whether the log may hold more for the cursor.
func (cur *cursor) behind() bool { return !cur.tail.known || cur.Offset < cur.tail.end }
