// Package testenv gives tests a real PostgreSQL and a broker that speaks the
// Kafka protocol. A package that uses it declares
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
//
// Servers start on first use. These variables point the same tests elsewhere;
// `scripts/kafka start` prints the Kafka ones.
//
//	RATCHET_TEST_POSTGRES_BIN     directory of the PostgreSQL programs to run
//	RATCHET_TEST_DATABASE_URL     a running PostgreSQL, as a superuser
//	RATCHET_TEST_BROKERS          a running Kafka's plain listener, and for [Secure]:
//	RATCHET_TEST_TLS_BROKERS      its TLS listener
//	RATCHET_TEST_MTLS_BROKERS     its mutual TLS listener
//	RATCHET_TEST_SASL_BROKERS     its SASL_SSL listener
//	RATCHET_TEST_SASL_USERNAME, RATCHET_TEST_SASL_PASSWORD
//	RATCHET_TEST_TLS_DIR          directory of ca.pem, client.pem and client-key.pem
package testenv

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

var atExit struct {
	sync.Mutex
	stops []func() error
}

// Main runs the tests, stops the servers that they started, and exits.
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is [Main] for a TestMain that has more to do. It returns the exit code.
func Run(m interface{ Run() int }) int {
	code := m.Run()
	atExit.Lock()
	defer atExit.Unlock()
	for _, stop := range atExit.stops {
		if err := stop(); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
			code = 1
		}
	}
	return code
}

func stopAtExit(stop func() error) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.stops = append(atExit.stops, stop)
}

// uniqueName is valid for a database, a topic and a transactional id.
func uniqueName() string { return "test_" + strings.ToLower(rand.Text()[:12]) }
