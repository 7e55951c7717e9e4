// Package exampletest gives servers to the programs in examples/ and to Example functions.
package exampletest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/projector"
)

// Servers is an empty database and a broker.
type Servers struct {
	DatabaseURL string
	Broker      *testenv.Broker

	t testing.TB
}

// Start gives a test its servers. The broker is always in-process: examples fix
// their topics' names, so they cannot share one.
func Start(t testing.TB, topics ...string) *Servers {
	t.Helper()
	partitions := map[string]int32{}
	for _, topic := range topics {
		partitions[topic] = 1
	}
	broker, err := sandbox.StartBroker(partitions)
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	return &Servers{testenv.Database(t), testenv.Connect(t, broker.Addrs()), t}
}

// ForExample is [Start] for an Example function, which has no test. Failures panic.
func ForExample(topics ...string) (servers *Servers, stop func()) {
	t := new(example)
	return Start(t, topics...), t.finish
}

// Config points a Projector at the servers, and silences it.
func (s *Servers) Config() projector.Config {
	return projector.Config{Brokers: s.Broker.Addrs, DatabaseURL: s.DatabaseURL, Logger: hclog.NewNullLogger()}
}

// Env points a command line at the servers.
func (s *Servers) Env() []string {
	return []string{"RATCHET_BROKERS=" + s.Broker.Addrs[0], "RATCHET_DATABASE_URL=" + s.DatabaseURL}
}

// Publish publishes events that have no record key.
func (s *Servers) Publish(topic string, events ...string) {
	s.t.Helper()
	for _, event := range events {
		s.Broker.Produce(&kgo.Record{Topic: topic, Value: []byte(event)})
	}
}

// Query is [testenv.Query] on the database.
func (s *Servers) Query(sql string) []string {
	s.t.Helper()
	return testenv.Query(s.t, s.DatabaseURL, sql)
}

// example is as much of a test as testenv needs.
type example struct {
	testing.TB
	cleanups []func()
}

func (*example) Helper()                           {}
func (*example) Name() string                      { return "Example" }
func (*example) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (e *example) Cleanup(cleanup func())          { e.cleanups = append(e.cleanups, cleanup) }

func (e *example) finish() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
}
