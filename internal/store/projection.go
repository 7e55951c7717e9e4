package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/ratchet/ratchet/internal/model"
)

// State is where a generation is in its life.
type State string

// A projection has at most one generation in each state but Expired.
const (
	Building State = "building"
	Served   State = "served"
	Previous State = "previous"
	Expired  State = "expired" // waiting to be dropped
)

// Projection is what the database holds about one projection.
type Projection struct {
	Name           string
	ViewSchema     string
	LastGeneration int
	HeldRevision   int
	Amendments     int64
	BridgedAt      *string
	Generations    []*Generation `gorm:"-"`
}

// Generation is one physical table built from the log.
type Generation struct {
	Projection       string
	Number           int
	Revision         int
	State            State
	Table            string `gorm:"column:table_name"`
	Shape            Shape  `gorm:"serializer:json"`
	Indexed          bool
	DeclaredPolicies []string `gorm:"serializer:json"`
	CarriedUnder     string
	CreatedAt        time.Time
	ExpiresAt        *time.Time
}

// Projection reads a projection's bookkeeping. One that the database does not
// know has no generations, and its view belongs in the current schema.
func (s *Store) Projection(ctx context.Context, name string) (*Projection, error) {
	p := &Projection{Name: name}
	// Generations first: the row read after them is never older than they are.
	err := s.with(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Table("_ratchet.generations").Where("projection = ?", name).Order("number").Find(&p.Generations)
	})
	if err == nil {
		err = s.with(ctx, func(db *gorm.DB) *gorm.DB { return db.Table("_ratchet.projections").Where("name = ?", name).Find(p) })
	}
	if err != nil && !IsMissing(err) {
		return nil, err
	}
	if p.ViewSchema == "" {
		p.ViewSchema, err = value[string](ctx, s, "SELECT coalesce(current_schema(), 'public')")
	}
	return p, err
}

// In gives the generation in a state, or nil.
func (p *Projection) In(state State) *Generation {
	for _, g := range p.Generations {
		if g.State == state {
			return g
		}
	}
	return nil
}

// Awaits reports whether a service of a revision should build it: it is the
// first or a higher one, and was not rolled back from.
func (p *Projection) Awaits(revision int) bool {
	served := p.In(Served)
	return served == nil || revision > max(served.Revision, p.HeldRevision)
}

// IsDue reports whether the generation is to be dropped.
func (g *Generation) IsDue() bool {
	return g.State == Expired || g.State == Previous && time.Now().After(*g.ExpiresAt)
}

// ServedTo gives the served generation, provided that it was built from the model.
func (p *Projection) ServedTo(m *model.Model) (*Generation, error) {
	served := p.In(Served)
	switch {
	case served == nil:
		return nil, obstacle("it has not been built yet: `run` or `replay %s` builds it", p.Name)
	case served.Revision != m.Revision:
		return nil, obstacle("revision %d is served and this binary declares revision %d: use a binary of the served revision", served.Revision, m.Revision)
	}
	return served, p.CheckModel(m)
}

// CheckModel refuses a model that changed under a revision already served.
func (p *Projection) CheckModel(m *model.Model) error {
	served := p.In(Served)
	if served == nil || served.Revision != m.Revision {
		return nil
	}
	if difference := served.Shape.Difference(ShapeOf(m)); len(difference) > 0 {
		return &model.DeclarationError{Faults: []string{fmt.Sprintf("%s changed and is still revision %d; raise Revision to rebuild it with:\n    %s",
			m.Name, m.Revision, strings.Join(difference, "\n    "))}}
	}
	return nil
}

// BuiltFrom reports whether the generation has the model's revision and shape.
func (g *Generation) BuiltFrom(m *model.Model) bool {
	return g.Revision == m.Revision && len(g.Shape.Difference(ShapeOf(m))) == 0
}

// View gives the view's quoted, qualified name.
func (p *Projection) View() string { return quote(p.ViewSchema, p.Name) }

// Relation gives the table's quoted, qualified name.
func (g *Generation) Relation() string { return quote("_ratchet", g.Table) }

// where selects the generation's row of _ratchet.generations.
func (g *Generation) where() string {
	return fmt.Sprintf("projection = %s AND number = %d", literal(g.Projection), g.Number)
}

// Size estimates a generation's rows and bytes, indexes included. Measuring
// would wait behind whoever is indexing the table.
func (s *Store) Size(ctx context.Context, g *Generation) (rows, bytes int64, err error) {
	sizes, err := value[[2]int64](ctx, s, `SELECT ARRAY[
			coalesce(nullif(pg_stat_get_live_tuples(oid), 0), greatest(reltuples, 0)::bigint),
			(SELECT sum(relpages) FROM pg_class WHERE oid IN (c.oid, c.reltoastrelid) OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = c.oid))
			* current_setting('block_size')::bigint]
		FROM pg_class c WHERE oid = to_regclass($1)`, g.Relation())
	return sizes[0], sizes[1], err
}
