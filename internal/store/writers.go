package store

import (
	"context"
	"time"

	"gorm.io/gorm"
)

// HeartbeatInterval is how often a service reports. One that misses a few counts as gone.
const HeartbeatInterval = 3 * time.Second

// Writer is one service's latest report on one projection.
type Writer struct {
	Projection string
	Instance   string
	Revision   int
	State      string
	Detail     string
}

// Stopped is the state of a writer that waits for a person.
const Stopped = "stopped"

// Heartbeat records a service's reports.
func (s *Store) Heartbeat(ctx context.Context, instance string, reports []Writer) error {
	var projections, states, details []string
	var revisions []int
	for _, r := range reports {
		projections, revisions = append(projections, r.Projection), append(revisions, r.Revision)
		states, details = append(states, r.State), append(details, r.Detail)
	}
	ctx, cancel := context.WithTimeout(ctx, HeartbeatInterval)
	defer cancel()
	_, err := s.pool.Exec(ctx, `INSERT INTO _ratchet.writers (instance, seen_at, projection, revision, state, detail)
		SELECT $1, now(), * FROM unnest($2::text[], $3::integer[], $4::text[], $5::text[])
		ON CONFLICT (projection, instance) DO UPDATE SET seen_at = now(), state = excluded.state, detail = excluded.detail`,
		instance, projections, revisions, states, details)
	return err
}

// Leave removes a service's reports, and those of services that died long ago.
func (s *Store) Leave(ctx context.Context, instance string) error {
	return s.with(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Table("_ratchet.writers").Where("instance = ? OR seen_at < now() - interval '1 hour'", instance).Delete(&Writer{})
	})
}

// Writers lists the live services of a projection.
func (s *Store) Writers(ctx context.Context, projection string) ([]Writer, error) {
	var writers []Writer
	err := s.with(ctx, func(db *gorm.DB) *gorm.DB {
		return db.Table("_ratchet.writers").Where("projection = ? AND seen_at > now() - ? * interval '1 second'", projection, 4*HeartbeatInterval.Seconds()).
			Order("instance").Find(&writers)
	})
	if IsMissing(err) {
		return nil, nil
	}
	return writers, err
}
