package testenv

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// Mechanisms are the SASL mechanisms that [Listeners.SASL] accepts.
var Mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// Listeners are the secure ways into Kafka. They may be separate brokers, so
// create and fill a topic through the listener that it will be read from.
type Listeners struct {
	TLS       *Broker // its certificate, for 127.0.0.1 and localhost, is signed by CAFile
	MutualTLS *Broker // also demands CertFile and KeyFile
	SASL      *Broker // TLS, then Username and Password by any of [Mechanisms]

	CAFile, CertFile, KeyFile string // paths of PEM files
	Username, Password        string
}

// Secure returns the secure listeners of the Kafka at RATCHET_TEST_BROKERS if that
// is set, and otherwise of in-process brokers.
func Secure(t testing.TB) *Listeners {
	t.Helper()
	outside := os.Getenv("RATCHET_TEST_BROKERS") != ""
	env := func(name string) string {
		require.NotEmpty(t, os.Getenv(name), "with RATCHET_TEST_BROKERS set, this test needs %s", name)
		return os.Getenv(name)
	}
	l := &Listeners{Username: "ratchet", Password: "ratchet-secret"}
	var dir string
	if outside {
		dir, l.Username, l.Password = env("RATCHET_TEST_TLS_DIR"), env("RATCHET_TEST_SASL_USERNAME"), env("RATCHET_TEST_SASL_PASSWORD")
	} else {
		dir = writeCertificates(t)
	}
	l.CAFile, l.CertFile, l.KeyFile = filepath.Join(dir, "ca.pem"), filepath.Join(dir, "client.pem"), filepath.Join(dir, "client-key.pem")

	ca, err := os.ReadFile(l.CAFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(ca))

	listen := func(variable string, clientAuth tls.ClientAuthType, options ...kfake.Opt) []string {
		if outside {
			return strings.Split(env(variable), ",")
		}
		server := &tls.Config{Certificates: loadCertificate(t, dir, "server"), ClientCAs: roots, ClientAuth: clientAuth}
		return startFake(t, append(options, kfake.TLS(server))...).Addrs()
	}
	users := []kfake.Opt{kfake.EnableSASL()}
	for _, mechanism := range Mechanisms {
		users = append(users, kfake.Superuser(mechanism, l.Username, l.Password))
	}
	dial := kgo.DialTLSConfig(&tls.Config{RootCAs: roots, Certificates: loadCertificate(t, dir, "client")})
	login := kgo.SASL(plain.Auth{User: l.Username, Pass: l.Password}.AsMechanism())
	l.TLS = Connect(t, listen("RATCHET_TEST_TLS_BROKERS", tls.NoClientCert), dial)
	l.MutualTLS = Connect(t, listen("RATCHET_TEST_MTLS_BROKERS", tls.RequireAndVerifyClientCert), dial)
	l.SASL = Connect(t, listen("RATCHET_TEST_SASL_BROKERS", tls.NoClientCert, users...), dial, login)
	return l
}
