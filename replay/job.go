package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// job brings one generation to the view. Each of its steps is durable, so after
// a fault or a kill the whole job is simply run again.
type job struct {
	*pipeline.Engine
	*Rebuilder
	Options
	onlyUpgrade bool
	willWrite   bool
	takeOver    bool
	onCommit    func(pipeline.Commit)
	// seed, if set, adds rows to the new generation after the log's.
	seed func(context.Context, *pipeline.Writer) error

	projection *store.Projection
	served     *store.Generation // nil before the first build
	next       *store.Generation
	writer     *pipeline.Writer
	logs       []source.Log
	result     Result
}

func (r *Rebuilder) newJob(options Options) *job {
	if options.Policy == Refuse && r.engine.Model.PartialHistory {
		options.Policy = KeepNewer
	}
	if options.Progress == nil {
		options.Progress = func(Progress) {}
	}
	return &job{Engine: r.engine, Rebuilder: r, Options: options}
}

// start reports whether an earlier attempt has already cut over, though its
// commit may never have been acknowledged.
func (j *job) start(p *store.Projection) (done bool) {
	j.projection, j.served = p, p.In(store.Served)
	return j.served != nil && j.next != nil && j.served.Number == j.next.Number
}

// prepare makes the checks that can refuse before any work is done.
func (j *job) prepare(ctx context.Context, next *store.Generation) error {
	if _, err := j.planCutover(ctx, next); err != nil {
		return err
	}
	if err := j.checkWriters(ctx); err != nil {
		return err
	}
	if err := j.describe(ctx); err != nil {
		return err
	}
	return j.retireLostStreams(ctx)
}

func (j *job) describe(ctx context.Context) (err error) {
	j.logs, err = j.Source.Describe(ctx, j.Model.Topics)
	return err
}

// retireLostStreams sets aside the served generation's places in logs that were
// recreated or truncated, whose offsets now mean other events.
func (j *job) retireLostStreams(ctx context.Context) error {
	if j.served == nil {
		return nil
	}
	checkpoints, err := store.Checkpoints(ctx, j.Store, j.served)
	if err != nil {
		return err
	}
	lost := make(chan int32, len(checkpoints))
	var checks errgroup.Group
	checks.SetLimit(8)
	for _, c := range checkpoints {
		if c.Retired || !slices.Contains(j.Model.Topics, c.Topic) {
			continue
		}
		if !slices.ContainsFunc(j.logs, func(log source.Log) bool { return log.Partition == c.Partition && log.TopicID == c.TopicID }) {
			lost <- c.Stream
			continue
		}
		checks.Go(func() error {
			err := j.Source.Check(ctx, c.Position)
			history, ok := errors.AsType[*source.HistoryError](err)
			if !ok {
				return err
			}
			if history.Cause != source.Expired {
				lost <- c.Stream
			}
			return nil
		})
	}
	if err := checks.Wait(); err != nil || len(lost) == 0 {
		return err
	}
	streams := make([]int32, len(lost))
	for i := range streams {
		streams[i] = <-lost
	}
	return j.Store.Retire(ctx, j.Model.Name, streams)
}

func (j *job) write(next *store.Generation) {
	j.next, j.writer = next, j.Writer(next, j.memory)
	j.writer.SkipLost = j.served != nil || j.Policy != Refuse || j.seed != nil
	j.writer.Limit(j.RowsPerSecond)
	j.writer.OnCommit = func(c pipeline.Commit) {
		j.result.Events += c.Total()
		j.result.Parked += c.Parked + c.Conflict
		if j.onCommit != nil {
			j.onCommit(c)
		}
	}
}

// servedGoals reads exactly as far as the served generation has, so that the
// two can be compared. Where its place is gone, they read to the end.
func (j *job) servedGoals(ctx context.Context, q store.Querier) ([]pipeline.Goal, error) {
	if j.served == nil {
		return pipeline.Goals(j.logs, pipeline.End), nil
	}
	checkpoints, err := store.Checkpoints(ctx, q, j.served)
	if err != nil {
		return nil, err
	}
	for partition := range checkpoints {
		if slices.Contains(j.Model.Topics, partition.Topic) && !checkpoints[partition].Retired &&
			!slices.ContainsFunc(j.logs, func(log source.Log) bool { return log.Partition == partition }) {
			return nil, fmt.Errorf("partition %s is new", partition)
		}
	}
	return pipeline.Goals(j.logs, func(log source.Log) int64 {
		switch c, read := checkpoints[log.Partition]; {
		case read && pipeline.LostHistory(c, log) == nil:
			return c.Offset
		case !read && slices.Contains(j.served.Shape.Topics, log.Topic):
			return log.Start
		default:
			return log.End
		}
	}), nil
}

// load reads the bulk of the log.
func (j *job) load(ctx context.Context) error {
	goals, err := j.servedGoals(ctx, j.Store)
	if err != nil {
		return err
	}
	if j.served != nil {
		empty, err := store.IsEmpty(ctx, j.Store, j.served)
		if err != nil {
			return err
		}
		if empty { // there is nothing to compare with
			goals = pipeline.Goals(j.logs, pipeline.End)
		}
	}
	j.Progress(Progress{Stage: Loading})
	j.writer.OnRead = func(done, total int64) { j.Progress(Progress{Loading, done, total}) }
	defer func() { j.writer.OnRead = nil }()
	return j.advance(ctx, goals)
}

// advance reads up to the goals. A service's first build that reaches the limit
// of dead letters is served as it is, so that they can be seen and dealt with.
func (j *job) advance(ctx context.Context, goals []pipeline.Goal) error {
	err := j.writer.Advance(ctx, goals)
	if _, full := errors.AsType[*pipeline.PausedError](err); full && j.onlyUpgrade && j.served == nil {
		return nil
	}
	return err
}

// serve takes a loaded generation through the guard and the cutover.
func (j *job) serve(ctx context.Context) error {
	if j.served != nil {
		if err := j.checkPolicies(ctx, j.Store); err != nil {
			return err
		}
	}
	if j.served != nil && j.Policy != TrustLog {
		j.Progress(Progress{Stage: Comparing})
		if err := j.guard(ctx); err != nil {
			return err
		}
	}
	j.Progress(Progress{Stage: CuttingOver})
	j.writer.Limit(0)
	if err := j.cutOver(ctx); err != nil {
		return err
	}
	return j.finish(ctx)
}

// finish does what can wait until after the cutover.
func (j *job) finish(ctx context.Context) error {
	j.next.State, j.result.Generation = store.Served, j.next.Number
	j.Logger.Info("cut over", "generation", j.next.Number, "revision", j.next.Revision)
	if err := j.Writer(j.next, j.memory).Reconcile(ctx); err != nil {
		if pipeline.IsSurroundings(err) {
			return err
		}
		j.Logger.Warn("dead letters that the rebuild resolved stay listed", "error", err)
	}
	j.tidy(ctx)
	return nil
}

func obstacle(format string, args ...any) error {
	return &store.ObstacleError{Message: fmt.Sprintf(format, args...)}
}
