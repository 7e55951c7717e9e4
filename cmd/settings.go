package cmd

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/spf13/pflag"

	"github.com/ratchet/ratchet/projector"
)

// settings are the flags that every command takes.
type settings struct {
	config          projector.Config
	databaseURLFile string

	tls                          bool
	tlsCA, tlsCert, tlsKey       string
	saslMechanism, saslUser      string
	saslPassword, saslPasswordIn string

	logLevel string
	logJSON  bool
}

func (s *settings) addFlags(f *pflag.FlagSet) {
	c := &s.config
	c.Memory, c.ReplayMemory, c.MaxEventBytes = projector.DefaultMemory, projector.DefaultReplayMemory, projector.DefaultMaxEventBytes
	f.StringSliceVar(&c.Brokers, "brokers", nil, "Kafka brokers, as `host:port,...`")
	f.StringVar(&c.DatabaseURL, "database-url", "", "PostgreSQL connection `URL`")
	f.StringVar(&s.databaseURLFile, "database-url-file", "", "`file` that holds the database URL")
	f.BoolVar(&s.tls, "tls", false, "connect to Kafka over TLS, verified against the system's roots")
	f.StringVar(&s.tlsCA, "tls-ca", "", "PEM `file` of the roots to trust instead; implies --tls")
	f.StringVar(&s.tlsCert, "tls-cert", "", "PEM `file` of a client certificate; implies --tls")
	f.StringVar(&s.tlsKey, "tls-key", "", "PEM `file` of its private key")
	f.StringVar(&s.saslMechanism, "sasl-mechanism", "", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	f.StringVar(&s.saslUser, "sasl-user", "", "SASL user `name`")
	f.StringVar(&s.saslPassword, "sasl-password", "", "SASL password; prefer its variable or --sasl-password-file")
	f.StringVar(&s.saslPasswordIn, "sasl-password-file", "", "`file` that holds the SASL password")
	f.IntVar(&c.MaxConnections, "max-connections", projector.DefaultMaxConnections, "database connections, over all projections")
	f.Var((*byteSize)(&c.Memory), "memory", "resident memory of the service, over all projections")
	f.Var((*byteSize)(&c.ReplayMemory), "replay-memory", "resident memory of a replay, rollback, verify or import")
	f.Var((*byteSize)(&c.MaxEventBytes), "max-event-size", "size past which an event is parked")
	f.IntVar(&c.MaxDeadLetters, "max-dead-letters", projector.DefaultMaxDeadLetters, "dead letters at which a projection pauses")
	f.DurationVar(&c.KeepPrevious, "keep-previous", projector.DefaultKeepPrevious, "how long a cutover keeps the generation that it replaced")
	f.DurationVar(&c.SessionTimeout, "session-timeout", projector.DefaultSessionTimeout, "how long a silent instance keeps its partitions")
	f.StringVar(&s.logLevel, "log-level", "info", "trace, debug, info, warn or error")
	f.BoolVar(&s.logJSON, "log-json", false, "log one JSON object a line")
}

// flagsFromEnvironment sets each flag that was not given from its variable.
// The values never become defaults, so --help cannot show a secret.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		variable := "RATCHET_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !f.Changed && f.Name != "help" && f.Name != "version" {
			if invalid := flags.Set(f.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, invalid))
			}
		}
	})
	return err
}

type byteSize int

func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }
func (b *byteSize) Type() string   { return "size" }

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	*b = byteSize(min(size, math.MaxInt))
	return err
}

func (s *settings) resolve(logs io.Writer) (c projector.Config, err error) {
	c = s.config
	level := hclog.LevelFromString(s.logLevel)
	if level == hclog.NoLevel {
		return c, fmt.Errorf("--log-level %q is not one of trace, debug, info, warn and error", s.logLevel)
	}
	c.Logger = hclog.New(&hclog.LoggerOptions{Level: level, JSONFormat: s.logJSON, Output: logs})
	c.Brokers = strings.Fields(strings.Join(c.Brokers, " "))
	if c.DatabaseURL, err = secret("database-url", c.DatabaseURL, s.databaseURLFile); err != nil {
		return c, err
	}
	if c.TLS, err = s.tlsConfig(); err != nil {
		return c, err
	}
	c.SASL, err = s.mechanism()
	return c, err
}

func secret(flag, value, file string) (string, error) {
	if file == "" {
		return value, nil
	}
	if value != "" {
		return "", fmt.Errorf("both --%s and --%[1]s-file are set", flag)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("--%s-file: %w", flag, err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n"), nil
}

func (s *settings) tlsConfig() (*tls.Config, error) {
	if !s.tls && s.tlsCA+s.tlsCert+s.tlsKey == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.tlsCA != "" {
		roots, err := os.ReadFile(s.tlsCA)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", s.tlsCA)
		}
	}
	if s.tlsCert+s.tlsKey != "" {
		certificate, err := tls.LoadX509KeyPair(s.tlsCert, s.tlsKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (s *settings) mechanism() (sasl.Mechanism, error) {
	password, err := secret("sasl-password", s.saslPassword, s.saslPasswordIn)
	if err != nil || s.saslMechanism+s.saslUser+password == "" {
		return nil, err
	}
	if s.saslMechanism == "" || s.saslUser == "" || password == "" {
		return nil, errors.New("SASL needs all of --sasl-mechanism, --sasl-user and a password")
	}
	algorithm := scram.SHA256
	switch strings.ToUpper(s.saslMechanism) {
	case "PLAIN":
		return plain.Mechanism{Username: s.saslUser, Password: password}, nil
	case "SCRAM-SHA-256":
	case "SCRAM-SHA-512":
		algorithm = scram.SHA512
	default:
		return nil, fmt.Errorf("--sasl-mechanism %q is not one of PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512", s.saslMechanism)
	}
	mechanism, err := scram.Mechanism(algorithm, s.saslUser, password)
	if err != nil { // its own message quotes the password
		return nil, errors.New("the SASL user or password has a character that SCRAM does not allow")
	}
	return mechanism, nil
}
