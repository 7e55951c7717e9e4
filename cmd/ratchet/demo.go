package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sync/errgroup"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/projections"
	"github.com/ratchet/ratchet/projector"
)

func demoCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "demo",
		Short: "Watch Ratchet work, on throwaway servers",
		Long: `Start a throwaway PostgreSQL and an in-process Kafka broker, publish some awkward
events, show what becomes of each, replay them and clean up. It never connects to
your own servers. PostgreSQL is downloaded if the machine has none.`,
		Example: "  ratchet demo\n  ratchet demo --serve",
		Args:    cobra.NoArgs,
	}
	serve := c.Flags().Bool("serve", false, "stay up afterwards, and print how to connect")
	c.RunE = func(c *cobra.Command, _ []string) error {
		// A closed terminal or pipe must not cut the clean-up short.
		signal.Ignore(syscall.SIGPIPE)
		ctx, stop := signal.NotifyContext(c.Context(), syscall.SIGHUP)
		defer stop()
		d := &demo{out: c.OutOrStdout(), logs: c.ErrOrStderr(), serves: *serve}
		return d.run(ctx)
	}
	return c
}

// demo is the stock projections at work on throwaway servers.
type demo struct {
	out, logs io.Writer
	serves    bool

	broker, databaseURL string
	projector           *projector.Projector
}

func (d *demo) run(ctx context.Context) error {
	d.say("Starting a throwaway PostgreSQL and an in-process Kafka broker...")
	postgres, err := sandbox.StartPostgres(ctx, "fsync=off")
	if err == nil {
		d.databaseURL = postgres.URL("postgres")
		err = d.project(ctx)
		if stopErr := postgres.Stop(); stopErr != nil {
			return errors.Join(err, stopErr)
		}
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	d.say("\nStopped both servers and deleted their data.")
	if !d.serves && ctx.Err() == nil {
		d.say("`demo --serve` keeps them up, for psql, kcat and your own projections.")
	}
	return nil
}

// project runs the service for as long as the tour takes.
func (d *demo) project(ctx context.Context) error {
	// With one partition, every client's partitioner agrees on where a key goes.
	broker, err := sandbox.StartBroker(map[string]int32{customersTopic: 1, productsTopic: 1},
		kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1))
	if err != nil {
		return err
	}
	defer broker.Close()
	d.broker = broker.Addrs()[0]

	logger := hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: d.logs})
	d.projector, err = projector.New(projector.Config{Brokers: broker.Addrs(), DatabaseURL: d.databaseURL, Logger: logger}, projections.All()...)
	if err != nil {
		return err
	}
	defer d.projector.Close()

	ctx, finish := context.WithCancel(ctx)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return d.projector.Run(ctx) })
	both.Go(func() error {
		defer finish()
		if err := d.tour(ctx); err != nil || !d.serves {
			return err
		}
		return d.serve(ctx)
	})
	return both.Wait()
}

// serve says how to connect, and serves the status page until the context ends.
func (d *demo) serve(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	d.heading("Your turn")
	d.say("The service is still running. In another terminal:\n")
	d.say("  export RATCHET_BROKERS=%s", d.broker)
	d.say("  export RATCHET_DATABASE_URL='%s'\n", d.databaseURL)
	d.say(`  echo '{"productId": "P-1", "version": 1, "name": "Kettle", "price": 49.99}' |`)
	d.say(`    kcat -P -b "$RATCHET_BROKERS" -t %s -k P-1`, productsTopic)
	d.say(`  psql "$RATCHET_DATABASE_URL" -c 'TABLE product_search_view'`)
	d.say("  go run ./cmd/ratchet status\n")
	d.say("Publishing to a new topic creates it.")
	d.say("Status page: http://%s", listener.Addr())
	d.say("Press Ctrl-C to stop.")

	server := &http.Server{Handler: d.projector.Handler(), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (d *demo) say(format string, args ...any) {
	fmt.Fprintln(d.out, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

func (d *demo) heading(text string) { d.say("\n%s\n", bold.Sprint(text)) }
