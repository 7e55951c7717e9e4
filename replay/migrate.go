package replay

import (
	"context"
	"slices"

	"github.com/ratchet/ratchet/internal/store"
)

// Migrate does ahead of time all the DDL that a service of this revision
// needs. A first generation is served at once, empty. A higher revision's is
// left for the service to fill and cut over to.
func (s Steward) Migrate(ctx context.Context) error {
	err := s.engine.Lead(ctx, func(ctx context.Context, p *store.Projection) error {
		script, err := s.migration(ctx, p)
		if err != nil {
			return err
		}
		return s.engine.Store.RunDeclared(ctx, s.engine.Model, script)
	})
	if err == nil {
		s.tidy(ctx)
	}
	return err
}

// MigrationSQL gives the statements that Migrate would run for this projection.
func (s Steward) MigrationSQL(ctx context.Context) (string, error) {
	p, err := s.engine.Store.Projection(ctx, s.engine.Model.Name)
	if err != nil {
		return "", err
	}
	script, err := s.migration(ctx, p)
	return script.String(), err
}

func (s Steward) migration(ctx context.Context, p *store.Projection) (store.Script, error) {
	j := s.newJob(Options{})
	j.start(p)
	var drops store.Script
	next, exists := p.NextGeneration(j.Model), false
	for _, g := range p.Generations {
		switch wanted := g.State == store.Building && p.Awaits(j.Model.Revision); {
		case wanted && g.BuiltFrom(j.Model):
			next, exists = g, true
		case wanted, g.IsDue() && p.BridgedAt == nil:
			drops = append(drops, g.DropScript()...)
		}
	}
	if !p.Awaits(j.Model.Revision) {
		return drops, p.CheckModel(j.Model)
	}
	cutover, build, err := j.buildScript(ctx, next, exists)
	switch {
	case err != nil:
		return nil, err
	case j.served != nil || exists: // a view over half a load would look whole
		return slices.Concat(drops, build, cutover.DelegateScript()), nil
	}
	return slices.Concat(drops, build, cutover.Script(), cutover.ServeScript(j.keepPrevious)), nil
}
