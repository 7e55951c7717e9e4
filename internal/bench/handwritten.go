package main

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
)

// peerTable is where every contender but Ratchet writes.
const peerTable = "peer"

// A consumer is what a team would write by hand: a kafka-go Reader for each
// partition, encoding/json, a fold to each key's newest snapshot, and a GORM upsert
// guarded by the version. It is spared joining a group and committing offsets.
type consumer struct {
	batch  int           // events folded into one statement, at most
	linger time.Duration // how long a batch waits to fill
	follow bool          // keep reading past the topic's present end
}

var (
	perEvent = consumer{batch: 1, linger: time.Second}
	batched  = consumer{batch: 5000, linger: time.Second}
)

// catchUp times a consumer from its first event to its last commit.
func (d *dataset) catchUp(name string, c consumer) trial {
	return trial{name, func(ctx context.Context) (result, error) {
		if err := errors.Join(d.createPeerTable(ctx), d.settle(ctx)); err != nil {
			return result{}, err
		}
		elapsed, err := c.run(ctx, d)
		if err != nil {
			return result{}, err
		}
		return d.timed(elapsed), d.check(ctx, peerTable)
	}}
}

func (d *dataset) createPeerTable(ctx context.Context) error {
	if err := d.exec(ctx, "DROP TABLE IF EXISTS "+peerTable); err != nil {
		return err
	}
	return d.withGORM(ctx, func(db *gorm.DB) error { return db.AutoMigrate(d.workload.shape.row(snapshot{})) })
}

func (d *dataset) withGORM(ctx context.Context, use func(*gorm.DB) error) error {
	db, err := gorm.Open(postgres.Open(d.url), &gorm.Config{SkipDefaultTransaction: true, Logger: logger.Discard})
	if err != nil {
		return err
	}
	pool, err := db.DB()
	if err != nil {
		return err
	}
	defer pool.Close()
	// Connecting is start-up, so have a connection ready for each partition.
	pool.SetMaxIdleConns(d.workload.partitions)
	conns := make([]*sql.Conn, d.workload.partitions)
	for i := range conns {
		if conns[i], err = pool.Conn(ctx); err != nil {
			return err
		}
	}
	for _, conn := range conns {
		conn.Close()
	}
	return use(db.Table(peerTable).WithContext(ctx))
}

func (c consumer) run(ctx context.Context, d *dataset) (elapsed time.Duration, err error) {
	group, ctx := errgroup.WithContext(ctx)
	start := sync.OnceValue(time.Now)
	err = d.withGORM(ctx, func(db *gorm.DB) error {
		db = db.Clauses(clause.OnConflict{
			UpdateAll: true,
			Where:     clause.Where{Exprs: []clause.Expression{gorm.Expr("excluded.version > " + peerTable + ".version")}},
		}).Session(&gorm.Session{})
		// A statement takes at most 65,535 parameters.
		c.batch = min(c.batch, math.MaxUint16/(len(d.columns)+1))
		for partition := range d.workload.partitions {
			reader := kafka.NewReader(kafka.ReaderConfig{
				Brokers: d.brokers, Topic: d.topic, Partition: partition,
				MaxBytes: 1 << 20, MaxWait: time.Second, QueueCapacity: batched.batch,
			})
			defer func() { go reader.Close() }() // Close waits out MaxWait
			end := int64(math.MaxInt64)
			if !c.follow {
				end = d.ends[partition]
			}
			group.Go(func() error {
				for next := int64(0); next < end; {
					messages, err := c.fetch(ctx, reader, end, start)
					if err != nil {
						return err
					}
					if err := d.workload.shape.upsert(db, messages); err != nil {
						return err
					}
					next = messages[len(messages)-1].Offset + 1
				}
				return nil
			})
		}
		err := group.Wait()
		elapsed = time.Since(start())
		return err
	})
	return elapsed, err
}

// fetch waits for one message, and then for as many more as the batch and the linger allow.
func (c consumer) fetch(ctx context.Context, reader *kafka.Reader, end int64, start func() time.Time) ([]kafka.Message, error) {
	message, err := reader.FetchMessage(ctx)
	if err != nil {
		return nil, err
	}
	start()
	messages := []kafka.Message{message}
	lingering, cancel := context.WithTimeout(ctx, c.linger)
	defer cancel()
	for len(messages) < c.batch && message.Offset+1 < end {
		if message, err = reader.FetchMessage(lingering); err != nil {
			break // the linger is over, or the next fetch reports it
		}
		messages = append(messages, message)
	}
	return messages, nil
}

// A keyed row tells the hand-written fold its key and version.
type keyed interface {
	identity() (key string, version int64)
}

// upserter is the typed part of the hand-written consumer.
func upserter[Row keyed](decode func([]byte) (Row, error)) func(*gorm.DB, []kafka.Message) error {
	return func(db *gorm.DB, messages []kafka.Message) error {
		rows := make([]Row, 0, len(messages))
		places := make(map[string]int, len(messages))
		for _, message := range messages {
			row, err := decode(message.Value)
			if err != nil {
				return err
			}
			key, version := row.identity()
			if place, seen := places[key]; !seen {
				places[key] = len(rows)
				rows = append(rows, row)
			} else if _, held := rows[place].identity(); version > held {
				rows[place] = row
			}
		}
		return db.Create(&rows).Error
	}
}
