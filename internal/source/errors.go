package source

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/segmentio/kafka-go"
)

// Cause says how history was lost.
type Cause int

// The ways to lose history.
const (
	Expired   Cause = iota + 1 // retention passed the position
	Recreated                  // the topic has another id
	Truncated                  // the log lost records that had been read
	Compacted                  // compaction may have removed tombstones that had not been read
)

func (c Cause) String() string {
	switch c {
	case Expired:
		return "expired"
	case Recreated:
		return "recreated"
	case Truncated:
		return "truncated"
	case Compacted:
		return "compacted"
	}
	return fmt.Sprintf("Cause(%d)", int(c))
}

// HistoryError says that reading cannot go on from Position.
type HistoryError struct {
	Position
	Cause      Cause
	Start, End int64 // of the log as it is now
}

func (e *HistoryError) Error() string {
	what := "history was lost"
	switch e.Cause {
	case Expired:
		what = "retention removed events that had not been read"
	case Recreated:
		what = "the topic was deleted and recreated"
	case Truncated:
		what = "the log was truncated and lost events that had been read"
	case Compacted:
		what = "compaction may have removed tombstones that had not been read"
	}
	return fmt.Sprintf("topic %s partition %d: %s: the next offset to read is %d, and the log now runs from %d to %d",
		e.Topic, e.Index, what, e.Offset, e.Start, e.End)
}

// SetupError is a failure that most likely needs a setting changed: an address,
// a certificate, a password, a topic name or a permission. Its message is one
// line and holds no secret.
type SetupError struct {
	message string
	cause   error
}

func (e *SetupError) Error() string { return e.message }
func (e *SetupError) Unwrap() error { return e.cause }

func setupErrorf(cause error, format string, args ...any) *SetupError {
	return &SetupError{message: strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "), cause: cause}
}

var (
	errClosed      = errors.New("the Kafka client is closed")
	errSilent      = errors.New("no answer in time")
	errUnreachable = errors.New("no Kafka broker answers")
	errOldFormat   = errors.New("only message format v2 (Kafka 0.11 and later) can be read")
)

// final reports whether asking again straight away is pointless. Brokers that
// restart and topics that are being created look like faults of setup at first.
func final(err error) bool {
	if _, ok := errors.AsType[*SetupError](err); ok {
		return !errors.Is(err, errUnreachable) && !errors.Is(err, kafka.UnknownTopicOrPartition)
	}
	_, lost := errors.AsType[*HistoryError](err)
	return lost || errors.Is(err, errOldFormat) || errors.Is(err, errClosed)
}

// partitionError interprets an error code in an answer about p.
func partitionError(p Partition, code int16) error {
	switch err := kafka.Error(code); {
	case code == 0:
		return nil
	case errors.Is(err, kafka.TopicAuthorizationFailed):
		return setupErrorf(err, "not authorised to read Kafka topic %q", p.Topic)
	default:
		return &refusal{p, err}
	}
}

// refusal is a failure that concerns one partition of a request.
type refusal struct {
	partition Partition
	code      kafka.Error
}

func (e *refusal) Error() string { return fmt.Sprintf("partition %s: %v", e.partition, e.code) }
func (e *refusal) Unwrap() error { return e.code }

// explain names the cause of a failure to talk to the broker at address.
func (c *Client) explain(address string, err error) error {
	if setup, ok := errors.AsType[*SetupError](err); ok {
		return setup
	}
	if errors.Is(err, errWantsTLS) {
		return setupErrorf(err, "TLS is off, but Kafka broker %s expects it", address)
	}
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return setupErrorf(err, "the TLS certificate of Kafka broker %s is not trusted: %v", address, failed.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return setupErrorf(err, "TLS is on, but Kafka broker %s does not speak it", address)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return setupErrorf(err, "Kafka broker %s refused the TLS handshake (%v): check the client certificate", address, alert.Err)
	}
	if c.config.SASL != nil {
		switch name := c.config.SASL.Name(); {
		case errors.Is(err, kafka.SASLAuthenticationFailed):
			// The broker's own words are left out: they may quote what was sent.
			return setupErrorf(kafka.SASLAuthenticationFailed,
				"SASL %s authentication failed at Kafka broker %s: check the user name and password", name, address)
		case errors.Is(err, kafka.UnsupportedSASLMechanism):
			return setupErrorf(err, "Kafka broker %s does not offer the SASL mechanism %s", address, name)
		case errors.Is(err, kafka.IllegalSASLState):
			return setupErrorf(err, "SASL %s is on, but Kafka broker %s does not use SASL on that port", name, address)
		}
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	switch {
	case hungUp:
		return fmt.Errorf("broker %s closed the connection (%w); if it is up, check %s", address, err, c.suspects())
	case errors.Is(err, errSilent) && c.config.TLS != nil:
		return fmt.Errorf("broker %s: %w; if it is up, check that the port uses TLS", address, err)
	}
	return fmt.Errorf("broker %s: %w", address, err)
}

// suspects lists the settings that a broker may hang up on without saying why.
func (c *Client) suspects() string {
	list := "whether that port uses TLS or SASL"
	if c.config.TLS != nil {
		list = "whether that port uses TLS, a client certificate or SASL"
	}
	if c.config.SASL != nil {
		list = "the user name and password, and " + list
	}
	return list
}
