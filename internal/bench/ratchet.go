package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/sandbox"
)

// view is the name of every projection in the benchmark.
const view = "projected"

// live times catching up on a generation that exists and is empty, start-up included.
func (d *dataset) live() trial {
	return trial{ratchetLive, func(ctx context.Context) (result, error) {
		if err := d.migrate(ctx); err != nil {
			return result{}, err
		}
		return d.command(ctx, "run", "--until-caught-up")
	}}
}

// replay times the whole command, against the generation that live filled.
func (d *dataset) replay() trial {
	return trial{ratchetReplay, func(ctx context.Context) (result, error) {
		got, err := d.command(ctx, "replay", view)
		if err != nil {
			return got, err
		}
		return got, d.checkParked(ctx)
	}}
}

func (d *dataset) verify() trial {
	return trial{ratchetVerify, func(ctx context.Context) (result, error) { return d.command(ctx, "verify", view) }}
}

// service runs until ctx ends.
func (d *dataset) service(ctx context.Context) error {
	_, _, err := d.ratchet(ctx, "run")
	return err
}

// migrate starts the projection afresh, with an empty generation.
func (d *dataset) migrate(ctx context.Context) error {
	if err := d.forgetProjection(ctx); err != nil {
		return err
	}
	_, _, err := d.ratchet(ctx, "migrate")
	return err
}

func (d *dataset) forgetProjection(ctx context.Context) error {
	return d.exec(ctx, "DROP SCHEMA IF EXISTS _ratchet CASCADE", "DROP VIEW IF EXISTS "+view)
}

// command times a command on a settled database, and checks the view that it leaves.
func (d *dataset) command(ctx context.Context, args ...string) (result, error) {
	if err := d.settle(ctx); err != nil {
		return result{}, err
	}
	got, _, err := d.ratchet(ctx, args...)
	if err != nil {
		return got, err
	}
	return got, d.check(ctx, view)
}

// checkParked fails unless there is a dead letter for each bad event, and no other.
func (d *dataset) checkParked(ctx context.Context) error {
	_, letters, err := d.ratchet(ctx, "dead-letters", "list", view, "--json")
	if parked := strings.Count(letters, "\n"); err == nil && parked != d.history.flawed {
		err = fmt.Errorf("%d events were parked, but %d were bad", parked, d.history.flawed)
	}
	return err
}

// ratchet runs the command line in a child process, with default settings.
func (d *dataset) ratchet(ctx context.Context, args ...string) (got result, output string, err error) {
	self, err := os.Executable()
	if err != nil {
		return got, "", err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), "RATCHET_BROKERS="+strings.Join(d.brokers, ","), "RATCHET_DATABASE_URL="+d.url,
		shapeVariable+"="+d.workload.shape.name, topicVariable+"="+cmp.Or(d.otherTopic, d.topic), registryVariable+"="+d.registry)
	if d.profile != "" && args[0] != "migrate" && args[0] != "dead-letters" {
		name := notInFileNames.ReplaceAllString(fmt.Sprintf("%s-%d-%s", d.workload.name, d.workload.events, args[0]), "-")
		cmd.Env = append(cmd.Env, profileVariable+"="+filepath.Join(d.profile, name+".pprof"))
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second

	start := time.Now()
	child, err := sandbox.Spawn(cmd)
	if err != nil {
		return got, "", err
	}
	peak := peakMemory(cmd.Process.Pid, child.Exited())
	got = d.timed(time.Since(start))
	got.peakMemory = peak
	if err := child.Wait(); err != nil {
		return got, "", fmt.Errorf("ratchet %s: %w\n%s%s", args[0], err, &stdout, &stderr)
	}
	got.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return got, stdout.String(), nil
}

var notInFileNames = regexp.MustCompile(`\W+`)

// peakMemory follows a process's resident high-water mark until it exits; 0 off
// Linux. The figure that wait reports would include the parent's memory.
func peakMemory(pid int, exited <-chan struct{}) (peak int64) {
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-exited:
			return peak
		case <-tick:
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		var kibibytes int64
		if _, err := fmt.Sscan(line, &kibibytes); err == nil {
			peak = kibibytes << 10
		}
	}
}
