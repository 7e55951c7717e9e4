// Package registrytest runs a schema registry for the tests of formats.
package registrytest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ratchet/ratchet/schema/registry"
)

// Server is a registry on loopback that lasts as long as the test.
type Server struct {
	*srfake.Registry
	Client *registry.Client
	t      testing.TB
	lastID int
}

// Start returns an empty registry.
func Start(t testing.TB, options ...srfake.Option) *Server {
	fake := srfake.New(options...)
	t.Cleanup(fake.Close)
	return &Server{Registry: fake, Client: registry.New(registry.Config{URL: fake.URL()}), t: t}
}

// Add registers a schema under a new subject, which references others by their
// subjects' names. It returns the prefix of the records that the schema writes.
func (s *Server) Add(subject string, kind sr.SchemaType, text string, references ...string) string {
	registered := sr.Schema{Schema: text, Type: kind}
	for _, name := range references {
		registered.References = append(registered.References, sr.SchemaReference{Name: name, Subject: name, Version: 1})
	}
	s.lastID++
	s.SeedSchema(subject, 1, s.lastID, registered)
	prefix, err := new(sr.ConfluentHeader).AppendEncode(nil, s.lastID, nil)
	require.NoError(s.t, err)
	return string(prefix)
}
