package testenv

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ratchet/ratchet/internal/sandbox"
)

// patience bounds every wait for a broker.
const patience = time.Minute

// Broker is a test's handle on Kafka. Its methods fail the test on any error.
type Broker struct {
	Addrs []string
	Admin *kadm.Client

	t        testing.TB
	fake     *sandbox.Broker // nil on Apache Kafka
	options  []kgo.Opt
	producer *kgo.Client
}

// fakes holds a broker for each top-level test, because kfake can only compact all its topics at once.
var fakes struct {
	sync.Mutex
	byTest map[string]*sandbox.Broker
}

// Kafka connects to RATCHET_TEST_BROKERS if that is set, and otherwise to an
// in-process broker that the test shares with its subtests.
func Kafka(t testing.TB) *Broker {
	t.Helper()
	if outside := os.Getenv("RATCHET_TEST_BROKERS"); outside != "" {
		return Connect(t, strings.Split(outside, ","))
	}
	test, _, _ := strings.Cut(t.Name(), "/")
	fakes.Lock()
	defer fakes.Unlock()
	if fakes.byTest == nil {
		fakes.byTest = map[string]*sandbox.Broker{}
	}
	if fakes.byTest[test] == nil {
		fakes.byTest[test] = startFake(t)
	}
	b := Connect(t, fakes.byTest[test].Addrs())
	b.fake = fakes.byTest[test]
	return b
}

func startFake(t testing.TB, options ...kfake.Opt) *sandbox.Broker {
	t.Helper()
	fake, err := sandbox.StartBroker(nil, options...)
	require.NoError(t, err)
	stopAtExit(func() error { fake.Close(); return nil })
	return fake
}

// Connect returns a handle on brokers that the test started itself.
func Connect(t testing.TB, addrs []string, options ...kgo.Opt) *Broker {
	t.Helper()
	b := &Broker{Addrs: addrs, t: t, options: options}
	b.producer = b.Client()
	b.Admin = kadm.NewClient(b.producer)
	return b
}

// Client returns a client that is closed when the test ends. Unless an option
// says otherwise, it produces each record to the partition that the record names.
func (b *Broker) Client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client := b.newClient(options...)
	b.t.Cleanup(client.Close)
	return client
}

func (b *Broker) newClient(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(b.Addrs...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestRetries(int(patience / (50 * time.Millisecond))),
		kgo.DisableClientMetrics(),
	}, b.options, options)...)
	require.NoError(b.t, err)
	return client
}

// Produce publishes the records, each to its Topic and Partition, and fills in their offsets.
func (b *Broker) Produce(records ...*kgo.Record) {
	b.t.Helper()
	b.produce(b.producer, records)
}

func (b *Broker) produce(client *kgo.Client, records []*kgo.Record) {
	b.t.Helper()
	for _, record := range records {
		record.Context = nil // left over if the record was published before
	}
	require.NoError(b.t, client.ProduceSync(b.context(), records...).FirstErr())
}

// context bounds one call. Unlike the test's own, it works in cleanups.
func (b *Broker) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	b.t.Cleanup(cancel)
	return ctx
}

// await retries until attempt succeeds: Apache Kafka acknowledges many changes before they show.
func (b *Broker) await(what string, attempt func() error) {
	b.t.Helper()
	deadline := time.Now().Add(patience)
	err := attempt()
	for err != nil && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
		err = attempt()
	}
	require.NoError(b.t, err, "waiting for %s", what)
}
