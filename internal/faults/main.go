//go:build linux

// Command faults runs three instances of the service under load, against three
// Apache Kafka brokers and PostgreSQL, and breaks one thing after another. It
// fails unless the view ends up right, and prints how long each recovery took.
//
//	go run ./internal/faults                      # each kind of fault once
//	go run ./internal/faults -seed 7 -faults 200
//	go run ./internal/faults -fleet               # the cost of fifty projections in one process
//
// It needs Java and Maven, and starts every server itself, on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ratchet/ratchet/cmd"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "run" { // an instance is this same binary
		cmd.Main(declarations()...)
	}
	seed := flag.Uint64("seed", 1, "decides the events, the order of the faults and their victims")
	count := flag.Int("faults", len(faults), "how many faults to inject")
	only := flag.String("only", "", "inject only the faults whose names contain this `text`")
	fleet := flag.Bool("fleet", false, "instead, measure fifty projections in one process")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	logs, err := os.MkdirTemp("", "ratchet-faults-")
	if err != nil {
		log.Fatal(err)
	}
	if *fleet {
		err = measureFleet(ctx, logs)
	} else {
		err = run(ctx, logs, *seed, *count, *only)
	}
	if err != nil {
		log.Fatalf("%v\nThe instances' logs are in %s.", err, logs)
	}
	_ = os.RemoveAll(logs)
}

func run(ctx context.Context, logs string, seed uint64, count int, only string) (err error) {
	kinds := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !strings.Contains(f.name, only) })
	if len(kinds) == 0 {
		return fmt.Errorf("no fault's name contains %q", only)
	}
	r := &rig{random: rand.New(rand.NewPCG(seed, 0)), logs: logs}
	defer func() { err = errors.Join(err, r.stop()) }()
	if err := r.start(ctx, seed); err != nil {
		return err
	}
	results := report{}
	defer results.print(os.Stdout)
	for i := range count {
		if i%len(kinds) == 0 { // in rounds, so that every kind is met equally often
			r.random.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		f := kinds[i%len(kinds)]
		took, err := r.endure(ctx, f)
		if err != nil {
			return fmt.Errorf("fault %d of seed %d, %s: %w", i+1, seed, f.name, err)
		}
		results[f.name] = append(results[f.name], took)
		log.Printf("%d/%d %s: recovered in %s, took over in %s", i+1, count, f.name, seconds(took.recovery), seconds(took.takeover))
	}
	verdict, err := r.judge(ctx)
	if err == nil {
		fmt.Printf("Seed %d, %d faults. %s Out of space was %s.\n\n", seed, count, verdict, r.database.disk.method())
	}
	return err
}

// endure injects a fault, lifts it, and waits until all is as it was before.
func (r *rig) endure(ctx context.Context, f fault) (timing, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	t := &trial{rig: r, victim: r.instances[r.random.IntN(len(r.instances))]}
	if err := f.inject(t, ctx); err != nil {
		return t.timing, err
	}
	var err error
	if t.recovery, err = r.probe(ctx); err != nil {
		return t.timing, err
	}
	return t.timing, r.settle(ctx)
}
