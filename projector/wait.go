package projector

import (
	"context"
	"fmt"
	"time"

	"gorm.io/gorm"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/schema"
)

// WaitFor returns once db shows row's key at row's version or a higher one, or
// deleted at such a version. Only the key and version fields of row are read.
//
// It polls on db itself, so it needs no Projector, and on a replica it waits for
// that replica. Give it a context with a deadline: a parked event never arrives.
// The role of db needs USAGE on schema _ratchet, and SELECT on
// _ratchet.generations and on the served generation's table.
func WaitFor[Row any](ctx context.Context, db *gorm.DB, projection schema.Projection[Row], row Row) error {
	models, err := model.Compile(projection)
	if err != nil {
		return err
	}
	m := models[0]
	encoded, version, err := m.Identify(&row)
	if err != nil {
		return err
	}
	shape, key := store.ShapeOf(m), m.KeyText(encoded)
	for delay := time.Millisecond; ; delay = min(delay*3/2, 50*time.Millisecond) {
		reached, err := store.Reached(db.WithContext(ctx), m.Name, shape, key, version)
		if reached {
			return nil
		}
		if err == nil || ctx.Err() != nil {
			err = pipeline.Sleep(ctx, delay)
		}
		if err != nil {
			return fmt.Errorf("waiting for %s to reach version %s: %w", m.Name, m.VersionText(version), err)
		}
	}
}
