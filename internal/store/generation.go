package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/ratchet/ratchet/internal/model"
)

// Placeholders in a declaration's SQL. A statement that names the view runs at each cutover.
const (
	tablePlaceholder = "{{table}}"
	viewPlaceholder  = "{{view}}"
)

// NextGeneration describes the generation that a rebuild would make.
func (p *Projection) NextGeneration(m *model.Model) *Generation {
	const room = 40 // of an identifier's 63 bytes; the rest is for suffixes
	stem := p.Name
	if len(stem) > room {
		stem = fmt.Sprintf("%s_%08x", strings.ToValidUTF8(stem[:room-9], ""), uint32(xxh3.HashString(stem)))
	}
	number := p.LastGeneration + 1
	return &Generation{
		Projection: p.Name, Number: number, Revision: m.Revision, State: Building,
		Table: fmt.Sprintf("%s_g%d", stem, number), Shape: ShapeOf(m),
	}
}

// CreateScript makes a generation's table, without indexes, and records it.
func (p *Projection) CreateScript(g *Generation) Script {
	shape, _ := json.Marshal(g.Shape) // strings and booleans only
	return Script{
		fmt.Sprintf("INSERT INTO _ratchet.projections (name, view_schema, last_generation) VALUES (%s, %s, %d)\n"+
			"  ON CONFLICT (name) DO UPDATE SET last_generation = excluded.last_generation", literal(p.Name), literal(p.ViewSchema), g.Number),
		fmt.Sprintf("INSERT INTO _ratchet.generations (projection, number, revision, state, table_name, shape)\n"+
			"  VALUES (%s, %d, %d, 'building', %s, %s)", literal(p.Name), g.Number, g.Revision, literal(g.Table), literal(string(shape))),
		"CREATE TABLE " + g.Relation() + " (\n  " + strings.Join(g.Shape.definitions(), ",\n  ") + "\n)",
		"SELECT _ratchet.adopt(" + literal(g.Relation()) + ", '_ratchet.projections')",
	}
}

func (s Shape) definitions() []string {
	// The view tests _ratchet_deleted on every row, which is cheapest in first place.
	definitions := []string{
		"_ratchet_deleted boolean NOT NULL", "_ratchet_tombstoned boolean NOT NULL",
		"_ratchet_stream integer NOT NULL", "_ratchet_offset bigint NOT NULL",
	}
	var checks []string
	for _, c := range s.Columns {
		definitions = append(definitions, quote(c.Name)+" "+c.Type)
		if c.NotNull && !slices.Contains(s.Key, c.Name) {
			checks = append(checks, "CHECK (_ratchet_deleted OR "+quote(c.Name)+" IS NOT NULL)")
		}
	}
	for _, check := range s.Checks {
		checks = append(checks, "CONSTRAINT "+quote(check.Name)+" CHECK (_ratchet_deleted OR ("+check.Expression+"))")
	}
	definitions = append(definitions, "_ratchet_version bytea NOT NULL", "_ratchet_tombstone_stream integer", "_ratchet_tombstone_offset bigint")
	return append(definitions, checks...)
}

func addKey(relation string, key []string) string {
	return "ALTER TABLE " + relation + " ADD PRIMARY KEY (" + columnList("", key) + ")"
}

// IndexScript completes a generation: its indexes, then the declaration's SQL.
func (g *Generation) IndexScript(hasKey bool) Script {
	var script Script
	if !hasKey {
		script = append(script, addKey(g.Relation(), g.Shape.Key))
	}
	for _, index := range g.Shape.Indexes {
		script = append(script, "CREATE INDEX ON "+g.Relation()+" "+index)
	}
	for _, statement := range g.Shape.SQL {
		if !strings.Contains(statement, viewPlaceholder) {
			script = append(script, strings.ReplaceAll(statement, tablePlaceholder, g.Relation()))
		}
	}
	return append(script, "UPDATE _ratchet.generations SET indexed = true, declared_policies = _ratchet.policies("+
		literal(g.Relation())+")\n  WHERE "+g.where())
}

// Create makes a generation's table. It tries the indexes and the declaration's
// SQL on the empty table, so that a mistake there does not cost a whole build.
func (s *Store) Create(ctx context.Context, p *Projection, g *Generation, m *model.Model) error {
	err := s.Transact(ctx, func(tx *Tx) error {
		trial := slices.Concat(p.CreateScript(g), Script{"SAVEPOINT trial"}, g.IndexScript(false))
		if err := tx.Run(ctx, trial); err != nil {
			return err
		}
		if _, err := OpenTable(ctx, tx, g, m); err != nil {
			return err
		}
		tx.queue("ROLLBACK TO trial")
		return nil
	})
	return blameDeclaration(err, m)
}

// RunDeclared runs, as one transaction, a script made from a declaration.
func (s *Store) RunDeclared(ctx context.Context, m *model.Model, script Script) error {
	return blameDeclaration(s.Run(ctx, script), m)
}

// blameDeclaration tells SQL that can never work from the surroundings' faults.
func blameDeclaration(err error, m *model.Model) error {
	if code := sqlState(err); !IsDenied(err) && (strings.HasPrefix(code, "42") || strings.HasPrefix(code, "0A") || IsRejected(err)) {
		return &model.DeclarationError{Faults: []string{m.Name + ": PostgreSQL refuses the table: " + rejection(err)}}
	}
	return needsOwner(err)
}

// Index completes a generation that was loaded without indexes.
func (s *Store) Index(ctx context.Context, g *Generation) error {
	err := s.Transact(ctx, func(tx *Tx) error {
		hasKey, err := HasKey(ctx, tx, g)
		if err != nil {
			return err
		}
		tx.planForIndexes()
		return tx.Run(ctx, g.IndexScript(hasKey))
	})
	g.Indexed = err == nil
	return needsOwner(err)
}

// Analyze gives the planner statistics before the first reader needs them.
func (s *Store) Analyze(ctx context.Context, g *Generation) error {
	return s.Transact(ctx, func(tx *Tx) error {
		// A small sample is enough to plan on, and autovacuum refines it.
		tx.set("default_statistics_target", "10")
		return tx.Run(ctx, Script{"ANALYZE (SKIP_LOCKED) " + g.Relation()})
	})
}

// HasKey reports whether a generation has its primary key yet.
func HasKey(ctx context.Context, q Querier, g *Generation) (bool, error) {
	return value[bool](ctx, q, "SELECT true FROM pg_index WHERE indrelid = $1::regclass AND indisprimary", g.Relation())
}

// DropScript removes a generation with its checkpoints and the dead letters that it holds.
func (g *Generation) DropScript() Script {
	return Script{
		"DROP TABLE IF EXISTS " + g.Relation(),
		"DROP FUNCTION IF EXISTS " + g.serveFunction(),
		fmt.Sprintf("DELETE FROM _ratchet.dead_letters WHERE projection = %s AND held_by = %d", literal(g.Projection), g.Number),
		"DELETE FROM _ratchet.generations WHERE " + g.where(),
	}
}

// Expire marks a generation that is not served for dropping.
func (s *Store) Expire(ctx context.Context, g *Generation) error {
	return s.Transact(ctx, func(tx *Tx) error {
		tx.queue("UPDATE _ratchet.generations SET state = 'expired' WHERE state <> 'served' AND " + g.where())
		return nil
	})
}

// Drop removes an expired generation.
func (s *Store) Drop(ctx context.Context, g *Generation) error {
	return needsOwner(s.Transact(ctx, func(tx *Tx) error {
		tx.queue("SELECT _ratchet.expect((SELECT state = 'expired' FROM _ratchet.generations WHERE "+g.where()+" FOR UPDATE), $1)", codeSuperseded)
		return tx.Run(ctx, g.DropScript())
	}))
}
