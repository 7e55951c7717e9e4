package projector

import (
	"cmp"
	"crypto/tls"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/segmentio/kafka-go/sasl"
)

// The defaults of [Config].
const (
	DefaultMaxConnections = 10
	DefaultMemory         = 256 << 20
	DefaultReplayMemory   = 512 << 20
	DefaultMaxEventBytes  = 16 << 20
	DefaultMaxDeadLetters = 100_000
	DefaultKeepPrevious   = 7 * 24 * time.Hour
	DefaultSessionTimeout = 10 * time.Second
)

// Config says where a Projector works and within what limits. Only Brokers and
// DatabaseURL are required.
type Config struct {
	// Brokers is the host:port of one or more Kafka brokers.
	Brokers []string
	// DatabaseURL is a PostgreSQL connection string, as a URL or as key=value pairs.
	DatabaseURL string

	// TLS secures the connections to Kafka. Default: none.
	TLS *tls.Config
	// SASL authenticates to Kafka with any of kafka-go's mechanisms, or your own. Default: none.
	SASL sasl.Mechanism

	// Logger gets no payloads and no passwords. Default: hclog.Default().
	Logger hclog.Logger
	// Registry also gets the metrics that [Projector.Handler] serves. Default: none.
	Registry prometheus.Registerer

	// MaxConnections bounds the database connections of all projections together. At least 4.
	MaxConnections int
	// Memory is the resident bytes that Run and CatchUp plan for, over all projections. At least 64 MiB.
	Memory int
	// ReplayMemory is the same for one replay, rollback, verification or import.
	ReplayMemory int
	// MaxEventBytes is the size past which an event is parked. At most 64 MiB.
	MaxEventBytes int
	// MaxDeadLetters is the number at which a projection pauses instead of parking more.
	MaxDeadLetters int
	// KeepPrevious is how long a cutover keeps the generation that it replaced.
	KeepPrevious time.Duration
	// SessionTimeout is how long a silent instance keeps its partitions.
	SessionTimeout time.Duration
}

func (c Config) withDefaults() Config {
	if c.Logger == nil {
		c.Logger = hclog.Default()
	}
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.Memory = cmp.Or(c.Memory, DefaultMemory)
	c.ReplayMemory = cmp.Or(c.ReplayMemory, DefaultReplayMemory)
	c.MaxEventBytes = cmp.Or(c.MaxEventBytes, DefaultMaxEventBytes)
	c.MaxDeadLetters = cmp.Or(c.MaxDeadLetters, DefaultMaxDeadLetters)
	c.KeepPrevious = cmp.Or(c.KeepPrevious, DefaultKeepPrevious)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, DefaultSessionTimeout)
	return c
}

func (c Config) check() error {
	var faults []error
	require := func(holds bool, message string) {
		if !holds {
			faults = append(faults, errors.New(message))
		}
	}
	require(len(c.Brokers) > 0, "no Kafka brokers are given")
	require(c.DatabaseURL != "", "no database URL is given")
	require(c.MaxConnections >= 4 && c.MaxConnections <= 10_000, "the limit on connections must be from 4 to 10000")
	require(min(c.Memory, c.ReplayMemory) >= 64<<20, "a memory budget must be at least 64 MiB")
	require(c.MaxEventBytes > 0 && c.MaxEventBytes <= 64<<20, "the limit on an event's size must be from 1 byte to 64 MiB")
	require(c.MaxDeadLetters > 0, "the limit on dead letters must be positive")
	require(c.KeepPrevious > 0, "the time to keep the previous generation must be positive")
	require(c.SessionTimeout >= time.Second, "the session timeout must be at least 1s")
	return errors.Join(faults...)
}
