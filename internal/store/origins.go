package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"
)

// Origin is a key's version, and where in the log it came from.
type Origin struct {
	Key             []string
	Version         []byte
	Deleted         bool
	Topic           string // empty for an imported row
	Partition       int32
	Offset          int64
	TombstoneOffset *int64 // set while a tombstone is what deletes the row
}

// OriginOf gives the origin of a key given as text, or none if it is not stored.
func (s *Store) OriginOf(ctx context.Context, g *Generation, key []string) ([]Origin, error) {
	return s.origins(ctx, g, "WHERE "+g.Shape.matching(g.Shape, key))
}

// Highest gives the origins of the keys with the highest versions.
func (s *Store) Highest(ctx context.Context, g *Generation, limit int) ([]Origin, error) {
	return s.origins(ctx, g, fmt.Sprintf("ORDER BY _ratchet_version DESC LIMIT %d", limit))
}

func (s *Store) origins(ctx context.Context, g *Generation, choice string) (origins []Origin, err error) {
	err = s.Transact(ctx, func(tx *Tx) error {
		tx.set("bytea_output", "hex") // the only form that pgx reads
		origins, err = collectSlowly(ctx, tx, pgx.RowToStructByPos[Origin], "SELECT "+textArray("t.", g.Shape.Key)+`,
				_ratchet_version, _ratchet_deleted, coalesce(s.topic, ''), coalesce(s.partition, 0), _ratchet_offset,
				CASE WHEN _ratchet_tombstoned THEN _ratchet_tombstone_offset END
			FROM (SELECT * FROM `+g.Relation()+" "+choice+`) t LEFT JOIN _ratchet.streams s ON s.id = _ratchet_stream ORDER BY _ratchet_version DESC`)
		return err
	})
	return origins, err
}

// Reached reports, on a reader's own connection, whether the served generation
// holds a key at a version or higher.
func Reached(db *gorm.DB, projection string, shape Shape, key []string, version []byte) (reached bool, err error) {
	// GORM's own statements would take a ? or an @ in a key for a placeholder.
	ctx, conn := db.Statement.Context, db.Statement.ConnPool
	var table string
	err = conn.QueryRowContext(ctx, "SELECT coalesce(max(table_name), '') FROM _ratchet.generations WHERE projection = $1 AND state = 'served'",
		projection).Scan(&table)
	if err == nil && table != "" {
		values := []any{version}
		match := join(shape.Key, " AND ", func(name string) string {
			values = append(values, key[len(values)-1])
			return fmt.Sprintf("%s = $%d", quote(name), len(values))
		})
		err = conn.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM "+quote("_ratchet", table)+" WHERE _ratchet_version >= $1 AND "+match+")", values...).Scan(&reached)
	}
	if IsMissing(err) { // not built yet, or dropped between the two statements
		return false, nil
	}
	return reached, err
}
