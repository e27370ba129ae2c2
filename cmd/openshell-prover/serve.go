package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/telemetry/metrics"

	"github.com/spf13/cobra"

	prover "github.com/openshell/openshell/prover-svc"
)

const (
	defaultQueue     = 32
	defaultCheckTime = 10 * time.Second
	defaultMemoryMiB = 2048
	defaultCacheMiB  = 32
	// maxDefaultWorkers leaves each check a fair share of the default memory on a large machine.
	maxDefaultWorkers = 4
	// minMemoryMiB is what the program, the library and one small check take.
	minMemoryMiB = 256
	// maxCount and maxMemoryMiB only catch slips.
	maxCount     = 1024
	maxMemoryMiB = 1 << 20
)

type serveFlags struct {
	config              prover.ServeConfig
	memoryMiB, cacheMiB int64
	child, probe        bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve --listen ADDRESS [flags]",
		Short: "Answer a gateway's checks, as one replica of its pool",
		Long: `Answer a gateway's checks over gRPC, on an owner-only Unix socket or on TCP with mutual TLS.
A gateway that is given no prover's address runs this by itself.`,
		Example: `  openshell-prover serve --listen unix:/run/prover/1.sock
  openshell-prover serve --listen :7443 --tls-cert prover.pem --tls-key prover.key --tls-client-ca ca.pem`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	flags, limits := cmd.Flags(), &f.config.Limits
	flags.StringVar(&f.config.Address, "listen", "", "`ADDRESS` to listen on: unix:PATH or HOST:PORT")
	flags.StringVar(&f.config.TLS.Certificate, "tls-cert", "", "PEM `FILE` with this replica's certificate")
	flags.StringVar(&f.config.TLS.Key, "tls-key", "", "PEM `FILE` with its key")
	flags.StringVar(&f.config.TLS.Authority, "tls-client-ca", "", "PEM `FILE` with the authority that signs gateways' certificates")
	flags.IntVar(&limits.Workers, "workers", min(runtime.GOMAXPROCS(0), maxDefaultWorkers), "how many checks run at once")
	flags.IntVar(&limits.Queue, "queue", defaultQueue, "how many more may wait")
	flags.DurationVar(&limits.Time, "timeout", defaultCheckTime, "time limit of one check")
	flags.Int64Var(&f.memoryMiB, "max-memory", defaultMemoryMiB, "`MiB` of resident memory above which running checks are stopped")
	flags.Int64Var(&f.cacheMiB, "cache-size", defaultCacheMiB, "`MiB` of answers to remember")
	flags.BoolVar(&f.probe, "probe", false, "only try to load Z3")
	flags.BoolVar(&f.child, "child", false, "exit when standard input closes, or at once if Z3 cannot be loaded")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	if err := f.validate(); err != nil {
		return err
	}
	if f.probe || f.child {
		if err := prover.Ready(); err != nil || f.probe {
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

func (f *serveFlags) validate() error {
	switch limits := f.config.Limits; {
	case limits.Workers < 1 || limits.Workers > maxCount:
		return fmt.Errorf("--workers must be from 1 to %d", maxCount)
	case limits.Queue < 0 || limits.Queue > maxCount:
		return fmt.Errorf("--queue must be from 0 to %d", maxCount)
	case limits.Time <= 0:
		return errors.New("--timeout must be positive, such as 10s")
	case f.memoryMiB < minMemoryMiB || f.memoryMiB > maxMemoryMiB:
		return fmt.Errorf("--max-memory is in MiB, and must be from %d to %d", minMemoryMiB, maxMemoryMiB)
	case f.cacheMiB < 0 || f.cacheMiB > f.memoryMiB/4:
		return errors.New("--cache-size is in MiB, and must be from 0 to a quarter of --max-memory")
	}
	return nil
}
