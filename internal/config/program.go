package config

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/version"
)

// Parse reads a command line that has only flags. It prints help to out, and then returns [flag.ErrHelp].
func Parse(flags *flag.FlagSet, words []string, example string, out io.Writer) error {
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(words); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(out)
		flags.Usage()
		fmt.Fprintf(out, "\nEach flag is also a key of the file, with _ for -. Example:\n  %s\n", example)
		return err
	case err != nil:
		return fmt.Errorf("%w; see --help", err)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	}
	return nil
}

// Valid is what --check prints.
const Valid = "The settings are valid."

// Service is a program that only serves.
type Service struct {
	Name, Example string
	Flags         *flag.FlagSet
	Settings      *Set
	// Validate sees the settings as a whole, and dials nothing.
	Validate func() error
	// Serve stops gracefully when its context ends.
	Serve func(context.Context) error
}

// Main returns the exit status: 2 if the settings are not valid, and 1 if it cannot serve, or is not ready.
func (s Service) Main(words []string) int {
	fail := func(status int, err error) int {
		if err == nil {
			return 0
		}
		fmt.Fprintf(os.Stderr, "%s: %s\n", s.Name, safetext.Lines(err.Error()))
		return status
	}
	showVersion := s.Flags.Bool("version", false, "print the version")
	switch err := Parse(s.Flags, words, s.Example, os.Stdout); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return fail(2, err)
	case *showVersion:
		fmt.Println(s.Name, version.Current)
		return 0
	}
	if err := s.Settings.Load(os.Getenv); err != nil {
		return fail(2, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if s.Settings.HealthCheck {
		return fail(1, health.Ask(ctx, s.Settings.HealthAddress))
	}
	if err := s.Validate(); err != nil {
		return fail(2, err)
	}
	if s.Settings.Check {
		fmt.Println(Valid)
		return 0
	}
	return fail(1, s.Serve(ctx))
}
