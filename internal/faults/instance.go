//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/ratchet/ratchet/internal/sandbox"
)

// instance is one process of the service, with its own links to the servers.
type instance struct {
	log      string // a file's path
	env      []string
	database *link
	brokers  []*link

	process *sandbox.Process
	pid     int
}

func newInstance(log string, kafka *sandbox.Kafka, postgres *sandbox.Postgres) (i *instance, err error) {
	i = &instance{log: log}
	if i.database, err = newLink(postgres.Addr(), readSome); err != nil {
		return nil, err
	}
	if i.brokers, err = linkBrokers(kafka.Addrs()); err != nil {
		return nil, err
	}
	go i.database.serve()
	var addrs []string
	for _, l := range i.brokers {
		go l.serve()
		addrs = append(addrs, l.addr())
	}
	i.env = connectionEnv(addrs, strings.Replace(postgres.URL(databaseName), postgres.Addr(), i.database.addr(), 1))
	return i, nil
}

// connectionEnv is an instance's whole environment, so every other setting is at its default.
func connectionEnv(brokers []string, url string) []string {
	return []string{"RATCHET_BROKERS=" + strings.Join(brokers, ","), "RATCHET_DATABASE_URL=" + url}
}

func (i *instance) start() error {
	log, err := os.OpenFile(i.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command("/proc/self/exe", "run")
	command.Env, command.Stdout, command.Stderr = i.env, log, log
	if i.process, err = sandbox.Spawn(command); err == nil {
		i.pid = command.Process.Pid
	}
	return err
}

func (i *instance) signal(signal syscall.Signal) error { return syscall.Kill(i.pid, signal) }

func (i *instance) checkAlive() error {
	select {
	case <-i.process.Exited():
		return fmt.Errorf("the instance of %s ended by itself: %v", i.log, i.process.Wait())
	default:
		return nil
	}
}

// stop fails unless the instance exits cleanly on SIGTERM.
func (i *instance) stop() error {
	if err := i.checkAlive(); err != nil {
		return err
	}
	defer time.AfterFunc(30*time.Second, i.process.Kill).Stop()
	if err := errors.Join(i.signal(syscall.SIGTERM), i.process.Wait()); err != nil {
		return fmt.Errorf("stopping the instance of %s: %w", i.log, err)
	}
	return nil
}
