package exampletest

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

const asProgram = "EXAMPLETEST_RUN_MAIN"

// Main is the TestMain of a main package. It lets the test binary stand in for the program.
func Main(m *testing.M, main func()) {
	if os.Getenv(asProgram) == "" {
		testenv.Main(m)
	}
	main()
	os.Exit(0)
}

// Command prepares a run of the program that [Main] was given.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	return cmd
}

// Command prepares a run of the program on the servers.
func (s *Servers) Command(args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := Command(s.t, args...)
	cmd.Env = append(cmd.Env, s.Env()...)
	return cmd
}

// Run runs the program on the servers, and requires that it succeed.
func (s *Servers) Run(args ...string) string {
	s.t.Helper()
	return Output(s.t, s.Command(args...))
}

// Output requires that cmd succeed, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return string(stdout)
}

// Background is a process that a test talks to.
type Background struct {
	*sandbox.Process
	t      testing.TB
	cmd    *exec.Cmd
	output transcript
}

// Spawn starts cmd. It is interrupted when the test ends, if it is still running.
func Spawn(t testing.TB, cmd *exec.Cmd) *Background {
	t.Helper()
	b := &Background{t: t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &b.output, &b.output
	var err error
	b.Process, err = sandbox.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { _ = b.Signal(os.Interrupt) })
	return b
}

// Signal sends a signal, and waits for the process to end.
func (b *Background) Signal(signal os.Signal) error {
	_ = b.cmd.Process.Signal(signal) // fails only if it has ended already
	defer time.AfterFunc(time.Minute, b.Kill).Stop()
	return b.Wait()
}

// Output is both streams so far.
func (b *Background) Output() string { return b.output.String() }

// Await waits for output that matches a pattern, and returns the last group of the match.
func (b *Background) Await(pattern string) string {
	b.t.Helper()
	wanted, deadline := regexp.MustCompile(pattern), time.After(5*time.Minute)
	for over := false; ; {
		if match := wanted.FindStringSubmatch(b.Output()); match != nil {
			return match[len(match)-1]
		}
		require.False(b.t, over, "no %q in the output:\n%s", pattern, b.Output())
		select {
		case <-b.Exited():
			over = true
		case <-deadline:
			over = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
