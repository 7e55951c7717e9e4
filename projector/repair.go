package projector

import (
	"context"
	"fmt"
	"slices"

	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// Origin is a key's stored version, and where in the log it came from.
type Origin struct {
	Key       []string `json:"key"`
	Version   string   `json:"version"`
	Deleted   bool     `json:"deleted"`
	Imported  bool     `json:"imported"` // it then has no place in the log
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	// TombstoneOffset is set while a tombstone is what deletes the row.
	TombstoneOffset *int64 `json:"tombstone_offset,omitempty"`
}

// Inspect gives a key's origin, or none if the projection has never stored it.
// The key has one part for each key column.
func (p *Projection) Inspect(ctx context.Context, key ...string) ([]Origin, error) {
	key, _, err := p.parseKey(key)
	if err != nil {
		return nil, err
	}
	return p.origins(ctx, func(g *store.Generation) ([]store.Origin, error) { return p.engine.Store.OriginOf(ctx, g, key) })
}

// HighestVersions gives the origins of the keys with the highest versions,
// where a poisoned one stands out. It reads the whole table.
func (p *Projection) HighestVersions(ctx context.Context, limit int) ([]Origin, error) {
	return p.origins(ctx, func(g *store.Generation) ([]store.Origin, error) { return p.engine.Store.Highest(ctx, g, limit) })
}

func (p *Projection) origins(ctx context.Context, find func(*store.Generation) ([]store.Origin, error)) ([]Origin, error) {
	served, err := p.served(ctx)
	if err != nil {
		return nil, err
	}
	found, err := find(served)
	origins := make([]Origin, len(found))
	for i, o := range found {
		origins[i] = Origin{o.Key, p.engine.Model.VersionText(o.Version), o.Deleted, o.Topic == "", o.Topic, o.Partition, o.Offset, o.TombstoneOffset}
	}
	return origins, err
}

func (p *Projection) served(ctx context.Context) (*store.Generation, error) {
	state, err := p.engine.Store.Projection(ctx, p.Name())
	if err != nil {
		return nil, err
	}
	return state.ServedTo(p.engine.Model)
}

// parseKey gives a key's canonical text and its encoding.
func (p *Projection) parseKey(key []string) ([]string, []byte, error) {
	encoded, err := p.engine.Model.ParseKey(key)
	if err != nil {
		return nil, nil, err
	}
	return p.engine.Model.KeyText(encoded), encoded, nil
}

// Erase removes a key's data from every generation and from the dead letters,
// and counts what it removed. The key is never stored again, at any version.
func (p *Projection) Erase(ctx context.Context, key ...string) (rows, deadLetters int64, err error) {
	key, encoded, err := p.parseKey(key)
	if err != nil {
		return 0, 0, err
	}
	err = p.engine.Retry(ctx, func() error {
		served, err := p.served(ctx)
		if err == nil {
			rows, deadLetters, err = p.engine.Store.Erase(ctx, served, key, encoded)
		}
		return err
	})
	return rows, deadLetters, err
}

// Exclusion is a run of events that do not count, from offset First to Last inclusive.
type Exclusion struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	First     int64  `json:"first"`
	Last      int64  `json:"last"`
}

func exclusionOf(e store.Exclusion) Exclusion { return Exclusion{e.Topic, e.Index, e.First, e.Last} }

// Exclude records that some events do not count. Services skip them from now
// on, and the next Replay mends the rows that they wrote.
func (p *Projection) Exclude(ctx context.Context, e Exclusion) error {
	logs, err := p.engine.Source.Describe(ctx, p.engine.Model.Topics)
	if err != nil {
		return err
	}
	partition := source.Partition{Topic: e.Topic, Index: e.Partition}
	i := slices.IndexFunc(logs, func(log source.Log) bool { return log.Partition == partition })
	switch {
	case i < 0:
		return fmt.Errorf("it does not read partition %s", partition)
	case e.First < 0 || e.First > e.Last:
		return fmt.Errorf("offsets %d-%d are not a range", e.First, e.Last)
	case e.Last >= logs[i].End:
		return fmt.Errorf("partition %s has no offset %d yet: events that are still to come cannot be excluded", partition, e.Last)
	}
	return p.engine.Lead(ctx, func(ctx context.Context, state *store.Projection) error {
		return p.engine.Store.Exclude(ctx, state, source.Position{Partition: partition, TopicID: logs[i].TopicID, Offset: e.First}, e.Last)
	})
}

// Readmit takes back one of the [Projection.Exclusions]. The next Replay applies its events.
func (p *Projection) Readmit(ctx context.Context, e Exclusion) error {
	stored, err := p.exclusions(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(stored, func(s store.Exclusion) bool { return exclusionOf(s) == e })
	if i < 0 {
		return fmt.Errorf("there is no exclusion of exactly offsets %d-%d of %s/%d", e.First, e.Last, e.Topic, e.Partition)
	}
	return p.engine.Lead(ctx, func(ctx context.Context, _ *store.Projection) error {
		return p.engine.Store.Readmit(ctx, p.Name(), stored[i])
	})
}

// Exclusions lists what Exclude has recorded.
func (p *Projection) Exclusions(ctx context.Context) ([]Exclusion, error) {
	stored, err := p.exclusions(ctx)
	exclusions := make([]Exclusion, len(stored))
	for i, e := range stored {
		exclusions[i] = exclusionOf(e)
	}
	return exclusions, err
}

func (p *Projection) exclusions(ctx context.Context) ([]store.Exclusion, error) {
	amendments, err := store.ReadAmendments(ctx, p.engine.Store, p.Name(), nil)
	switch {
	case store.IsMissing(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return amendments.Exclusions, nil
}
