package cmd_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/schema"
)

// as gives a command line that connects by another URL.
func as(w *world.World, url string, declaration schema.Declaration) *world.Binary {
	other := *w
	other.DB = url
	return other.Binary(declaration)
}

// owner makes a role that is no superuser, and takes every right to DDL from all others.
func owner(w *world.World) (name, url string) {
	name, url = w.Role("")
	database := w.SQL("SELECT current_database()")[0]
	w.SQL(fmt.Sprintf("REVOKE CREATE, TEMPORARY ON DATABASE %s FROM PUBLIC; GRANT CREATE, TEMPORARY ON DATABASE %[1]s TO %s; GRANT CREATE ON SCHEMA public TO %[2]s", database, name))
	return name, url
}

func TestAfterMigrateTheServiceNeedsNoDDL(t *testing.T) {
	t.Parallel()
	for _, printed := range []bool{false, true} {
		t.Run(fmt.Sprint("printed ", printed), func(t *testing.T) {
			t.Parallel()
			w := world.New(t, 1)
			ownerName, ownerURL := owner(w)
			writer, writerURL := w.Role("")
			migrate := func(declaration schema.Declaration) {
				assert.Contains(t, as(w, writerURL, declaration).Exits(1, "run", "--until-caught-up").Stderr, "migrate")
				if !printed {
					as(w, ownerURL, declaration).Run("migrate", "--grant-to", writer)
					return
				}
				tables := w.SQL("SELECT count(*) FROM pg_tables")
				sql := as(w, ownerURL, declaration).Run("migrate", "--grant-to", writer, "--print").Stdout
				w.Expect("SELECT count(*) FROM pg_tables", tables...)
				w.SQL("SET ROLE " + ownerName + "; " + sql)
			}
			w.Fill(600, 1, 1)
			w.Send("x", "{")
			migrate(items.First(w.Topic))
			as(w, ownerURL, items.First(w.Topic)).Run("migrate")
			service := as(w, writerURL, items.First(w.Topic)).Start("run")
			w.Await("SELECT count(*) FROM items", "600")

			// Whoever replays, the service can write the new generation.
			w.First().Run("replay", "items")
			as(w, ownerURL, items.First(w.Topic)).Run("replay", "items")
			w.Put("a", 1, "York")
			w.Await("SELECT count(*) FROM items", "601")
			service.Interrupt(0)

			migrate(items.Second(w.Topic))
			w.Expect("SELECT count(*) FROM items", "601")
			second := as(w, writerURL, items.Second(w.Topic))
			second.CatchUp()
			w.Expect("SELECT count(length), pg_get_viewdef('items') LIKE '%UNION%' FROM items", "601 f")
			second.Run("dead-letters", "retry", "items", "--all")
			second.Run("erase", "items", "a")
			second.Parked("0:600 malformed")
		})
	}
}

// tenanted is a revision in which a tenant sees the rows that bear its role's name.
func tenanted[Row any](declaration schema.Projection[Row], tenants string) schema.Projection[Row] {
	declaration.SQL = []string{
		"ALTER TABLE {{table}} ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY own ON {{table}} FOR SELECT USING (name = current_user)",
		"GRANT SELECT ON {{view}} TO " + tenants,
	}
	return declaration
}

func TestATenantNeverReadsAnothersRows(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	_, ownerURL := owner(w)
	tenants, _ := w.Role("")
	acme, _ := w.Role("IN ROLE " + tenants)
	w.Put("mine", 1, acme)
	w.Put("theirs", 1, "globex")
	first, second := as(w, ownerURL, tenanted(items.First(w.Topic), tenants)), as(w, ownerURL, tenanted(items.Second(w.Topic), tenants))
	first.CatchUp()

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, begin := range []string{"BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(0.03)"} {
		conn := w.Session("SET ROLE " + acme)
		readers.Go(func() {
			for ok := true; ok && ctx.Err() == nil; {
				_, beginErr := world.Query(conn, begin)
				rows, err := world.Query(conn, "SELECT id FROM items")
				_, endErr := world.Query(conn, "COMMIT; SELECT pg_sleep(0.001)")
				ok = assert.Equal(t, []string{"mine"}, rows, "%v %v %v", beginErr, err, endErr)
			}
		})
	}
	first.Run("replay", "items")
	first.Run("rollback", "items")
	second.CatchUp()
	first.Run("rollback", "items")
	first.Run("verify", "items")

	_, err := world.Query(w.Connect(), "SET ROLE "+acme+"; SELECT * FROM "+w.Table("served"))
	assert.ErrorContains(t, err, "permission denied")
}

func TestACutoverNeverDropsAPolicy(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	tenant, _ := w.Role("")
	w.Put("mine", 1, tenant)
	w.Put("theirs", 1, "globex")
	plain := w.First()
	plain.CatchUp()
	secured := tenanted(items.Second(w.Topic), tenant)
	w.Binary(secured).CatchUp()
	assert.Contains(t, plain.Exits(3, "rollback", "items").Stderr, "ROW LEVEL SECURITY")

	const byHand = "CREATE POLICY fresh ON %s AS RESTRICTIVE USING (version > 0)"
	w.SQL(fmt.Sprintf(byHand, w.Table("served")))
	assert.Contains(t, w.Binary(secured).Exits(3, "replay", "items", "--trust-log").Stderr, "POLICY fresh")
	secured.Revision, secured.SQL = 3, append(secured.SQL, fmt.Sprintf(byHand, "{{table}}"))
	w.Binary(secured).CatchUp()
	w.Expect("SET ROLE "+tenant+"; SELECT id FROM items", "mine")
}

func TestAWriterThatPoliciesWouldBlindIsRefused(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	writer, writerURL := w.Role("")
	declaration := tenanted(items.First(w.Topic), "PUBLIC")
	w.Binary(declaration).Run("migrate", "--grant-to", writer)
	w.Fill(600, 1, 1)
	catchingUp := as(w, writerURL, declaration).Start("run", "--until-caught-up")
	catchingUp.AwaitLog("row-level security")
	w.SQL("ALTER ROLE " + writer + " BYPASSRLS")
	catchingUp.Exits(0)
	require.Equal(t, []string{"600"}, w.SQL("SELECT count(*) FROM items"))
}
