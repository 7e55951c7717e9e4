// Package registry reads the Confluent wire format, and fetches the schemas
// that it names from a schema registry.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ratchet/ratchet/schema"
)

// Config says how to reach a schema registry.
type Config struct {
	// URL starts with http:// or https://. Required.
	URL string

	// Username and Password are for basic authentication. They may be in URL instead.
	Username, Password string

	// Token is a bearer token.
	Token string

	// HTTPClient is the place for TLS settings and for tokens that expire.
	// Default: a client with a timeout of 10 seconds.
	HTTPClient *http.Client
}

// Client fetches schemas, and keeps them for as long as it lives, since an id's
// schema never changes. Formats can share one.
type Client struct {
	api     *sr.Client
	host    string
	err     error    // in the Config
	schemas sync.Map // id to *Schema
}

// Schema is a writer's schema. A [Client] returns the same pointer for an id every time.
type Schema struct {
	Type       string // "AVRO", "PROTOBUF" or "JSON"
	Text       string
	References []Reference // direct and indirect, each after those that it needs
}

// Reference is a schema that another one imports by Name.
type Reference struct{ Name, Text string }

// New does not connect. A fault in config is reported with the declaration's others.
func New(config Config) *Client {
	address, err := url.Parse(config.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		// The URL is not quoted: it may hold a password.
		return &Client{err: errors.New("the schema registry's URL is missing, or is not of the form https://host:port")}
	}
	password, _ := address.User.Password()
	username, password := cmp.Or(config.Username, address.User.Username()), cmp.Or(config.Password, password)
	address.User = nil

	options := []sr.ClientOpt{
		sr.URLs(address.String()),
		sr.HTTPClient(cmp.Or(config.HTTPClient, &http.Client{Timeout: 10 * time.Second})),
		sr.UserAgent("ratchet"),
		sr.BearerToken(config.Token),
	}
	if username != "" {
		options = append(options, sr.BasicAuth(username, password))
	}
	api, err := sr.NewClient(options...)
	return &Client{api: api, host: address.Host, err: err}
}

// Err returns the fault in the client's [Config], for a format's Check method.
func (c *Client) Err() error {
	if c == nil || c.api == nil && c.err == nil {
		return errors.New("the format needs a Registry from registry.New")
	}
	return c.err
}

// Value returns the schema of the record's value, and the bytes that it describes.
// Its errors are fit for a [schema.Format] to return: an id that the registry
// does not know parks the event, and any other failure is retried.
func (c *Client) Value(ctx context.Context, rec *schema.Record) (*Schema, []byte, error) {
	id, payload, ok := unframe(rec, rec.Value, valueHeader)
	if !ok {
		return nil, nil, errNotFramed
	}
	found, err := c.schema(ctx, id)
	return found, payload, err
}

// Key is [Client.Value] for the record's key. The schema is nil for a plain key.
func (c *Client) Key(ctx context.Context, rec *schema.Record) (*Schema, []byte, error) {
	id, payload, ok := unframe(rec, rec.Key, keyHeader)
	if !ok {
		return nil, rec.Key, nil
	}
	found, err := c.schema(ctx, id)
	return found, payload, err
}

func (c *Client) schema(ctx context.Context, id schemaID) (*Schema, error) {
	if cached, ok := c.schemas.Load(id); ok {
		return cached.(*Schema), nil
	}
	if err := c.Err(); err != nil {
		return nil, &schema.HaltError{Cause: err}
	}
	fetched, err := c.fetch(ctx, id)
	if response, ok := errors.AsType[*sr.ResponseError](err); ok && response.ErrorCode == sr.ErrSchemaNotFound.Code {
		return nil, fmt.Errorf("the schema registry at %s has no schema %v", c.host, id)
	}
	if err != nil {
		return nil, c.unavailable(id, err)
	}
	found := &Schema{Type: fetched.Type.String(), Text: fetched.Schema}
	if err := c.addReferences(ctx, found, fetched.References, map[sr.SchemaReference]bool{}); err != nil {
		return nil, c.unavailable(id, err)
	}
	cached, _ := c.schemas.LoadOrStore(id, found)
	return cached.(*Schema), nil
}

func (c *Client) fetch(ctx context.Context, id schemaID) (fetched sr.Schema, err error) {
	if id.guid == "" {
		fetched, err = c.api.SchemaByID(ctx, id.number)
	} else {
		var version sr.SubjectSchema
		version, err = c.api.SchemaByGUID(ctx, id.guid)
		fetched = version.Schema
	}
	if err == nil && fetched.Schema == "" {
		err = errors.New("the answer holds no schema")
	}
	return fetched, err
}

func (c *Client) addReferences(ctx context.Context, to *Schema, references []sr.SchemaReference, seen map[sr.SchemaReference]bool) error {
	for _, reference := range references {
		if seen[reference] {
			continue
		}
		seen[reference] = true
		version, err := c.api.SchemaByVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return err
		}
		if err := c.addReferences(ctx, to, version.References, seen); err != nil {
			return err
		}
		to.References = append(to.References, Reference{reference.Name, version.Schema.Schema})
	}
	return nil
}

func (c *Client) unavailable(id schemaID, err error) error {
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		// Not the body, in which a proxy may echo the request's credentials.
		err = fmt.Errorf("GET %s: %d %s", response.URL, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return &schema.RetryError{Cause: fmt.Errorf("cannot fetch schema %v from the registry at %s: %w", id, c.host, err)}
}
