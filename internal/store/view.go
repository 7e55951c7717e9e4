package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// View is what stands under a projection's name.
type View struct {
	Exists, Ours bool
	Secured      bool // someone else's table with row-level security
	Owner        string
	Dependents   []string
	columns      []Column
}

// ReadView looks at what has a projection's name.
func ReadView(ctx context.Context, q Querier, p *Projection) (*View, error) {
	type relation struct {
		Ours, Secured bool
		Owner         string
		Dependents    []string
		Names, Types  []string
	}
	found, err := collect(ctx, q, pgx.RowToStructByPos[relation], `SELECT
			EXISTS (SELECT FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid
				WHERE tgrelid = c.oid AND pronamespace = to_regnamespace('_ratchet') AND proname = 'read_only'),
			relrowsecurity, relowner::regrole::text,
			ARRAY(SELECT DISTINCT coalesce(r.ev_class::regclass::text, pg_describe_object(classid, objid, 0))
				FROM pg_depend LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
				WHERE refobjid IN (c.oid, c.reltype) AND deptype = 'n' AND r.ev_class IS DISTINCT FROM c.oid),
			ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
			ARRAY(SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2`, p.ViewSchema, p.Name)
	if err != nil || len(found) == 0 {
		return &View{}, err
	}
	r := found[0]
	view := &View{Exists: true, Ours: r.Ours, Secured: r.Secured, Owner: r.Owner, Dependents: r.Dependents}
	for i, name := range r.Names {
		if r.Ours {
			view.columns = append(view.columns, Column{Name: name, Type: r.Types[i]})
		}
	}
	return view, nil
}

// CheckOurs refuses a name that someone else's object has.
func (v *View) CheckOurs(p *Projection) error {
	if v.Exists && !v.Ours {
		return obstacle("%s exists and Ratchet did not make it: rename or drop it, give the projection another Name, or see `import --take-over`", p.View())
	}
	return nil
}

// Cutover is a change of the generation that a view shows.
type Cutover struct {
	Projection *Projection
	View       *View
	Next       *Generation
	// Bridged keeps showing the served generation to snapshots from before the
	// cutover, which would find the next one empty or behind.
	Bridged bool
	// TakeOver renames someone else's table out of the view's way.
	TakeOver bool
}

// TakenOver is appended to the name of a table that gave its name to a view.
const TakenOver = "_before_ratchet"

// Check refuses a cutover that the view's name or dependents rule out.
func (c Cutover) Check() error {
	if err := c.View.CheckOurs(c.Projection); err != nil && !c.TakeOver {
		return err
	}
	served := c.Projection.In(Served)
	if served == nil || len(c.View.Dependents) == 0 {
		return nil
	}
	columns := c.columns()
	for _, old := range served.Shape.Columns {
		kept := slices.ContainsFunc(columns, func(c Column) bool { return c.Name == old.Name })
		if !kept || c.Next.Shape.has(old.Name) && !c.Next.Shape.sameType(served.Shape, old.Name) {
			return obstacle("dropping or retyping column %s recreates the view, and these depend on it: %s. Drop them first, and make them again after the cutover",
				old.Name, strings.Join(c.View.Dependents, ", "))
		}
	}
	return nil
}

// columns keeps the view's order and appends what is new, as CREATE OR REPLACE
// VIEW requires. Going back a revision leaves later columns in place as NULLs.
func (c Cutover) columns() []Column {
	served := c.Projection.In(Served)
	var columns []Column
	for _, current := range c.View.columns {
		if column, ok := c.Next.Shape.column(current.Name); ok {
			columns = append(columns, column)
		} else if served != nil && (c.Next.Revision < served.Revision || !served.Shape.has(current.Name)) {
			columns = append(columns, current)
		}
	}
	for _, column := range c.Next.Shape.Columns {
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (c Cutover) replaceView() string {
	columns := c.columns()
	visible := func(g *Generation) string {
		return "SELECT " + list(columns, func(c Column) string { return g.Shape.as("t", c) + " AS " + quote(c.Name) }) +
			" FROM " + g.Relation() + " t WHERE NOT _ratchet_deleted"
	}
	query := visible(c.Next)
	if c.Bridged {
		serves := fmt.Sprintf("(SELECT _ratchet.serves(%s, %d))", literal(c.Next.Projection), c.Next.Number)
		query += " AND " + serves + " UNION ALL " + visible(c.Projection.In(Served)) + " AND NOT " + serves
	}
	return fmt.Sprintf("SELECT _ratchet.replace_view(%s, %s,\n  %s)", literal(c.Projection.View()), literal(c.Next.Relation()), literal(query))
}

// Script is the cutover's DDL.
func (c Cutover) Script() Script {
	view, next, served := literal(c.Projection.View()), literal(c.Next.Relation()), c.Projection.In(Served)
	var script Script
	if served != nil {
		script = append(script, "SELECT _ratchet.copy_grants("+literal(served.Relation())+", "+next+")")
	}
	if c.TakeOver && c.View.Exists && !c.View.Ours {
		aside := c.Projection.Name + TakenOver
		script = append(script, "ALTER TABLE "+c.Projection.View()+" RENAME TO "+quote(aside), c.replaceView(),
			"SELECT _ratchet.succeed("+literal(quote(c.Projection.ViewSchema, aside))+", "+view+")",
			"GRANT SELECT ON "+c.Projection.View()+" TO "+c.View.Owner)
	} else {
		script = append(script, c.replaceView())
	}
	names := strings.NewReplacer(viewPlaceholder, c.Projection.View(), tablePlaceholder, c.Next.Relation())
	for _, statement := range c.Next.Shape.SQL {
		if strings.Contains(statement, viewPlaceholder) {
			script = append(script, names.Replace(statement))
		}
	}
	script = append(script, "SELECT _ratchet.admit_readers("+view+", "+next+")")
	if c.Bridged {
		script = append(script, "SELECT _ratchet.admit_readers("+view+", "+literal(served.Relation())+")")
	}
	return script
}

func (g *Generation) serveFunction() string { return quote("_ratchet", g.Table+"_serve") }

// DelegateScript wraps this one cutover, and the removal of its bridge, in a
// function that a role with no right to DDL may call.
func (c Cutover) DelegateScript() Script {
	execute := func(statement string) string { return "EXECUTE " + literal(statement) + ";" }
	plain, bridged := c, c
	plain.Bridged, bridged.Bridged = false, c.Projection.In(Served) != nil
	function := c.Next.serveFunction()
	return Script{
		"CREATE OR REPLACE FUNCTION " + function + "(cutover boolean, bridged boolean) RETURNS void LANGUAGE plpgsql SECURITY DEFINER\n" +
			"SET search_path = pg_catalog, " + quote(c.Projection.ViewSchema) + ", pg_temp AS " +
			literal("BEGIN IF bridged THEN\n"+join(bridged.Script(), "\n", execute)+"\nELSIF cutover THEN\n"+join(plain.Script(), "\n", execute)+
				"\nELSE\n"+execute(plain.replaceView())+"\nEND IF; END"),
		"REVOKE ALL ON FUNCTION " + function + " FROM PUBLIC",
	}
}
