package replay

import (
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/store"
)

// Plan is what a Replay would do.
type Plan struct {
	Generation int
	Resumes    bool
	Partitions []PlannedRead
	// The served generation's size is the best guess at the new one's. Rows is an estimate.
	ServedRows, ServedBytes int64
	DDL                     string
}

// PlannedRead is the offsets [From, To) of one partition.
type PlannedRead struct {
	Topic     string
	Partition int32
	From, To  int64
}

// Plan makes the checks that come before a Replay's work, and changes nothing.
func (r *Rebuilder) Plan(ctx context.Context, options Options) (Plan, error) {
	j := r.newJob(options)
	p, err := j.Store.Projection(ctx, j.Model.Name)
	if err != nil {
		return Plan{}, err
	}
	j.start(p)
	for _, check := range []func(context.Context) error{j.describe, j.checkWriters, j.checkFirstBuild} {
		if err := check(ctx); err != nil {
			return Plan{}, err
		}
	}
	next, resumes := p.NextGeneration(j.Model), false
	if building := p.In(store.Building); building != nil {
		if resumes, err = j.canResume(ctx, building); err != nil {
			return Plan{}, err
		} else if resumes {
			next = building
		}
	}
	return j.plan(ctx, next, resumes)
}

func (j *job) plan(ctx context.Context, next *store.Generation, resumes bool) (Plan, error) {
	plan := Plan{Generation: next.Number, Resumes: resumes}
	cutover, ddl, err := j.buildScript(ctx, next, resumes)
	if err != nil {
		return plan, err
	}
	plan.DDL = slices.Concat(ddl, cutover.Script()).String()
	for _, log := range j.logs {
		plan.Partitions = append(plan.Partitions, PlannedRead{log.Topic, log.Index, log.Start, log.End})
	}
	if resumes {
		checkpoints, err := store.Checkpoints(ctx, j.Store, next)
		if err != nil {
			return plan, err
		}
		for i, log := range j.logs {
			plan.Partitions[i].From = max(log.Start, checkpoints[log.Partition].Offset)
		}
	}
	if j.served != nil {
		plan.ServedRows, plan.ServedBytes, err = j.Store.Size(ctx, j.served)
	}
	return plan, err
}

// buildScript gives the DDL that a generation still needs before its cutover.
func (j *job) buildScript(ctx context.Context, next *store.Generation, exists bool) (store.Cutover, store.Script, error) {
	if err := j.projection.CheckModel(j.Model); err != nil {
		return store.Cutover{}, nil, err
	}
	cutover, err := j.planCutover(ctx, next)
	switch {
	case err != nil || next.Indexed:
		return cutover, nil, err
	case exists:
		hasKey, err := store.HasKey(ctx, j.Store, next)
		return cutover, next.IndexScript(hasKey), err
	}
	return cutover, append(j.projection.CreateScript(next), next.IndexScript(false)...), nil
}
