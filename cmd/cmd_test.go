package cmd_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// offline runs a command that must not get as far as connecting.
func offline(t *testing.T, declaration schema.Declaration, args ...string) (code int, output string) {
	var out bytes.Buffer
	code = cmd.Program{Projections: []schema.Declaration{declaration}}.Run(t.Context(), args, &out, &out)
	return code, out.String()
}

func TestWrongUsageExits2AndNamesTheCause(t *testing.T) {
	t.Parallel()
	for cause, args := range map[string][]string{
		`unknown command "rerun"`:          {"rerun"},
		"unknown flag: --fast":             {"replay", "items", "--fast"},
		"accepts 1 arg":                    {"replay"},
		`"things"; there are: items`:       {"replay", "things"},
		"[keep-newer trust-log]":           {"replay", "items", "--keep-newer", "--trust-log"},
		"RATCHET_BROKERS":                  {"run"},
		"RATCHET_DATABASE_URL":             {"run", "--brokers", "127.0.0.1:1"},
		"at least 64 MiB":                  {"run", "--brokers", "127.0.0.1:1", "--database-url", "host=127.0.0.1 port=1", "--memory", "1MiB"},
		"not a valid PostgreSQL":           {"run", "--brokers", "127.0.0.1:1", "--database-url", "postgres://u:se cret%@/"},
		"--fail-on-parked needs":           {"run", "--brokers", "127.0.0.1:1", "--database-url", "host=127.0.0.1 port=1", "--fail-on-parked"},
		"one of list, show, retry":         {"dead-letters"},
		"missing [partition topic]":        {"exclude", "items", "--offsets", "1-2"},
		`--log-level "loud" is not one of`: {"status", "--log-level", "loud"},
	} {
		code, output := offline(t, items.First("items"), args...)
		assert.Equal(t, 2, code, args)
		assert.Contains(t, output, cause)
		assert.NotContains(t, output, "cret")
	}
}

func TestAFaultyDeclarationExits2WithEveryFault(t *testing.T) {
	t.Parallel()
	type faulty struct{ Name string }
	code, output := offline(t, schema.Projection[faulty]{}, "run")
	assert.Equal(t, 2, code)
	for _, fault := range []string{"Topic", "key", "version"} {
		assert.Contains(t, output, fault)
	}
}

func TestEveryFlagHasAVariableAndTheFlagWins(t *testing.T) {
	w := world.New(t, 1)
	w.Send("a", "{")
	t.Setenv("RATCHET_UNTIL_CAUGHT_UP", "true")
	t.Setenv("RATCHET_FAIL_ON_PARKED", "1")
	assert.Contains(t, w.First().Exits(1, "run").Stderr, "1 dead letter")
	w.First().Run("run", "--fail-on-parked=false")
	t.Setenv("RATCHET_MEMORY", "plenty")
	assert.Contains(t, w.First().Exits(2, "run").Stderr, "RATCHET_MEMORY")
}

func TestStatus(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	ratchet := w.First()
	assert.Equal(t, projector.NotBuilt, ratchet.Status().State)
	ratchet.Parked()
	w.Expect("SELECT to_regnamespace('_ratchet')", "NULL")

	ratchet.CatchUp()
	assert.Equal(t, projector.NoWriter, ratchet.Status().State)
	w.Send("a", "{")
	ratchet.CatchUp()
	w.In(1).Put("b", 1, "Hull")
	status := ratchet.Status()
	assert.Equal(t, projector.Degraded, status.State)
	assert.Equal(t, map[string]int{"malformed": 1}, status.DeadLettersByReason)
	assert.Equal(t, []projector.Partition{{Topic: w.Topic, Checkpoint: 1, End: 1}, {Topic: w.Topic, Partition: 1, End: 1, Lag: 1}}, status.Partitions)
	require.Len(t, status.Generations, 1)
	assert.Regexp(t, `(?s)items: degraded\n.*NO WRITER.*lag +1 event.*1 \(1 malformed\).*generation 1 +served`, ratchet.Run("status").Stdout)
}

func TestUsersTextCannotControlTheTerminal(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	ratchet := w.First()
	const hostile = "\x1b[2J\u202e\r"
	w.Put(hostile, 1, "York")
	w.Send(hostile, hostile)
	ratchet.CatchUp()
	w.Trim()
	for _, output := range []world.Output{
		ratchet.Run("inspect", "items"), ratchet.Run("dead-letters", "list", "items"), ratchet.Run("dead-letters", "show", "items", "--all"),
		ratchet.Exits(3, "verify", "items"), ratchet.Exits(3, "replay", "items"),
	} {
		assert.NotRegexp(t, "[\x1b\u202e\r]", output.Stdout+output.Stderr)
	}
}
