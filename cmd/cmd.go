// Package cmd is Ratchet's command line. A program that calls [Main] with its
// projections gets all of it: the service, rebuilds, status and repairs.
//
//	func main() { cmd.Main(schema.Projection[Customer]{Topic: "customers"}) }
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
	"github.com/ratchet/ratchet/schema"
)

// The exit codes.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2 // or a fault in a declaration
	exitRefused = 3 // or differences found
)

// Main runs the command line for some projections, and exits.
func Main(projections ...schema.Declaration) { Program{Projections: projections}.Main() }

// Program is the command line, for those who need more than [Main].
type Program struct {
	Projections []schema.Declaration
	// Configure, if set, has the last word on the settings that flags gave. Use
	// it to plug in a SASL mechanism, a logger or a metrics registry.
	Configure func(*projector.Config) error
	// Commands are added to Ratchet's own.
	Commands []*cobra.Command
	// Version is what --version prints. Default: the main module's version.
	Version string
}

// Main runs the program on the process's arguments, and exits. The first
// interrupt or SIGTERM stops it cleanly, and a second at once.
func (p Program) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	a := &app{Program: p, ownsProcess: true}
	os.Exit(a.run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs the program on some arguments, and returns its exit code.
func (p Program) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return (&app{Program: p}).run(ctx, args, stdout, stderr)
}

// app is one run of a program.
type app struct {
	Program
	settings
	name        string
	ownsProcess bool
	began       bool // the arguments were accepted
}

func (a *app) run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a.name = strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean the process's own
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted; running the same command again carries on")
	}
	fmt.Fprintf(stderr, "%s: %s\n", a.name, printableLines(err.Error()))
	if !a.began {
		fmt.Fprintf(stderr, "See `%s --help`.\n", command.CommandPath())
		return exitUsage
	}
	return exitCode(err)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   a.name,
		Short: "Keep PostgreSQL views in step with snapshot events in Kafka",
		Long: `Keep PostgreSQL views in step with snapshot events in Kafka.

Every flag can also be set by a variable: --database-url by RATCHET_DATABASE_URL.
Exit codes: 0 done, 1 failed, 2 wrong usage or declaration, 3 refused or differences found.`,
		Example: a.examples("run", "status", "replay NAME"),
		Version: a.version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(c *cobra.Command, _ []string) error {
			err := flagsFromEnvironment(c.Flags())
			if err == nil {
				err = c.ValidateFlagGroups()
			}
			a.began = err == nil
			return err
		},
	}
	a.addFlags(root.PersistentFlags())
	root.AddCommand(a.runCommand(), a.statusCommand(), a.replayCommand(), a.verifyCommand(), a.rollbackCommand(), a.dropPreviousCommand(),
		a.deadLettersCommand(), a.migrateCommand(), a.importCommand(), a.inspectCommand(), a.excludeCommand(), a.eraseCommand())
	root.AddCommand(a.Commands...)
	return root
}

func (a *app) version() string {
	if info, ok := debug.ReadBuildInfo(); ok && a.Version == "" && info.Main.Version != "" {
		return info.Main.Version
	}
	return a.Version
}

func (a *app) examples(lines ...string) string {
	return "  " + a.name + " " + strings.Join(lines, "\n  "+a.name+" ")
}

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func usage(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, ok := errors.AsType[*projector.DeclarationError](err); ok {
		return exitUsage
	}
	_, refused := errors.AsType[*replay.RefusedError](err)
	if _, incomplete := errors.AsType[*pipeline.IncompleteError](err); refused || incomplete {
		return exitRefused
	}
	return exitFailed
}
