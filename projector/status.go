package projector

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// State sums up a projection in a word.
type State string

// The states, from the worst. A projection has the first that applies.
const (
	Stopped  State = stopped     // it needs a person; see Status.Problem
	Paused   State = paused      // it is at the limit of dead letters
	Retrying State = retrying    // Kafka, the database or a registry is failing
	NotBuilt State = "not-built" // there is no view yet
	Degraded State = "degraded"  // it has dead letters
	NoWriter State = "no-writer" // no service is keeping the view up to date
	Healthy  State = "healthy"
)

// interrupted is the state of a generation that nothing is building any more.
const interrupted = "interrupted"

// Status is a projection as the database and Kafka show it, over all instances.
type Status struct {
	Name     string `json:"name"`
	Revision int    `json:"revision"` // as declared by this binary
	State    State  `json:"state"`
	Problem  string `json:"problem,omitempty"`
	// HasWriter is whether a live service is writing the served generation.
	HasWriter bool `json:"has_writer"`

	// Lag counts offsets. LagSeconds is the time since the partition furthest behind was last at its end.
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`

	DeadLetters         int            `json:"dead_letters"`
	DeadLettersByReason map[string]int `json:"dead_letters_by_reason"`

	Partitions  []Partition  `json:"partitions"` // of the served generation; empty if Kafka cannot be reached
	Generations []Generation `json:"generations"`
	Writers     []Writer     `json:"writers"`
}

// Partition is the served generation's place in one partition.
type Partition struct {
	Topic      string `json:"topic"`
	Partition  int32  `json:"partition"`
	Checkpoint int64  `json:"checkpoint"`
	End        int64  `json:"end"`
	Lag        int64  `json:"lag"`
}

// Generation is one physical table built from the log.
type Generation struct {
	Number    int        `json:"number"`
	Revision  int        `json:"revision"`
	State     string     `json:"state"` // building, interrupted, served, previous or expired
	Table     string     `json:"table"`
	Rows      int64      `json:"rows"` // an estimate, deleted rows included
	Bytes     int64      `json:"bytes"`
	Progress  float64    `json:"progress"` // the part of the log that it has read, from 0 to 1
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at,omitempty"`
}

// Writer is a live instance of the service.
type Writer struct {
	Instance string `json:"instance"`
	Revision int    `json:"revision"`
	State    string `json:"state"` // starting, building, running, standby, retrying, paused or stopped
	Detail   string `json:"detail,omitempty"`
}

// Status describes every projection. It changes nothing, and fails only if the
// database does: trouble with Kafka shows in the result.
func (p *Projector) Status(ctx context.Context) ([]Status, error) {
	// Kafka gets only a part of the time, so that its outage still leaves the database's side to tell.
	asking, cancel := context.WithTimeout(ctx, statusTimeout/2)
	defer cancel()
	logs, logsErr := p.source.Describe(asking, p.topics())
	statuses := make([]Status, len(p.projections))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(2)
	for i, projection := range p.projections {
		all.Go(func() (err error) {
			logs, logsErr := projection.own(logs), logsErr
			if logsErr != nil && asking.Err() == nil { // it may be about another projection's topic
				logs, logsErr = p.source.Describe(asking, projection.engine.Model.Topics)
			}
			statuses[i], err = projection.status(ctx, logs, logsErr)
			return err
		})
	}
	return statuses, all.Wait()
}

func (p *Projection) status(ctx context.Context, logs []source.Log, logsErr error) (Status, error) {
	db := p.engine.Store
	s := Status{Name: p.Name(), Revision: p.engine.Model.Revision, Partitions: []Partition{}, Generations: []Generation{}, Writers: []Writer{}}
	state, err := db.Projection(ctx, s.Name)
	if err != nil {
		return s, err
	}
	if s.DeadLettersByReason, err = db.LettersByReason(ctx, s.Name, store.Selection{}); err != nil {
		return s, err
	}
	for _, count := range s.DeadLettersByReason {
		s.DeadLetters += count
	}
	var lost error
	for _, g := range state.Generations {
		checkpoints, err := store.Checkpoints(ctx, db, g)
		if err != nil {
			return s, err
		}
		generation, err := p.describeGeneration(ctx, g, progress(checkpoints, logs))
		if err != nil {
			return s, err
		}
		if s.Generations = append(s.Generations, generation); g.State == store.Served {
			lost = s.measureLag(checkpoints, logs)
		}
	}
	writers, err := db.Writers(ctx, s.Name)
	served := state.In(store.Served)
	for _, w := range writers {
		s.Writers = append(s.Writers, Writer{w.Instance, w.Revision, w.State, w.Detail})
		s.HasWriter = s.HasWriter || served != nil && w.Revision == served.Revision && w.State != stopped
	}
	s.sumUp(served != nil, p.explain(lost), logsErr)
	return s, err
}

func (p *Projection) describeGeneration(ctx context.Context, g *store.Generation, progress float64) (Generation, error) {
	generation := Generation{
		Number: g.Number, Revision: g.Revision, State: string(g.State), Table: "_ratchet." + g.Table,
		Progress: progress, CreatedAt: g.CreatedAt, ExpiresAt: g.ExpiresAt,
	}
	var err, leaseErr error
	if g.State == store.Building {
		var leased bool
		if leased, leaseErr = p.engine.Store.Leased(ctx, p.Name()); !leased {
			generation.State = interrupted
		}
	}
	generation.Rows, generation.Bytes, err = p.engine.Store.Size(ctx, g)
	return generation, errors.Join(err, leaseErr)
}

func progress(checkpoints map[source.Partition]store.Checkpoint, logs []source.Log) float64 {
	var done, total int64
	for _, log := range logs {
		done += min(max(checkpoints[log.Partition].Offset, log.Start), log.End) - log.Start
		total += log.End - log.Start
	}
	if total == 0 {
		return float64(min(len(logs), 1))
	}
	return float64(done) / float64(total)
}

// measureLag also returns the first loss of history that it sees.
func (s *Status) measureLag(checkpoints map[source.Partition]store.Checkpoint, logs []source.Log) (lost error) {
	for _, log := range logs {
		c, started := checkpoints[log.Partition]
		lag := max(log.End-max(c.Offset, log.Start), 0)
		s.Partitions = append(s.Partitions, Partition{log.Topic, log.Index, c.Offset, log.End, lag})
		s.Lag += lag
		if !started {
			continue
		}
		if lag > 0 {
			s.LagSeconds = max(s.LagSeconds, time.Since(c.CurrentAt).Round(time.Millisecond).Seconds())
		}
		if history := pipeline.LostHistory(c, log); history != nil && lost == nil {
			lost = history
		}
	}
	return lost
}

func (s *Status) sumUp(built bool, lost, logsErr error) {
	if lost != nil {
		s.State, s.Problem = Stopped, lost.Error()
		return
	}
	for _, state := range []State{Stopped, Paused, Retrying} {
		if i := slices.IndexFunc(s.Writers, func(w Writer) bool { return State(w.State) == state }); i >= 0 {
			s.State, s.Problem = state, s.Writers[i].Detail
			return
		}
	}
	if logsErr != nil {
		s.Problem = "lag is unknown: " + logsErr.Error()
	}
	switch {
	case !built:
		s.State = NotBuilt
	case s.DeadLetters > 0:
		s.State = Degraded
	case !s.HasWriter:
		s.State = NoWriter
	default:
		s.State = Healthy
	}
}
