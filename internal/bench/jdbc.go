package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ratchet/ratchet/internal/sandbox"
)

// eventSchema lets Kafka Connect's JSON converter read the same topic as everyone
// else. Stock transforms then flatten the CloudEvent into a row.
//
//go:embed jdbc_event_schema.json
var eventSchema string

// A worker is a standalone Kafka Connect that runs Debezium's JDBC sink.
type worker struct {
	*sandbox.Process
	url string
}

// sinkSettings are those that the sweep varies.
type sinkSettings struct{ tasks, batch int }

var sinkSweep = []sinkSettings{{2, 2000}, {2, 10_000}, {2, 25_000}, {8, 10_000}}

func (r *rig) startWorker(ctx context.Context) (*worker, error) {
	port, err := sandbox.FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ratchet-connect-")
	if err != nil {
		return nil, err
	}
	r.stops = append(r.stops, func() error { return os.RemoveAll(dir) })
	w := &worker{url: fmt.Sprintf("http://127.0.0.1:%d", port)}
	properties := filepath.Join(dir, "worker.properties")
	// Offsets are committed often because they are how the benchmark sees the sink finish.
	err = os.WriteFile(properties, fmt.Appendf(nil, `bootstrap.servers=%s
listeners=%s
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
plugin.discovery=service_load
offset.storage.file.filename=%s/offsets
offset.flush.interval.ms=100
`, r.brokers[0], w.url, dir), 0o600)
	if err != nil {
		return nil, err
	}
	cmd := r.kafka.Command(ctx, "connect", properties)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	if w.Process, err = sandbox.Spawn(cmd); err != nil {
		return nil, err
	}
	r.onStop(w.Kill)
	return w, await(ctx, "Kafka Connect", func() (bool, error) {
		select {
		case <-w.Exited():
			return false, fmt.Errorf("the Kafka Connect worker exited: %s", &log)
		default:
			_, err := w.call(ctx, http.MethodGet, "/health", nil)
			return err == nil, nil
		}
	})
}

// bestSink warms the worker up, tries each of the sweep's settings, and returns the fastest.
func (w *worker) bestSink(ctx context.Context, d *dataset) (best sinkSettings, err error) {
	if _, err := w.sink(ctx, d, sinkSweep[0]); err != nil {
		return best, err
	}
	var fastest float64
	for _, settings := range sinkSweep {
		got, err := w.sink(ctx, d, settings)
		if err != nil {
			return best, err
		}
		d.log.Info("swept the JDBC sink", "tasks", settings.tasks, "batch", settings.batch, "rate", count(got.rate))
		if got.rate > fastest {
			best, fastest = settings, got.rate
		}
	}
	return best, nil
}

// sink times one connector. A lock on the table holds its tasks at their first
// write, so starting, joining the group and decoding a first batch are all free.
func (w *worker) sink(ctx context.Context, d *dataset, settings sinkSettings) (_ result, err error) {
	name := d.newName("sink")
	if err := errors.Join(d.createPeerTable(ctx), d.settle(ctx), d.exec(ctx, "BEGIN", "LOCK "+peerTable+" IN EXCLUSIVE MODE")); err != nil {
		return result{}, err
	}
	if _, err := w.call(ctx, http.MethodPut, "/connectors/"+name+"/config", sinkConfig(d, settings)); err != nil {
		return result{}, err
	}
	err = w.await(ctx, name, func() (ready bool, err error) {
		err = d.db.QueryRow(ctx, "SELECT count(*) >= $1 FROM pg_locks WHERE NOT granted", settings.tasks).Scan(&ready)
		return ready, err
	})
	if err := errors.Join(err, d.exec(ctx, "COMMIT")); err != nil {
		return result{}, err
	}
	start := time.Now()
	err = w.await(ctx, name, func() (bool, error) {
		offsets, err := d.admin.FetchOffsets(ctx, "connect-"+name)
		committed := 0
		for _, offset := range offsets[d.topic] {
			committed += int(offset.At)
		}
		return committed == d.size(), err
	})
	if err != nil {
		return result{}, err
	}
	got := d.timed(time.Since(start))
	if _, err := w.call(ctx, http.MethodDelete, "/connectors/"+name, nil); err != nil {
		return result{}, err
	}
	got.wrongRows, err = d.wrongRows(ctx, peerTable)
	return got, err
}

func sinkConfig(d *dataset, settings sinkSettings) map[string]string {
	const transforms = "org.apache.kafka.connect.transforms."
	login := d.db.Config()
	return map[string]string{
		"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
		"topics":                 d.topic,
		"connection.url":         "jdbc:postgresql://" + d.postgres.Addr() + "/" + database + "?sslmode=disable",
		"connection.username":    login.User,
		"connection.password":    login.Password,
		"collection.name.format": peerTable,

		"insert.mode":                            "upsert",
		"primary.key.mode":                       "record_key",
		"primary.key.fields":                     "customer_id",
		"use.reduction.buffer":                   "true",
		"dialect.postgres.unnest.insert.enabled": "true",
		"tasks.max":                              strconv.Itoa(settings.tasks),
		"batch.size":                             strconv.Itoa(settings.batch),
		"consumer.override.max.poll.records":     strconv.Itoa(settings.batch),

		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.schema.content": eventSchema,
		"transforms":                     "key,flatten,rename",
		"transforms.key.type":            transforms + "HoistField$Key",
		"transforms.key.field":           "customer_id",
		"transforms.flatten.type":        transforms + "Flatten$Value",
		"transforms.rename.type":         transforms + "ReplaceField$Value",
		"transforms.rename.renames": "data.customerId:customer_id,data.version:version," +
			"data.name:name,data.email:email,data.updatedAt:updated_at," +
			"data.shippingAddress.line1:line1,data.shippingAddress.city:city," +
			"data.shippingAddress.postalCode:postal_code,data.shippingAddress.country:country",
	}
}

// await is the general await, but gives up once a task of the connector has failed.
func (w *worker) await(ctx context.Context, connector string, done func() (bool, error)) error {
	asked := time.Now()
	return await(ctx, "the JDBC sink", func() (bool, error) {
		if time.Since(asked) > 2*time.Second {
			asked = time.Now()
			status, err := w.call(ctx, http.MethodGet, "/connectors/"+connector+"/status", nil)
			if err != nil || strings.Contains(status, `"FAILED"`) {
				return false, errors.Join(err, fmt.Errorf("the JDBC sink failed: %s", status))
			}
		}
		return done()
	})
}

func (w *worker) call(ctx context.Context, method, path string, config map[string]string) (string, error) {
	var body []byte
	if config != nil {
		body = mustJSON(config)
	}
	request, err := http.NewRequestWithContext(ctx, method, w.url+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return string(answer), err
}
