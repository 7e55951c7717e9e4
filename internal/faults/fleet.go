//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/schema"
)

const (
	fleetSize     = 50
	fleetBacklog  = 100_000 // events, which every projection reads
	fleetVariable = "FAULTS_FLEET"
	idleWindow    = 30 * time.Second
)

// declarations are what an instance runs.
func declarations() (all []schema.Declaration) {
	if os.Getenv(fleetVariable) == "" {
		return []schema.Declaration{projections.CustomerShippingProfiles()}
	}
	for n := range fleetSize {
		projection := projections.CustomerShippingProfiles()
		projection.Name = fmt.Sprint("profiles_", n)
		all = append(all, projection)
	}
	return all
}

// measureFleet prints what fifty projections in one process cost, idle and under a backlog.
func measureFleet(ctx context.Context, logs string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Minute)
	defer cancel()
	r := new(rig)
	defer func() { err = errors.Join(err, r.stop()) }()
	if err := r.startKafka(ctx, 1, partitions); err != nil {
		return err
	}
	if err := r.startDatabase(ctx); err != nil {
		return err
	}
	if err := r.database.administer(ctx, "CREATE DATABASE "+databaseName); err != nil {
		return err
	}
	i := &instance{log: filepath.Join(logs, "1.log"), env: append(connectionEnv(r.kafka.Addrs(), r.database.URL(databaseName)), fleetVariable+"=1")}

	if err := r.publishNew(ctx, 0, partitions); err != nil {
		return err
	}
	if err := r.whenCaughtUp(ctx, i, func() error { return printIdleCPU(ctx, i) }); err != nil {
		return err
	}
	if err := r.publishNew(ctx, partitions, fleetBacklog); err != nil {
		return err
	}
	if err := r.printToolLag(ctx, "stopped"); err != nil {
		return err
	}
	if err := r.whenCaughtUp(ctx, i, func() error { return printPeakMemory(i, "catching up") }); err != nil {
		return err
	}
	if err := r.printToolLag(ctx, "caught up"); err != nil {
		return err
	}
	if _, err := r.database.pool.Exec(ctx, "DROP SCHEMA _ratchet CASCADE"); err != nil {
		return err
	}
	return r.whenCaughtUp(ctx, i, func() error { return printPeakMemory(i, "building from nothing") })
}

func (r *rig) publishNew(ctx context.Context, first, count int) error {
	for n := first; n < first+count; n++ {
		r.load.publish(snapshot{key: fmt.Sprint("once-", n), partition: int32(n % partitions), version: 1})
	}
	return errors.Join(r.client.Flush(ctx), r.load.err)
}

// whenCaughtUp runs the instance until every projection has read everything, and measures it then.
func (r *rig) whenCaughtUp(ctx context.Context, i *instance, measure func() error) (err error) {
	if err := i.start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, i.stop()) }()
	err = await(ctx, "every projection to catch up", func() error {
		var read int
		err := r.database.pool.QueryRow(ctx, `SELECT coalesce(sum(next_offset), 0) FROM _ratchet.checkpoints c
			JOIN _ratchet.generations g ON (g.projection, number) = (c.projection, generation) WHERE state = 'served'`).Scan(&read)
		if err == nil && read < fleetSize*r.load.events {
			err = fmt.Errorf("they have read %d events", read)
		}
		return err
	})
	if err != nil {
		return err
	}
	return measure()
}

func printIdleCPU(ctx context.Context, i *instance) error {
	if err := pipeline.Sleep(ctx, 10*time.Second); err != nil { // for the groups to form
		return err
	}
	before, errBefore := i.cpuTime()
	err := pipeline.Sleep(ctx, idleWindow)
	after, errAfter := i.cpuTime()
	fmt.Printf("CPU, idle for %s: %.2f%% of a core\n", idleWindow, 100*float64(after-before)/float64(idleWindow))
	return errors.Join(errBefore, err, errAfter)
}

func (i *instance) cpuTime() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", i.pid))
	if err != nil {
		return 0, err
	}
	const tick = 10 * time.Millisecond
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:], " "), &user, &system)
	return time.Duration(user+system) * tick, err
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func printPeakMemory(i *instance, doing string) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", i.pid))
	if err != nil {
		return err
	}
	kibibytes, err := strconv.ParseUint(string(peakResident.FindSubmatch(status)[1]), 10, 64)
	fmt.Printf("Peak resident memory, %s: %s\n", doing, humanize.IBytes(kibibytes<<10))
	return err
}

// printToolLag adds up the LAG column of Kafka's own tool.
func (r *rig) printToolLag(ctx context.Context, when string) error {
	table, err := r.kafka.Tool(ctx, "consumer-groups", "--describe", "--all-groups")
	var rows, total int
	for line := range strings.Lines(table) {
		if columns := strings.Fields(line); len(columns) > 5 && columns[1] == topic {
			if lag, err := strconv.Atoi(columns[5]); err == nil {
				rows, total = rows+1, total+lag
			}
		}
	}
	fmt.Printf("Lag in kafka-consumer-groups, %s: %d over %d partitions\n", when, total, rows)
	return err
}
