// Command openshell-supervisor guards one sandbox. Drivers start it; people do not.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/version"
	"github.com/openshell/openshell/supervisor"
)

func main() {
	if len(os.Args) > 1 && (len(os.Args) != 3 || os.Args[1] != "--bootstrap") {
		fmt.Println("openshell-supervisor", version.Current)
		if os.Args[1] != "--version" {
			fmt.Fprintln(os.Stderr, "A driver starts this program, with a bootstrap on standard input or in --bootstrap FILE. Try `openshell sandbox create`.")
			os.Exit(2)
		}
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "openshell-supervisor:", err)
		os.Exit(1)
	}
}

func run() error {
	// Its memory holds the sandbox's CA key and tokens: no core file, and no debugger of the same user.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	// The live heap is a few megabytes, so by default a busy supervisor would collect
	// every few hundred requests. Its bound on memory takes over when it holds many connections.
	debug.SetGCPercent(400)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	telemetry.Start("openshell-supervisor", slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if len(os.Args) == 1 {
		return supervisor.Run(ctx, os.Stdin)
	}
	// The file holds tokens, and serves once. One in a pod's read-only volume is for the driver to remove.
	bootstrap, err := os.ReadFile(os.Args[2])
	if err != nil {
		return err
	}
	if err := os.Remove(os.Args[2]); err != nil && !errors.Is(err, unix.EROFS) {
		return err
	}
	return supervisor.Run(ctx, bytes.NewReader(bootstrap))
}
