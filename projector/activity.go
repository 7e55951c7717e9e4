package projector

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/store"
)

// What an instance is doing with a projection, as [Writer.State] reports it.
const (
	starting = "starting"
	building = "building"
	running  = "running"
	standby  = "standby" // another revision is served
	retrying = "retrying"
	paused   = "paused"
	stopped  = store.Stopped
)

// activity is what this process knows of its own work on a projection.
type activity struct {
	mu      sync.Mutex
	state   string // empty unless Run is running
	detail  string
	ready   bool // its revision has been served at some time
	counts  Counts
	history history
}

// Counts is what became of some events.
type Counts = pipeline.Counts

func (a *activity) isReady() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ready
}

// Counts gives what became of the events that this process has projected.
func (p *Projection) Counts() Counts {
	p.activity.mu.Lock()
	defer p.activity.mu.Unlock()
	return p.activity.counts
}

func (p *Projection) setState(state string, cause error) {
	detail := ""
	if cause != nil {
		detail = strings.ToValidUTF8(strings.ReplaceAll(cause.Error(), "\x00", ""), "?")
	}
	a := &p.activity
	a.mu.Lock()
	changed := a.state != state || a.detail != detail
	a.state, a.detail, a.ready = state, detail, a.ready || state == running
	a.mu.Unlock()
	if !changed {
		return
	}
	wake(p.projector.news)
	switch state {
	case stopped, paused:
		p.engine.Logger.Error(state, "error", cause)
	case standby:
		p.engine.Logger.Warn("standing by", "reason", cause)
	case running:
		p.engine.Logger.Info(state, "revision", p.engine.Model.Revision)
	}
}

func (p *Projection) retried(cause error) {
	p.projector.metrics.retried(p.Name())
	p.setState(retrying, cause)
}

func (p *Projection) committed(c pipeline.Commit) {
	p.projector.metrics.committed(p.Name(), c)
	p.activity.mu.Lock()
	defer p.activity.mu.Unlock()
	p.activity.counts.Add(c.Counts)
	p.activity.history.note(time.Now(), c.Total(), c.Lag)
}

// Ready reports whether Run has had every projection served at its declared
// revision. It stays true after that, whatever a newer binary does.
func (p *Projector) Ready() bool {
	for _, projection := range p.projections {
		if !projection.activity.isReady() {
			return false
		}
	}
	return true
}

// heartbeat tells other processes, through the database, what this one is doing.
func (p *Projector) heartbeat(ctx context.Context) {
	host, _ := os.Hostname() // the rest is unique without it
	instance := fmt.Sprintf("%s/%d/%s", host, os.Getpid(), rand.Text()[:6])
	// A report that was cut short could still land after the goodbye.
	steady := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		reports := make([]store.Writer, len(p.projections))
		for i, projection := range p.projections {
			a := &projection.activity
			a.mu.Lock()
			reports[i] = store.Writer{Projection: projection.Name(), Revision: projection.engine.Model.Revision, State: a.state, Detail: a.detail}
			a.mu.Unlock()
		}
		if err := p.store.Heartbeat(steady, instance, reports); err != nil {
			p.config.Logger.Debug("cannot report to the database", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-p.news:
		case <-time.After(store.HeartbeatInterval):
		}
	}
	leaving, cancel := context.WithTimeout(steady, time.Second)
	defer cancel()
	if err := p.store.Leave(leaving, instance); err != nil {
		p.config.Logger.Debug("cannot report to the database", "error", err)
	}
}
