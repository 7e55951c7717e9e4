package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/ratchet/ratchet/internal/rule"
	"github.com/ratchet/ratchet/schema"
)

// Letter is a parked event.
type Letter struct {
	schema.Record
	Stream   int32
	RowKey   []byte // nil if the event names no key
	Reason   string
	Detail   string
	ParkedAt time.Time
}

// Place gives where the event stands in the log.
func (l *Letter) Place() rule.Place { return rule.Place{Stream: l.Stream, Offset: l.Offset} }

// storedHeader is a header as JSON holds it: in base64, as either half may be any bytes.
type storedHeader struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

// holder is 0 for the served generation. Any other keeps its letters to itself until its cutover.
func (g *Generation) holder() int {
	if g.State == Served {
		return 0
	}
	return g.Number
}

// Park stores dead letters. One that is already there takes the new reason.
func (tx *Tx) Park(ctx context.Context, g *Generation, letters []Letter) error {
	if len(letters) == 0 {
		return nil
	}
	var (
		streams                   []int32
		offsets                   []int64
		times                     []*time.Time
		keys, values, rowKeys     [][]byte
		headers, reasons, details []string
	)
	for _, l := range letters {
		stored := make([]storedHeader, len(l.Headers))
		for i, h := range l.Headers {
			stored[i] = storedHeader{[]byte(h.Key), h.Value}
		}
		encoded, _ := json.Marshal(stored) // bytes only
		var at *time.Time
		if year := l.Time.Year(); year > 1 && year < 10000 { // a producer may set any timestamp
			at = &l.Time
		}
		streams, offsets, times = append(streams, l.Stream), append(offsets, l.Offset), append(times, at)
		keys, values, rowKeys = append(keys, l.Key), append(values, l.Value), append(rowKeys, l.RowKey)
		headers, reasons, details = append(headers, string(encoded)), append(reasons, l.Reason), append(details, l.Detail)
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	_, err := tx.exec(ctx, insertLetters+`SELECT $1, $2, $3, * FROM unnest($4::integer[], $5::bigint[], $6::timestamptz[],
			$7::bytea[], $8::bytea[], $9::jsonb[], $10::bytea[], $11::text[], $12::text[]) l (stream, record_offset)
		WHERE NOT EXISTS (SELECT FROM _ratchet.dead_letters d WHERE (projection, d.stream, d.record_offset) = ($1, l.stream, l.record_offset) AND dropped)`+
		renewLetters, g.Projection, g.Number, g.holder(), streams, offsets, times, keys, values, headers, rowKeys, reasons, details)
	return err
}

const (
	letterColumns = "stream, record_offset, record_time, record_key, record_value, record_headers, row_key, reason, detail"
	insertLetters = "INSERT INTO _ratchet.dead_letters AS letter (projection, parked_by, held_by, " + letterColumns + ") "
	renewLetters  = ` ON CONFLICT (projection, stream, record_offset, held_by) DO UPDATE
		SET parked_by = excluded.parked_by, row_key = excluded.row_key, reason = excluded.reason, detail = excluded.detail WHERE NOT letter.dropped`
)

// Publish makes the letters that a generation holds the projection's own.
func (tx *Tx) Publish(g *Generation) {
	tx.queue("WITH held AS (DELETE FROM _ratchet.dead_letters WHERE projection = $1 AND held_by = $2 RETURNING *) "+
		insertLetters+"SELECT projection, parked_by, 0, "+letterColumns+" FROM held"+renewLetters, g.Projection, g.Number)
}

// CountLetters counts the letters that stand against a generation's limit. A
// rebuild meets dropped letters again without storing them, so it has that much more room.
func CountLetters(ctx context.Context, q Querier, g *Generation) (int, error) {
	return value[int](ctx, q, `SELECT count(*) FILTER (WHERE held_by = $2 AND NOT dropped) - count(*) FILTER (WHERE $2 <> 0 AND dropped)
		FROM _ratchet.dead_letters WHERE projection = $1`, g.Projection, g.holder())
}

// Unrepeatable gives the places of events whose parking a second reading of the
// log might not repeat: it depends on the table's own rules, or on how partitions interleave.
func Unrepeatable(ctx context.Context, q Querier, projection string) (map[rule.Place]bool, error) {
	places, err := collect(ctx, q, pgx.RowToStructByPos[rule.Place], `SELECT stream, record_offset FROM _ratchet.dead_letters
		WHERE projection = $1 AND held_by = 0 AND reason IN ('rejected', 'conflict', 'unordered-tombstone')`, projection)
	set := make(map[rule.Place]bool, len(places))
	for _, place := range places {
		set[place] = true
	}
	return set, err
}

// Resolve deletes letters whose events are now accounted for.
func (tx *Tx) Resolve(ctx context.Context, projection string, places []rule.Place) error {
	streams, offsets := make([]int32, len(places)), make([]int64, len(places))
	for i, place := range places {
		streams[i], offsets[i] = place.Stream, place.Offset
	}
	_, err := tx.exec(ctx, `DELETE FROM _ratchet.dead_letters WHERE projection = $1 AND held_by = 0 AND NOT dropped
		AND (stream, record_offset) IN (SELECT * FROM unnest($2::integer[], $3::bigint[]))`, projection, streams, offsets)
	return err
}

// Selection picks dead letters. A field at its zero value picks all.
type Selection struct {
	Topic     string
	Partition *int32
	Offset    *int64
	Reason    string
	// Inherited picks what a cutover to this generation may have resolved: other
	// generations' letters, and conflicts, which carrying rows over can settle anew.
	Inherited *Generation
}

func (sel Selection) of(db *gorm.DB, projection string) *gorm.DB {
	db = db.Table("_ratchet.dead_letters AS l").Joins("JOIN _ratchet.streams s ON s.id = l.stream").
		Where("l.projection = ? AND held_by = 0 AND NOT dropped", projection)
	if sel.Topic != "" {
		db = db.Where("topic = ?", sel.Topic)
	}
	if sel.Partition != nil {
		db = db.Where("partition = ?", *sel.Partition)
	}
	if sel.Offset != nil {
		db = db.Where("record_offset = ?", *sel.Offset)
	}
	if sel.Reason != "" {
		db = db.Where("reason = ?", sel.Reason)
	}
	if sel.Inherited != nil {
		db = db.Where("(parked_by <> ? OR reason = 'conflict')", sel.Inherited.Number)
	}
	return db
}

type letterRow struct {
	Topic, Reason, Detail          string
	Partition, Stream              int32
	RecordOffset                   int64
	RecordTime                     *time.Time
	RecordKey, RecordValue, RowKey []byte
	RecordHeaders                  []storedHeader `gorm:"serializer:json"`
	ParkedAt                       time.Time
}

// Letters gives the next page of letters after a place, in the log's order. A
// page is bounded in letters and in bytes, and empty at the end.
func (s *Store) Letters(ctx context.Context, projection string, sel Selection, after rule.Place) ([]Letter, error) {
	const pageLetters, pageBytes = 2000, 8 << 20
	var rows []letterRow
	err := s.with(ctx, func(db *gorm.DB) *gorm.DB {
		db = db.Begin().Exec("SET LOCAL bytea_output = hex").Session(&gorm.Session{NewDB: true}) // the only form that pgx reads
		defer db.Rollback()
		page := sel.of(db, projection).Where("(stream, record_offset) > (?, ?)", after.Stream, after.Offset).
			Select("l.*, topic, partition, sum(octet_length(record_value)) OVER (ORDER BY stream, record_offset ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS bytes").
			Order("stream, record_offset").Limit(pageLetters)
		return db.Table("(?) AS page", page).Where("coalesce(bytes, 0) < ?", pageBytes).Order("stream, record_offset").Find(&rows)
	})
	if IsMissing(err) {
		return nil, nil
	}
	letters := make([]Letter, len(rows))
	for i, r := range rows {
		record := schema.Record{Topic: r.Topic, Partition: r.Partition, Offset: r.RecordOffset, Key: r.RecordKey, Value: r.RecordValue}
		if r.RecordTime != nil {
			record.Time = *r.RecordTime
		}
		for _, h := range r.RecordHeaders {
			record.Headers = append(record.Headers, schema.Header{Key: string(h.Key), Value: h.Value})
		}
		letters[i] = Letter{Record: record, Stream: r.Stream, RowKey: r.RowKey, Reason: r.Reason, Detail: r.Detail, ParkedAt: r.ParkedAt}
	}
	return letters, err
}

// LettersByReason counts a projection's dead letters.
func (s *Store) LettersByReason(ctx context.Context, projection string, sel Selection) (map[string]int, error) {
	var rows []struct {
		Reason string
		Count  int
	}
	err := s.with(ctx, func(db *gorm.DB) *gorm.DB {
		return sel.of(db, projection).Select("reason, count(*)").Group("reason").Find(&rows)
	})
	counts := map[string]int{}
	for _, r := range rows {
		counts[r.Reason] = r.Count
	}
	if IsMissing(err) {
		return counts, nil
	}
	return counts, err
}

// DropLetters discards the letters' events for good, and counts them.
func (s *Store) DropLetters(ctx context.Context, projection string, sel Selection) (dropped int, err error) {
	err = s.with(ctx, func(db *gorm.DB) *gorm.DB {
		db = db.Exec(`UPDATE _ratchet.dead_letters SET dropped = true, record_key = NULL, record_value = NULL, record_headers = NULL, row_key = NULL, detail = ''
			WHERE (projection, stream, record_offset, held_by) IN (?)`, sel.of(db, projection).Select("l.projection, stream, record_offset, held_by"))
		dropped = int(db.RowsAffected)
		return db
	})
	if IsMissing(err) {
		return 0, nil
	}
	return dropped, err
}
