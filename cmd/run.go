package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/projector"
)

func (a *app) runCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "run [NAME...]",
		Short: "Keep the projections up to date",
		Long: `Keep the named projections, or all of them, up to date. It creates what it needs
in the database, and never a topic. Start more instances to share the partitions.`,
		Example: a.examples("run", "run --listen 127.0.0.1:9464", "run --until-caught-up --fail-on-parked NAME"),
	}
	untilCaughtUp := c.Flags().Bool("until-caught-up", false, "exit at the end that the topics have now")
	failOnParked := c.Flags().Bool("fail-on-parked", false, "with --until-caught-up, exit 1 if there are dead letters")
	listen := c.Flags().String("listen", "", "serve the status page, /metrics, /healthz and /readyz on this `host:port`")
	return a.onMany(c, func(p *projector.Projector) error {
		if *failOnParked && !*untilCaughtUp {
			return usage("--fail-on-parked needs --until-caught-up")
		}
		a.limitMemory(a.config.Memory)
		if *listen != "" {
			stop, err := a.serve(c.Context(), *listen, p.Handler())
			if err != nil {
				return err
			}
			defer stop()
		}
		if !*untilCaughtUp {
			return p.Run(c.Context())
		}
		if err := p.CatchUp(c.Context()); err != nil || !*failOnParked {
			return err
		}
		return checkNothingParked(c.Context(), p)
	})
}

func (a *app) serve(ctx context.Context, address string, handler http.Handler) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	a.config.Logger.Info("serving the status page", "url", "http://"+listener.Addr().String())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.config.Logger.Error("the status page is no longer served", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}

func checkNothingParked(ctx context.Context, p *projector.Projector) error {
	statuses, err := p.Status(ctx)
	for _, s := range statuses {
		if s.DeadLetters > 0 {
			err = errors.Join(err, fmt.Errorf("%s has %s; see `dead-letters list %[1]s`", s.Name, count(s.DeadLetters, "dead letter")))
		}
	}
	return err
}
