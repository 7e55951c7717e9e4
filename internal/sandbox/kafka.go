package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Kafka is an Apache Kafka cluster run by scripts/kafka, so it needs a checkout,
// Java and Maven. It stops when this program ends, at the latest.
type Kafka struct {
	script, dir string
	env         []string
	addrs       []string
}

var brokersExport = regexp.MustCompile(`RATCHET_TEST_BROKERS=(\S+)`)

// StartKafka starts an empty cluster on free ports. Its brokers have ids from 1.
// With three, topics have three replicas by default and any one broker may fail.
// Each option is a broker's "name=value" or, if it starts with a dash, for the
// JVM, in place of the script's small heap and quick start.
func StartKafka(ctx context.Context, brokers int, options ...string) (*Kafka, error) {
	var jvmOptions []string
	start := []string{"start", strconv.Itoa(brokers)}
	for _, option := range options {
		if strings.HasPrefix(option, "-") {
			jvmOptions = append(jvmOptions, option)
		} else {
			start = append(start, option)
		}
	}
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("find scripts/kafka: %w", err)
	}
	dir, err := os.MkdirTemp("", "ratchet-kafka-")
	if err != nil {
		return nil, err
	}
	k := &Kafka{
		script: filepath.Join(filepath.Dir(strings.TrimSpace(string(goMod))), "scripts", "kafka"),
		dir:    dir,
		env: append(os.Environ(), "RATCHET_KAFKA_DIR="+dir, "RATCHET_KAFKA_OWNER="+strconv.Itoa(os.Getpid()),
			"RATCHET_KAFKA_JVM="+strings.Join(jvmOptions, " "), "RATCHET_TEST_BROKERS="),
	}
	exports, err := k.run(ctx, start...)
	if err != nil {
		return nil, errors.Join(err, k.Stop())
	}
	k.addrs = strings.Split(brokersExport.FindStringSubmatch(exports)[1], ",")
	return k, nil
}

// Addrs are the brokers' plain listeners, in order of id.
func (k *Kafka) Addrs() []string { return k.addrs }

// Kill ends a broker with kill -9.
func (k *Kafka) Kill(id int) error {
	_, err := k.run(context.Background(), "kill", strconv.Itoa(id))
	return err
}

// Restart brings a broker back with its data and ports, and waits until it serves.
func (k *Kafka) Restart(ctx context.Context, id int) error {
	_, err := k.run(ctx, "restart", strconv.Itoa(id))
	return err
}

// Tool runs one of Kafka's own tools, such as "consumer-groups", and returns its output.
func (k *Kafka) Tool(ctx context.Context, name string, args ...string) (string, error) {
	return k.run(ctx, append([]string{"tool", name}, args...)...)
}

// Stop ends the cluster and deletes its data.
func (k *Kafka) Stop() error {
	_, err := k.run(context.Background(), "stop")
	return errors.Join(err, os.RemoveAll(k.dir))
}

// Command prepares any call of scripts/kafka on this cluster.
func (k *Kafka) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, k.script, args...)
	cmd.Env = k.env
	return cmd
}

func (k *Kafka) run(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := k.Command(ctx, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/kafka %s: %w: %s%s", args[0], err, output, &stderr)
	}
	return string(output), nil
}
