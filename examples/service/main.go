// Command service embeds the engine in an HTTP service that reads its own writes.
//
// It takes RATCHET_BROKERS and RATCHET_DATABASE_URL, and needs the topic "notes".
package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/ratchet/ratchet/projector"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "serve HTTP on this `host:port`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	config := projector.Config{
		Brokers:     strings.FieldsFunc(os.Getenv("RATCHET_BROKERS"), func(r rune) bool { return r == ',' || r == ' ' }),
		DatabaseURL: os.Getenv("RATCHET_DATABASE_URL"),
	}
	if err := run(ctx, config, *listen); err != nil {
		hclog.Default().Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, config projector.Config, address string) error {
	engine, err := projector.New(config, notes)
	if err != nil {
		return err
	}
	defer engine.Close()
	// Catching up first means that the view exists before any request reads it.
	if err := engine.CatchUp(ctx); err != nil {
		return err
	}
	db, err := gorm.Open(postgres.Open(config.DatabaseURL), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	events := &kafka.Writer{
		Addr: kafka.TCP(config.Brokers...), Topic: notes.Topic,
		Balancer: &kafka.Murmur2Balancer{}, RequiredAcks: kafka.RequireAll, BatchTimeout: time.Millisecond,
	}
	defer events.Close()

	api := noteAPI{db, events}
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /notes/{id}", api.put)
	mux.HandleFunc("GET /notes/{id}", api.get)
	mux.Handle("/ratchet/", http.StripPrefix("/ratchet", engine.Handler()))
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	hclog.Default().Info("listening", "url", "http://"+listener.Addr().String())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return engine.Run(ctx) })
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
