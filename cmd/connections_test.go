package cmd_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

const wrongPassword = "wrong-hunter2"

// connection is a program on one of Kafka's listeners. It fails the test if the program prints a secret.
type connection struct {
	*world.World
	program cmd.Program
	secrets []string
}

func newConnection(t *testing.T, secure *testenv.Listeners, listener *testenv.Broker) *connection {
	w := &world.World{T: t, DB: testenv.Database(t), Kafka: listener, Topic: listener.Topic(1)}
	c := &connection{World: w, secrets: []string{secure.Password, wrongPassword, "PRIVATE KEY"}}
	c.program.Projections = []schema.Declaration{items.First(w.Topic)}
	if password, _ := c.url(func(*url.URL) {}).User.Password(); len(password) > len("postgres") {
		c.secrets = append(c.secrets, password)
	}
	return c
}

func (c *connection) url(change func(*url.URL)) *url.URL {
	u, err := url.Parse(c.DB)
	require.NoError(c.T, err)
	change(u)
	return u
}

func (c *connection) run(ctx context.Context, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = c.program.Run(ctx, append(args, "--log-level=trace"), &out, &errs)
	for _, secret := range c.secrets {
		assert.NotContains(c.T, out.String()+errs.String(), secret, "%q", args[0])
	}
	return code, out.String(), errs.String()
}

// projects checks that the service works with some flags, its consumer group included.
func (c *connection) projects(flags ...string) {
	flags = append(flags, "--brokers", strings.Join(c.Kafka.Addrs, ","))
	ctx, stop := context.WithCancel(c.T.Context())
	done := make(chan struct{})
	defer func() { stop(); <-done }()
	go func() {
		defer close(done)
		code, _, stderr := c.run(ctx, append([]string{"run"}, flags...)...)
		assert.Zero(c.T, code, stderr)
	}()
	c.Await("SELECT state FROM _ratchet.writers", "running")
	c.Put("a", 1, "York")
	c.Await(world.RowsSQL, "a 1 York")
	code, stdout, stderr := c.run(ctx, append([]string{"status", "--json"}, flags...)...)
	require.Zero(c.T, code, stderr)
	assert.Contains(c.T, stdout, c.Topic)
}

func connectionFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// countedMechanism stands for a mechanism that Ratchet does not know.
type countedMechanism struct {
	sasl.Mechanism
	starts atomic.Int32
}

func (m *countedMechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	m.starts.Add(1)
	return m.Mechanism.Start(ctx)
}

func TestSecureConnections(t *testing.T) {
	t.Parallel()
	try := func(name string, test func(*testing.T, *testenv.Listeners)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, testenv.Secure(t)) })
	}
	try("TLS", func(t *testing.T, secure *testenv.Listeners) {
		c := newConnection(t, secure, secure.TLS)
		c.projects("--database-url", c.DB, "--tls-ca", secure.CAFile)
	})
	try("a client certificate", func(t *testing.T, secure *testenv.Listeners) {
		c := newConnection(t, secure, secure.MutualTLS)
		c.projects("--database-url", c.DB, "--tls-ca", secure.CAFile, "--tls-cert", secure.CertFile, "--tls-key", secure.KeyFile)
	})
	for _, mechanism := range testenv.Mechanisms {
		try(mechanism+" with secrets in files", func(t *testing.T, secure *testenv.Listeners) {
			c := newConnection(t, secure, secure.SASL)
			c.projects("--database-url-file", connectionFile(t, c.DB+"\n"), "--tls-ca", secure.CAFile,
				"--sasl-mechanism", mechanism, "--sasl-user", secure.Username, "--sasl-password-file", connectionFile(t, secure.Password+"\r\n"))
		})
	}
	try("a mechanism that is plugged in", func(t *testing.T, secure *testenv.Listeners) {
		c := newConnection(t, secure, secure.SASL)
		mechanism := &countedMechanism{Mechanism: plain.Mechanism{Username: secure.Username, Password: secure.Password}}
		c.program.Configure = func(config *projector.Config) error { config.SASL = mechanism; return nil }
		c.projects("--database-url", c.DB, "--tls-ca", secure.CAFile)
		assert.Positive(t, mechanism.starts.Load())
	})
}

func TestAWrongConnectionSettingGivesOneLineWithTheCause(t *testing.T) {
	t.Parallel()
	secure := testenv.Secure(t)
	c := newConnection(t, secure, secure.TLS)
	port, err := sandbox.FreePort()
	require.NoError(t, err)
	nowhere := fmt.Sprint("127.0.0.1:", port)
	stranger := httptest.NewUnstartedServer(nil)
	stranger.TLS = new(tls.Config)
	stranger.StartTLS()
	stranger.Close()
	otherCA := connectionFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: stranger.Certificate().Raw})))

	// Brokers add up when given twice, so each case names its own. Of other flags the last counts.
	kafka := func(listener *testenv.Broker, flags ...string) []string {
		return slices.Concat([]string{"--brokers", strings.Join(listener.Addrs, ","), "--database-url", c.DB, "--tls-ca", secure.CAFile}, flags)
	}
	login := func(mechanism string) []string {
		return kafka(secure.SASL, "--sasl-mechanism", mechanism, "--sasl-user", secure.Username, "--sasl-password", wrongPassword)
	}
	database := func(change func(*url.URL)) []string {
		return kafka(secure.TLS, "--database-url", c.url(change).String())
	}
	for name, test := range map[string]struct {
		flags []string
		topic string
		code  int
		cause string
	}{
		"Kafka address":     {kafka(&testenv.Broker{Addrs: []string{nowhere}}), c.Topic, 1, "Kafka.*" + nowhere + ".*refused"},
		"topic":             {kafka(secure.TLS), "no-such-topic", 1, "no-such-topic.*does not exist"},
		"Kafka CA":          {kafka(secure.TLS, "--tls-ca", otherCA), c.Topic, 1, "certificate of Kafka broker .* is not trusted"},
		"system roots":      {kafka(secure.TLS, "--tls-ca=", "--tls"), c.Topic, 1, "certificate of Kafka broker .* is not trusted"},
		"no TLS":            {kafka(secure.TLS, "--tls-ca="), c.Topic, 1, "TLS"},
		"no certificate":    {kafka(secure.MutualTLS), c.Topic, 1, "client certificate"},
		"no SASL":           {kafka(secure.SASL), c.Topic, 1, "SASL"},
		"PLAIN password":    {login("PLAIN"), c.Topic, 1, "user name and password"},
		"SCRAM password":    {login("SCRAM-SHA-512"), c.Topic, 1, "user name and password"},
		"mechanism":         {login("GSSAPI"), c.Topic, 2, `"GSSAPI" is not one of`},
		"password file":     {kafka(secure.SASL, "--sasl-password-file", filepath.Join(t.TempDir(), "absent")), c.Topic, 2, "--sasl-password-file: .*absent"},
		"key for a CA":      {kafka(secure.TLS, "--tls-ca", secure.KeyFile), c.Topic, 2, "holds no PEM certificate"},
		"database address":  {database(func(u *url.URL) { u.Host = nowhere }), c.Topic, 1, "PostgreSQL.*" + nowhere + ".*refused"},
		"database password": {database(func(u *url.URL) { u.User = url.UserPassword("postgres", wrongPassword) }), c.Topic, 1, "PostgreSQL.*password authentication failed"},
		"database name":     {database(func(u *url.URL) { u.Path = "/absent" }), c.Topic, 1, `PostgreSQL.*"absent" does not exist`},
		"database TLS": {database(func(u *url.URL) { u.RawQuery = "sslmode=verify-full&sslrootcert=" + url.QueryEscape(otherCA) }),
			c.Topic, 1, "PostgreSQL.*(TLS|certificate)"},
		"database URL": {kafka(secure.TLS, "--database-url", "postgres://user:"+wrongPassword+"%@host:port"), c.Topic, 2, "database URL is not a valid"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), world.Patience)
			defer cancel()
			wrong := connection{World: &world.World{T: t}, secrets: c.secrets}
			wrong.program.Projections = []schema.Declaration{items.First(test.topic)}
			code, stdout, stderr := wrong.run(ctx, append([]string{"run"}, test.flags...)...)
			assert.Equal(t, test.code, code)
			assert.Empty(t, stdout)
			assert.Regexp(t, `^.*`+test.cause+`.*\n$`, stderr)
		})
	}
}

func TestHelpShowsNoSecret(t *testing.T) {
	t.Setenv("RATCHET_SASL_PASSWORD", wrongPassword)
	t.Setenv("RATCHET_DATABASE_URL", "postgres://user:"+wrongPassword+"@127.0.0.1/db")
	c := connection{World: &world.World{T: t}, secrets: []string{wrongPassword}}
	for _, args := range [][]string{{"--help"}, {"help", "run"}, {"run", "--sasl-password", wrongPassword, "--help"}} {
		code, stdout, _ := c.run(t.Context(), args...)
		assert.Zero(t, code)
		assert.Contains(t, stdout, "--sasl-password-file")
	}
}

func TestTheManualListsEveryGlobalFlag(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/operations.md")
	require.NoError(t, err)
	_, help, _ := (&connection{World: &world.World{T: t}}).run(t.Context(), "run", "--help")
	_, global, found := strings.Cut(help, "Global Flags:\n")
	require.True(t, found)
	for line := range strings.Lines(global) {
		assert.Contains(t, string(manual), "`"+strings.Fields(line)[0]+"`")
	}
}
