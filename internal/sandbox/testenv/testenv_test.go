package testenv_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestQueryReturnsTheLastStatementsRows(t *testing.T) {
	rows := testenv.Query(t, testenv.Database(t), `SELECT 1; SELECT 'é', NULL, '', to_timestamp(0)`)
	assert.Equal(t, []string{"é NULL  1970-01-01 00:00:00+00"}, rows)
}

func record(topic, key, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
}

// committed returns the values that a reader of partition 0 sees.
func committed(t *testing.T, b *testenv.Broker, topic string) (values []string) {
	t.Helper()
	b.Produce(record(topic, "end", "end"))
	client := b.Client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeTopics(topic))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Key) == "end" {
				return values
			}
			if string(r.Key) != "filler" {
				values = append(values, string(r.Value))
			}
		}
	}
}

func TestTransactions(t *testing.T) {
	b := testenv.Kafka(t)
	topic := b.Topic(1)
	kept, dropped := b.Transaction(), b.Transaction()
	kept.Produce(record(topic, "a", "kept"))
	dropped.Produce(record(topic, "a", "dropped"))
	kept.Commit()
	dropped.Abort()
	ends, err := b.Admin.ListCommittedOffsets(t.Context(), topic)
	require.NoError(t, err)
	assert.EqualValues(t, 4, ends[topic][0].Offset)
	assert.Equal(t, []string{"kept"}, committed(t, b, topic))
}

func TestCompact(t *testing.T) {
	b := testenv.Kafka(t)
	topic := b.Topic(2, "cleanup.policy=compact")
	for _, r := range []string{"a1", "b1", "a2"} {
		b.Produce(record(topic, r[:1], r))
	}
	b.Compact(topic)
	b.Produce(record(topic, "b", "b2"))
	b.Produce(record(topic, "c", "c1"))
	b.Compact(topic)
	assert.Equal(t, []string{"a2", "b2", "c1"}, committed(t, b, topic))
}

func TestTrimGrowRecreate(t *testing.T) {
	b := testenv.Kafka(t)
	topic := b.Topic(1)
	b.Produce(record(topic, "a", "old"))
	b.Trim(topic)
	b.Produce(record(topic, "a", "new"))
	assert.Equal(t, []string{"new"}, committed(t, b, topic))

	b.Grow(topic, 3)
	b.Produce(&kgo.Record{Topic: topic, Partition: 2})

	b.Recreate(topic, 1)
	first := record(topic, "a", "again")
	b.Produce(first)
	assert.Zero(t, first.Offset)
}

func TestSecureListeners(t *testing.T) {
	l := testenv.Secure(t)
	for _, b := range []*testenv.Broker{l.TLS, l.MutualTLS, l.SASL} {
		topic := b.Topic(1)
		b.Produce(record(topic, "a", "secret"))
		assert.Equal(t, []string{"secret"}, committed(t, b, topic))
	}

	ca, err := os.ReadFile(l.CAFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	ping := func(b *testenv.Broker, mechanisms ...sasl.Mechanism) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(b.Addrs...), kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(mechanisms...))
		require.NoError(t, err)
		defer client.Close()
		return client.Ping(t.Context())
	}
	assert.NoError(t, ping(l.TLS))
	assert.Error(t, ping(l.MutualTLS), "no client certificate")
	assert.NoError(t, ping(l.SASL, scram.Auth{User: l.Username, Pass: l.Password}.AsSha256Mechanism()))
	assert.NoError(t, ping(l.SASL, scram.Auth{User: l.Username, Pass: l.Password}.AsSha512Mechanism()))
	assert.Error(t, ping(l.SASL, scram.Auth{User: l.Username, Pass: "wrong"}.AsSha512Mechanism()))
}
