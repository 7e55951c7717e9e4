package cmd

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// names checks all the declarations, and gives their names.
func (a *app) names() ([]string, error) {
	models, err := model.Compile(a.Projections...)
	names := make([]string, len(models))
	for i, m := range models {
		names[i] = m.Name
	}
	return names, err
}

// completeNames completes the first argument, or all of them, as a projection's name.
func (a *app) completeNames(all bool) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		names, err := a.names()
		if err != nil || !all && len(args) > 0 {
			names = nil
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// choose gives the declarations that have these names, or all if there are none.
func (a *app) choose(chosen []string) ([]schema.Declaration, error) {
	names, err := a.names()
	if err != nil {
		return nil, err
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return nil, usage("no projection is named %q; there are: %s", name, strings.Join(names, ", "))
		}
	}
	var declarations []schema.Declaration
	for i, name := range names {
		if len(chosen) == 0 || slices.Contains(chosen, name) {
			declarations = append(declarations, a.Projections[i])
		}
	}
	return declarations, nil
}

// withProjector runs work on the named projections, or on all.
func (a *app) withProjector(c *cobra.Command, names []string, work func(*projector.Projector) error) error {
	declarations, err := a.choose(names)
	if err != nil {
		return err
	}
	config, err := a.resolve(c.ErrOrStderr())
	if err == nil && a.Configure != nil {
		err = a.Configure(&config)
	}
	switch {
	case err != nil:
		return usage("%w", err)
	case len(config.Brokers) == 0:
		return usage("set --brokers or RATCHET_BROKERS")
	case config.DatabaseURL == "":
		return usage("set --database-url or RATCHET_DATABASE_URL")
	}
	p, err := projector.New(config, declarations...)
	if err != nil {
		return usage("%w", err)
	}
	defer p.Close()
	a.config = config
	return work(p)
}

// onMany makes c a command on any number of projections.
func (a *app) onMany(c *cobra.Command, work func(*projector.Projector) error) *cobra.Command {
	c.ValidArgsFunction = a.completeNames(true)
	c.RunE = func(c *cobra.Command, names []string) error { return a.withProjector(c, names, work) }
	return c
}

// onOne makes c a command on the projection that its first argument names.
func (a *app) onOne(c *cobra.Command, needs servers, work func(p *projector.Projection, args []string) error) *cobra.Command {
	if c.Args == nil {
		c.Args = cobra.ExactArgs(1)
	}
	c.ValidArgsFunction = a.completeNames(false)
	c.RunE = func(c *cobra.Command, args []string) error {
		return a.withProjector(c, args[:1], func(p *projector.Projector) error {
			ping := p.PingDatabase
			if needs == databaseAndKafka {
				ping = p.Ping
			}
			if err := ping(c.Context()); err != nil {
				return err
			}
			projection, err := p.Projection(args[0])
			if err != nil {
				return err
			}
			a.limitMemory(a.config.ReplayMemory)
			err = work(projection, args[1:])
			if _, named := errors.AsType[*projector.DeclarationError](err); err == nil || named {
				return err
			}
			return fmt.Errorf("%s: %w", args[0], err)
		})
	}
	return c
}

// servers is what a command checks that it can reach, before it starts work that would retry.
type servers int

const (
	database servers = iota
	databaseAndKafka
)

// limitMemory has the garbage collector keep the process within its budget.
func (a *app) limitMemory(budget int) {
	const outsideHeap = 40 << 20 // mostly the binary itself
	if a.ownsProcess && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(max(budget*7/8-outsideHeap, budget/2)))
	}
}
