package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

// plugIn is a user's own mechanism: PLAIN, under any name, with a password looked up for each connection.
type plugIn struct {
	name, user string
	password   func() (string, error)
}

func (p plugIn) Name() string { return p.name }

func (p plugIn) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	password, err := p.password()
	if err != nil {
		return nil, nil, err
	}
	return plain.Mechanism{Username: p.user, Password: password}.Start(ctx)
}

func mechanisms(t *testing.T, user, password string) map[string]sasl.Mechanism {
	sha256, err := scram.Mechanism(scram.SHA256, user, password)
	require.NoError(t, err)
	sha512, err := scram.Mechanism(scram.SHA512, user, password)
	require.NoError(t, err)
	return map[string]sasl.Mechanism{
		"PLAIN": plain.Mechanism{Username: user, Password: password}, "SCRAM-SHA-256": sha256, "SCRAM-SHA-512": sha512,
		"plugged in": plugIn{"PLAIN", user, func() (string, error) { return password, nil }},
	}
}

func trusting(t *testing.T, l *testenv.Listeners) *tls.Config {
	ca, err := os.ReadFile(l.CAFile)
	require.NoError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	require.True(t, config.RootCAs.AppendCertsFromPEM(ca))
	return config
}

func TestSecureListeners(t *testing.T) {
	t.Parallel()
	l := testenv.Secure(t)
	works := func(name string, b *testenv.Broker, config Config) {
		t.Run(name, func(t *testing.T) {
			config.Brokers = b.Addrs
			c, topic := connect(t, config), b.Topic(1)
			b.Produce(numbered(topic, 0, 2)...)
			at := endOf(t, c, topic)
			assert.EqualValues(t, 2, at.Offset)
			assert.NoError(t, join(t, c, topic, topic).given(t, 1).Commit(testContext(t), []Position{at}))
		})
	}
	works("TLS", l.TLS, Config{TLS: trusting(t, l)})
	certificate, err := tls.LoadX509KeyPair(l.CertFile, l.KeyFile)
	require.NoError(t, err)
	mutual := trusting(t, l)
	mutual.Certificates = []tls.Certificate{certificate}
	works("client certificate", l.MutualTLS, Config{TLS: mutual})
	for name, mechanism := range mechanisms(t, l.Username, l.Password) {
		works(name, l.SASL, Config{TLS: trusting(t, l), SASL: mechanism})
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	t.Parallel()
	l, open := testenv.Secure(t), testenv.Kafka(t)
	const wrongPassword = "hunter2"
	trusted, otherHost := trusting(t, l), trusting(t, l)
	otherHost.ServerName = "other.invalid"
	login := plain.Mechanism{Username: l.Username, Password: l.Password}
	refusing, err := sandbox.StartProxy(open.Addrs[0], 0)
	require.NoError(t, err)
	t.Cleanup(refusing.Close)
	refusing.Cut()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = silent.Close() })

	type test struct {
		config Config
		want   string
	}
	tests := map[string]test{
		"no address":            {Config{}, "no Kafka broker address"},
		"hanging up":            {Config{Brokers: []string{refusing.Addr()}}, "no Kafka broker answers: broker " + refusing.Addr()},
		"silence":               {Config{Brokers: []string{silent.Addr().String()}}, "no answer in time"},
		"untrusted certificate": {Config{Brokers: l.TLS.Addrs, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}, "is not trusted"},
		"other host's name":     {Config{Brokers: l.TLS.Addrs, TLS: otherHost}, "other.invalid"},
		"no client certificate": {Config{Brokers: l.MutualTLS.Addrs, TLS: trusted}, "client certificate"},
		"TLS missing":           {Config{Brokers: l.TLS.Addrs}, "TLS"},
		"TLS unwanted":          {Config{Brokers: open.Addrs, TLS: trusted}, "TLS"},
		"SASL missing":          {Config{Brokers: l.SASL.Addrs, TLS: trusted}, "SASL"},
		"SASL unwanted":         {Config{Brokers: open.Addrs, SASL: login}, "SASL"},
		"unknown mechanism": {
			Config{Brokers: l.SASL.Addrs, TLS: trusted, SASL: plugIn{"OTHER", "", nil}}, "does not offer the SASL mechanism OTHER",
		},
		"mechanism fails": {
			Config{Brokers: l.SASL.Addrs, TLS: trusted, SASL: plugIn{"PLAIN", "", func() (string, error) { return "", errors.New("vault\nsealed") }}},
			"PLAIN could not start: vault sealed",
		},
	}
	for name, mechanism := range mechanisms(t, l.Username, wrongPassword) {
		tests["wrong password, "+name] = test{Config{Brokers: l.SASL.Addrs, TLS: trusted, SASL: mechanism}, "check the user name and password"}
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := hurry(connect(t, test.config))
			if name == "silence" || name == "TLS unwanted" {
				hurrySilence(c)
			}
			_, err := c.Describe(testContext(t), []string{"t"})
			requireSetupError(t, err, test.want)
			assert.NotContains(t, err.Error(), wrongPassword)
			assert.NotContains(t, err.Error(), l.Password)
		})
	}
}

// Not parallel, because it measures the heap.
func TestAWebServerIsNotTakenForABroker(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = conn.Read(make([]byte, 1024))
			_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
			_ = conn.Close()
		}
	}()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = hurry(connect(t, Config{Brokers: []string{server.Addr().String()}})).Describe(testContext(t), []string{"t"})
	runtime.ReadMemStats(&after)
	requireSetupError(t, err, "does not speak Kafka's protocol")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
}

func TestAnAdvertisedAddressThatCannotBeReachedIsNamed(t *testing.T) {
	t.Parallel()
	proxy, inner, b, _ := behindProxy(t)
	topic := b.Topic(1)
	proxy.Cut()
	defer proxy.Restore()
	_, err := hurry(connect(t, Config{Brokers: []string{inner}})).Describe(testContext(t), []string{topic})
	assert.ErrorContains(t, err, "advertised leader")
	assert.ErrorContains(t, err, proxy.Addr())
}

func TestOneWorkingAddressIsEnough(t *testing.T) {
	t.Parallel()
	b := testenv.Kafka(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	c := connect(t, Config{Brokers: []string{silent.Addr().String(), b.Addrs[0]}})
	c.informant = silent.Addr().String()
	topic := b.Topic(1)
	assert.Len(t, wholeLogs(t, c, topic), 1)
	join(t, c, topic, topic).given(t, 1)
}

func TestAMissingTopicIsNamedAndNotCreated(t *testing.T) {
	t.Parallel()
	b, c := onKafka(t)
	present := b.Topic(1)
	hurry(c)
	missing := present + "-missing"
	_, err := c.Describe(testContext(t), []string{present, missing})
	requireSetupError(t, err, `Kafka topic "`+missing+`" does not exist`)
	requireSetupError(t, receive(t, join(t, c, present, present, missing).done), missing)
	topics, err := b.Admin.ListTopics(testContext(t))
	require.NoError(t, err)
	assert.False(t, topics.Has(missing))
}

func TestMissingPermissionsAreNamed(t *testing.T) {
	t.Parallel()
	fake, b, c := onFake(t)
	topic := b.Topic(1)
	ranges := endless(wholeLogs(t, c, topic))
	deny := func(key kmsg.Key, err *kerr.Error) { fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err}) }

	deny(kmsg.Metadata, kerr.TopicAuthorizationFailed)
	requireSetupError(t, c.Check(testContext(t), ranges[0].Position), "not authorised to read Kafka topic")
	deny(kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed)
	_, err := c.Describe(testContext(t), []string{topic})
	requireSetupError(t, err, "grant DescribeConfigs")
	deny(kmsg.Fetch, kerr.TopicAuthorizationFailed)
	requireSetupError(t, receive(t, follow(t, c, ranges).done), "not authorised to read Kafka topic")
	deny(kmsg.JoinGroup, kerr.GroupAuthorizationFailed)
	requireSetupError(t, receive(t, join(t, c, "g", topic).done), `not authorised to use Kafka consumer group "g"`)
}

func TestAnUnansweredLoginDoesNotWedgeTheClient(t *testing.T) {
	t.Parallel()
	fake, err := sandbox.StartBroker(map[string]int32{"t": 1}, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
	require.NoError(t, err)
	defer fake.Close()
	var mute atomic.Bool
	mute.Store(true)
	fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return nil, nil, mute.Load()
	})
	c := connect(t, Config{Brokers: fake.Addrs(), SASL: plain.Mechanism{Username: "u", Password: "p"}})
	_, err = hurrySilence(c).Describe(testContext(t), []string{"t"})
	requireSetupError(t, err, "no answer in time")
	mute.Store(false)
	assert.Len(t, wholeLogs(t, c, "t"), 1)
}
