package main

import (
	"context"
	"fmt"
	"time"

	"github.com/fatih/color"
	"github.com/jackc/pgx/v5"
	"github.com/segmentio/kafka-go"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
)

var (
	bold      = color.New(color.Bold)
	faint     = color.New(color.Faint)
	changed   = color.New(color.FgGreen)
	unchanged = color.New(color.FgYellow)
	parked    = color.New(color.FgRed)
)

func (d *demo) tour(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	profiles, err := d.projector.Projection(profilesView)
	if err != nil {
		return err
	}
	if err := await(ctx, d.projector.Ready); err != nil {
		return fmt.Errorf("waiting for the service to start: %w", err)
	}
	for _, step := range []struct {
		heading string
		show    func(context.Context, *projector.Projection) error
	}{
		{"1. Events reach the topic late, twice or broken", d.showEvents},
		{"2. The view holds each customer's newest snapshot", d.showRows},
		{"3. What could not be applied is kept, with the reason", d.showDeadLetters},
		{"4. A replay rebuilds the view while the service runs", d.showReplay},
	} {
		d.heading(step.heading)
		if err := step.show(ctx, profiles); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) showEvents(ctx context.Context, profiles *projector.Projection) error {
	writer := &kafka.Writer{Addr: kafka.TCP(d.broker), Topic: customersTopic, BatchSize: 1, RequiredAcks: kafka.RequireAll}
	defer writer.Close()
	const columns = "  %-1v  %-3s  %-7s  %-18s  %-9s  %s"
	d.say("%s", faint.Sprintf(columns, "#", "KEY", "VERSION", "EVENT", "OUTCOME", "WHY"))
	for offset, e := range story() {
		before := profiles.Counts()
		if err := writer.WriteMessages(ctx, kafka.Message{Key: []byte(e.customer), Value: []byte(e.value)}); err != nil {
			return err
		}
		if err := await(ctx, func() bool { return profiles.Counts() != before }); err != nil {
			return fmt.Errorf("waiting for event %d: %w", offset, err)
		}
		word, tint := outcome(before, profiles.Counts())
		d.say(columns, offset, e.customer, e.version, e.says, tint.Sprintf("%-9s", word), faint.Sprint(e.remark))
	}
	return nil
}

// outcome names the count that one event raised.
func outcome(before, after projector.Counts) (string, *color.Color) {
	switch {
	case after.Applied > before.Applied:
		return "applied", changed
	case after.Deleted > before.Deleted:
		return "deleted", changed
	case after.Duplicate > before.Duplicate:
		return "duplicate", unchanged
	case after.Stale > before.Stale:
		return "stale", unchanged
	case after.Ignored > before.Ignored:
		return "ignored", unchanged
	default:
		return "parked", parked
	}
}

func (d *demo) showRows(ctx context.Context, _ *projector.Projection) error {
	conn, err := pgx.Connect(ctx, d.databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	const query = "SELECT customer_id, version, name, city FROM " + profilesView
	rows, err := conn.Query(ctx, query+" ORDER BY 1")
	if err != nil {
		return err
	}
	const columns = "  %-11v  %-7v  %-4v  %v"
	d.say("  %s\n", query)
	d.say("%s", faint.Sprintf(columns, "customer_id", "version", "name", "city"))
	var customer, version, name, city any
	_, err = pgx.ForEachRow(rows, []any{&customer, &version, &name, &city}, func() error {
		d.say(columns, customer, version, name, city)
		return nil
	})
	return err
}

func (d *demo) showDeadLetters(ctx context.Context, profiles *projector.Projection) error {
	for letter, err := range profiles.DeadLetters(ctx, projector.Selection{}) {
		if err != nil {
			return err
		}
		d.say("  Event %d, key %s, %s: %s", letter.Offset, letter.Key, parked.Sprint(letter.Reason), letter.Detail)
		d.say("  All %d bytes are stored, for `dead-letters show`, `retry` or `drop`.", len(letter.Value))
	}
	return nil
}

func (d *demo) showReplay(ctx context.Context, profiles *projector.Projection) error {
	result, err := profiles.Replay(ctx, replay.Options{})
	if err != nil {
		return err
	}
	d.say("  Read %d events into generation %d, checked that no row would be lost,", result.Events, result.Generation)
	d.say("  and cut over. Writers paused for %s.\n", result.Pause.Round(100*time.Microsecond))
	return d.showRows(ctx, profiles)
}

func await(ctx context.Context, holds func() bool) (err error) {
	for err == nil && !holds() {
		err = pipeline.Sleep(ctx, 5*time.Millisecond)
	}
	return err
}
