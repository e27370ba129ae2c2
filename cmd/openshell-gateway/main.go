// Command openshell-gateway runs a gateway. By default that is one user's, with the other services and the
// local driver in the same process, and the CLI starts it when it is needed. With --listen it serves other people.
//
// It exits with 0 when it is stopped or idle, 1 on an error, 2 on bad usage, and 3 if a
// gateway is already running. Sandboxes keep running in every case.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/openshell/openshell/drivers/local"
	"github.com/openshell/openshell/drivers/local/stage"
	"github.com/openshell/openshell/internal/telemetry/metrics"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/allinone"
	"github.com/openshell/openshell/internal/config"
	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/timerslack"
	"github.com/openshell/openshell/internal/version"
)

func main() { os.Exit(run()) }

func run() int {
	// Supervisors and runtimes inherit this.
	timerslack.Relax()
	if len(os.Args) > 1 && os.Args[1] == stage.ServeCommand {
		return local.Main(os.Args[2:])
	}
	args, err := parseArguments(os.Args[1:], os.Getenv, os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return fail(2, err)
	}
	if args.version {
		fmt.Println("openshell-gateway", version.Current)
		return 0
	}
	if args.settings.HealthCheck {
		if err := health.Ask(context.Background(), args.settings.HealthAddress); err != nil {
			return fail(1, err)
		}
		return 0
	}
	if err := args.Check(); err != nil {
		return fail(2, err)
	}
	if args.settings.Check {
		fmt.Println(config.Valid)
		return 0
	}
	// One user's gateway holds a few megabytes, so by default it would collect during every other start of a sandbox.
	if args.Shared == nil && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
	args.Ready, err = readySignal(args.readyFD)
	if err != nil {
		return fail(2, err)
	}
	// Keys pass through its memory: no core file. It must stay dumpable, or it could not map ids for a sandbox.
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return fail(1, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	args.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	defer metrics.Start("openshell-gateway", args.Logger)()
	switch err := allinone.Run(ctx, args.Config); {
	case errors.Is(err, allinone.ErrRunning):
		return fail(3, err)
	case err != nil && ctx.Err() == nil:
		return fail(1, err)
	}
	return 0
}

func fail(code int, err error) int {
	fmt.Fprintln(os.Stderr, "openshell-gateway:", safetext.Lines(err.Error()))
	return code
}

// readySignal returns what tells the starter that we are listening, or nil if nobody asked.
func readySignal(fd int) (func(), error) {
	if fd == noDescriptor {
		return nil, nil
	}
	// An inherited descriptor has this flag clear; one that has it set is our runtime's own.
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 || fd <= unix.Stderr {
		return nil, fmt.Errorf("--ready-fd %d is not an inherited descriptor above 2; pass the writing end of a pipe", fd)
	}
	unix.CloseOnExec(fd)
	pipe := os.NewFile(uintptr(fd), "ready")
	return func() {
		// The starter may have given up, which is no reason not to serve.
		_, _ = pipe.Write([]byte{1})
		pipe.Close()
	}, nil
}
