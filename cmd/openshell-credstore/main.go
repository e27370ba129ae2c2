// Command openshell-credstore runs the credential store apart from the gateway.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/openshell/openshell/internal/telemetry/metrics"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/version"
)

func main() {
	dir := flag.String("dir", "", "the `folder` for its socket and its files (required)")
	showVersion := flag.Bool("version", false, "print the version")
	switch flag.Parse(); {
	case *showVersion:
		fmt.Println("openshell-credstore", version.Current)
	case *dir == "" || flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	default:
		if err := run(*dir); err != nil {
			fmt.Fprintln(os.Stderr, "openshell-credstore:", safetext.Line(err.Error()))
			os.Exit(1)
		}
	}
}

func run(dir string) error {
	// Keys pass through its memory: no core file, and no debugger of the same user.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	defer metrics.Start("openshell-credstore", slog.Default())()
	return credstore.Serve(ctx, dir, os.Getenv, func(socket string) { fmt.Println("OPENSHELL_CREDSTORE_ADDRESS=unix:" + socket) })
}
