// Bench measures Ratchet beside what a team would otherwise run, on the same
// Kafka, PostgreSQL, table and indexes. It starts both servers, interleaves the
// contenders, checks every result against an oracle, and prints medians as Markdown.
//
//	go run ./internal/bench                      the headline
//	go run ./internal/bench -sections all -chart chart.svg
//	go run ./internal/bench -ratchet-only -workloads unique -runs 1 -profile profiles
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

var sections = []struct {
	name string
	run  func(context.Context, *rig) error
}{
	{"headline", headline},
	{"scale", scale},
	{"latency", latency},
	{"reads", reads},
	{"shapes", shapes},
	{"formats", formats},
	{"import", importing},
}

type options struct {
	sections    []string
	workloads   *regexp.Regexp
	events      int
	runs        int
	streamFor   time.Duration
	kfake       bool
	jdbc        bool
	ratchetOnly bool
	profile     string
	chart       string
}

func main() {
	becomeRatchetIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags(os.Args[1:]), os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) options {
	var names []string
	for _, section := range sections {
		names = append(names, section.name)
	}
	o := options{sections: names[:1], workloads: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Func("sections", "all, or a `list` of "+strings.Join(names, ",")+" (default headline)", func(list string) error {
		if o.sections = strings.Split(list, ","); list == "all" {
			o.sections = names
		}
		for _, name := range o.sections {
			if !slices.Contains(names, name) {
				return fmt.Errorf("there is no section %q", name)
			}
		}
		return nil
	})
	flags.Func("workloads", "run only the workloads whose names match this `regexp`", func(pattern string) (err error) {
		o.workloads, err = regexp.Compile(pattern)
		return err
	})
	flags.IntVar(&o.events, "events", 1_000_000, "events in a workload; every other size follows from it")
	flags.IntVar(&o.runs, "runs", 3, "runs of each contender; tables show the median")
	flags.DurationVar(&o.streamFor, "stream", 10*time.Second, "length of one latency run")
	flags.BoolVar(&o.kfake, "kfake", false, "use the in-process broker, which needs no Java and leaves out the JDBC sink")
	flags.BoolVar(&o.jdbc, "jdbc", true, "include Kafka Connect's JDBC sink in the headline")
	flags.BoolVar(&o.ratchetOnly, "ratchet-only", false, "leave out the peers")
	flags.StringVar(&o.profile, "profile", "", "write a CPU profile of each Ratchet command to this `directory`")
	flags.StringVar(&o.chart, "chart", "", "draw the headline in this SVG `file`")
	_ = flags.Parse(args) // exits on an error
	return o
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	if o.events < 1000 || o.runs < 1 {
		return errors.New("-events must be at least 1000, and -runs at least 1")
	}
	if o.profile != "" {
		if err := os.MkdirAll(o.profile, 0o755); err != nil {
			return err
		}
	}
	r := &rig{options: o, out: out, log: hclog.New(&hclog.LoggerOptions{TimeFormat: time.TimeOnly})}
	defer func() { err = errors.Join(err, r.stop()) }()
	if err := r.start(ctx); err != nil {
		return err
	}
	for _, section := range sections {
		if !slices.Contains(o.sections, section.name) {
			continue
		}
		start := time.Now()
		if err := section.run(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", section.name, err)
		}
		r.log.Info("finished", "section", section.name, "took", time.Since(start).Round(time.Second))
	}
	return nil
}
