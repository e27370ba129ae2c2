package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/telemetry/metrics"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/config"
	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	prover "github.com/openshell/openshell/prover-svc"
)

const (
	prefix = "OPENSHELL_PROVER_"
	// maxDefaultWorkers leaves each check a fair share of the default memory on a large machine.
	maxDefaultWorkers = 4
	// minMemoryMiB is what the program, the library and one small check take.
	minMemoryMiB = 256
	// maxCount and maxMemoryMiB only catch slips.
	maxCount     = 1024
	maxMemoryMiB = 1 << 20
)

type serveFlags struct {
	settings            *config.Set
	config              prover.ServeConfig
	memoryMiB, cacheMiB int64
	child, probe        bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve (--listen ADDRESS | --config FILE) [flags]",
		Short: "Answer a gateway's checks, as one replica of its pool",
		Long: `Answer a gateway's checks over gRPC, on an owner-only Unix socket or on TCP with mutual TLS.
A gateway that is given no prover's address runs this by itself.`,
		Example: `  openshell-prover serve --listen unix:/run/prover/1.sock
  openshell-prover serve --listen :7443 --tls-cert prover.pem --tls-key prover.key --tls-client-ca ca.pem
  openshell-prover serve --config openshell.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	flags, shared, limits := cmd.Flags(), flag.NewFlagSet("serve", flag.ContinueOnError), &f.config.Limits
	f.settings = config.New(shared, mtls.Prover, prefix, append(config.Server(prefix, &f.config.Address, &f.config.TLS), []config.Option{
		{Name: "workers", Default: strconv.Itoa(min(runtime.GOMAXPROCS(0), maxDefaultWorkers)), Usage: "how many checks run at once", Parse: config.Number(1, maxCount, &limits.Workers)},
		{Name: "queue", Default: "32", Usage: "how many more may wait", Parse: config.Number(0, maxCount, &limits.Queue)},
		{Name: "timeout", Default: "10s", Usage: "time limit of one check", Parse: config.Duration(time.Nanosecond, &limits.Time)},
		{Name: "max-memory", Default: "2048", Usage: "`MiB` of resident memory above which running checks are stopped", Parse: config.Number(minMemoryMiB, maxMemoryMiB, &f.memoryMiB)},
		{Name: "cache-size", Default: "32", Usage: "`MiB` of answers to remember", Parse: config.Number(0, maxMemoryMiB, &f.cacheMiB)},
	}...)...)
	flags.AddGoFlagSet(shared)
	flags.BoolVar(&f.probe, "probe", false, "only try to load Z3")
	flags.BoolVar(&f.child, "child", false, "exit when standard input closes, or at once if Z3 cannot be loaded")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	if f.probe {
		return prover.Ready()
	}
	if err := f.load(); err != nil {
		return err
	}
	switch f.config.HealthAddress = f.settings.HealthAddress; {
	case f.settings.HealthCheck:
		err := health.Ask(cmd.Context(), f.config.HealthAddress)
		if err != nil {
			return notReady{err}
		}
		return nil
	case f.settings.Check:
		_, err := fmt.Fprintln(cmd.OutOrStdout(), config.Valid)
		return err
	}
	if f.child {
		if err := prover.Ready(); err != nil {
			return err
		}
		// The kernel closes the pipe however the parent ends, and then nobody is left to answer.
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			telemetry.Flush()
			os.Exit(0)
		}()
	}
	f.config.Limits.MemoryBytes, f.config.Limits.CacheBytes = f.memoryMiB<<20, f.cacheMiB<<20
	// Garbage must not count against a check, and the solver needs the other half.
	debug.SetMemoryLimit(f.config.Limits.MemoryBytes / 2)
	f.config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	f.config.Listening = func(address string) { fmt.Fprintln(cmd.OutOrStdout(), "OPENSHELL_PROVER_ADDRESS="+address) }
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	defer metrics.Start("openshell-prover", f.config.Logger)()
	return prover.Serve(ctx, f.config)
}

// notReady exits with 1, as a container's health check must.
type notReady struct{ error }

func (f *serveFlags) load() error {
	if err := f.settings.Load(os.Getenv); err != nil {
		return err
	}
	if f.cacheMiB > f.memoryMiB/4 {
		return errors.New("--cache-size is in MiB, and must be from 0 to a quarter of --max-memory")
	}
	return listen.Check(mtls.Prover, f.config.Address, f.config.TLS)
}
