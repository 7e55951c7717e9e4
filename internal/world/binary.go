package world

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// Binary is the command line of one declaration, run within the test's process.
type Binary struct {
	world   *World
	program cmd.Program
	flags   []string
}

// Output is what a command printed.
type Output struct{ Stdout, Stderr string }

// Binary makes a command line that always gets some flags.
func (w *World) Binary(declaration schema.Declaration, flags ...string) *Binary {
	connect := []string{"--brokers", strings.Join(w.Kafka.Addrs, ","), "--database-url", w.DB}
	return &Binary{w, cmd.Program{Projections: []schema.Declaration{declaration}}, append(connect, flags...)}
}

// First is the command line of revision 1.
func (w *World) First(flags ...string) *Binary { return w.Binary(items.First(w.Topic), flags...) }

// Run runs a command, which has to succeed.
func (b *Binary) Run(args ...string) Output {
	b.world.T.Helper()
	return b.Exits(0, args...)
}

// CatchUp runs until caught up.
func (b *Binary) CatchUp() Output {
	b.world.T.Helper()
	return b.Run("run", "--until-caught-up")
}

// Exits runs a command and checks its exit code.
func (b *Binary) Exits(want int, args ...string) Output {
	b.world.T.Helper()
	return b.Start(args...).Exits(want)
}

// Status gives the projection's status.
func (b *Binary) Status() projector.Status {
	var statuses []projector.Status
	require.NoError(b.world.T, json.Unmarshal([]byte(b.Run("status", "--json").Stdout), &statuses))
	return statuses[0]
}

// AwaitStatus waits until the status satisfies a condition, and returns it.
func (b *Binary) AwaitStatus(holds func(projector.Status) bool) projector.Status {
	b.world.T.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(50 * time.Millisecond) {
		status := b.Status()
		if holds(status) {
			return status
		}
		require.True(b.world.T, time.Now().Before(deadline), "the status stays %+v", status)
	}
}

// Parked checks the dead letters, which read "partition:offset reason".
func (b *Binary) Parked(want ...string) {
	b.world.T.Helper()
	got := []string{}
	for line := range strings.Lines(b.Run("dead-letters", "list", b.program.Projections[0].Spec().Name, "--json").Stdout) {
		var letter struct {
			Partition, Offset int
			Reason            string
		}
		require.NoError(b.world.T, json.Unmarshal([]byte(line), &letter))
		got = append(got, fmt.Sprintf("%d:%d %s", letter.Partition, letter.Offset, letter.Reason))
	}
	require.ElementsMatch(b.world.T, want, got)
}

// Command is a command that is running.
type Command struct {
	world          *World
	args           []string
	interrupt      context.CancelFunc
	done           chan struct{}
	code           int
	stdout, stderr lockedBuffer
}

// Start starts a command, which is interrupted when the test ends.
func (b *Binary) Start(args ...string) *Command {
	ctx, interrupt := context.WithCancel(context.Background())
	c := &Command{world: b.world, args: args, interrupt: interrupt, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.code = b.program.Run(ctx, slices.Concat(args, b.flags), &c.stdout, io.MultiWriter(&c.stderr, b.world.T.Output()))
	}()
	b.world.T.Cleanup(func() { interrupt(); <-c.done })
	return c
}

// Exits waits for the command, and checks its exit code.
func (c *Command) Exits(want int) Output {
	t := c.world.T
	t.Helper()
	select {
	case <-c.done:
	case <-time.After(Patience):
		require.FailNow(t, "the command does not end", "%q", c.args)
	}
	require.Equal(t, want, c.code, "the exit code of %q", c.args)
	return Output{c.stdout.String(), c.stderr.String()}
}

// Interrupt interrupts the command, and checks its exit code.
func (c *Command) Interrupt(want int) Output {
	c.world.T.Helper()
	c.interrupt()
	return c.Exits(want)
}

// AwaitLog waits until the command has logged some text.
func (c *Command) AwaitLog(text string) {
	c.world.T.Helper()
	require.Eventually(c.world.T, func() bool { return strings.Contains(c.stderr.String(), text) }, Patience, 5*time.Millisecond, "%q never logs %q", c.args, text)
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Executable is a real binary of one revision of [items].
type Executable struct {
	world *World
	path  string
}

// Build compiles a binary.
func (w *World) Build(revision int) *Executable {
	path := filepath.Join(w.T.TempDir(), "service")
	out, err := exec.CommandContext(w.T.Context(), "go", "build", "-o", path, fmt.Sprint("-ldflags=-s -w -X main.revision=", revision),
		"github.com/ratchet/ratchet/internal/world/testdata/service").CombinedOutput()
	require.NoError(w.T, err, "%s", out)
	return &Executable{w, path}
}

// Process is a running Executable.
type Process struct {
	*sandbox.Process
	Cmd    *exec.Cmd
	stderr lockedBuffer
}

// Start starts a process, which is killed when the test ends.
func (e *Executable) Start(args ...string) *Process {
	w := e.world
	p := &Process{Cmd: exec.Command(e.path, args...)}
	p.Cmd.Env = append(os.Environ(), "TOPIC="+w.Topic, "RATCHET_DATABASE_URL="+w.DB, "RATCHET_BROKERS="+strings.Join(w.Kafka.Addrs, ","))
	p.Cmd.Stderr = io.MultiWriter(&p.stderr, w.T.Output())
	var err error
	p.Process, err = sandbox.Spawn(p.Cmd)
	require.NoError(w.T, err)
	w.T.Cleanup(p.Kill)
	return p
}

// Log gives what the process has logged so far.
func (p *Process) Log() string { return p.stderr.String() }
