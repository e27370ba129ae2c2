// Command openshell-audit runs the audit service apart from the gateway.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/telemetry/metrics"
	"github.com/openshell/openshell/internal/version"
)

func main() {
	config := audit.Config{DatabaseURL: os.Getenv(audit.DatabaseVariable), Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	var files mtls.Files
	flag.StringVar(&config.Dir, "dir", "", "the `folder` for its key, its files and, unless "+audit.DatabaseVariable+" names one in PostgreSQL, its database (required)")
	flag.StringVar(&config.File, "config", "", "the `file` with its retention and sinks (default: audit.yaml in that folder, if there is one)")
	address := flag.String("listen", "", "`address` to listen on: unix:PATH, or HOST:PORT with mutual TLS (default: audit.sock in that folder)")
	flag.StringVar(&files.Certificate, "tls-cert", "", "PEM `file` with this service's certificate")
	flag.StringVar(&files.Key, "tls-key", "", "PEM `file` with its key")
	flag.StringVar(&files.Authority, "tls-client-ca", "", "PEM `file` with the authority that signs gateways' certificates")
	showVersion := flag.Bool("version", false, "print the version")
	switch flag.Parse(); {
	case *showVersion:
		fmt.Println("openshell-audit", version.Current)
	case config.Dir == "" || flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	default:
		if err := run(config, cmp.Or(*address, "unix:"+filepath.Join(config.Dir, "audit.sock")), files); err != nil {
			fmt.Fprintln(os.Stderr, "openshell-audit:", safetext.Lines(err.Error()))
			os.Exit(1)
		}
	}
}

func run(config audit.Config, address string, files mtls.Files) error {
	if config.File == "" {
		config.File = filepath.Join(config.Dir, "audit.yaml")
	} else if _, err := os.Stat(config.File); err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	defer metrics.Start("openshell-audit", config.Logger)()
	return audit.Serve(ctx, config, address, files, func(address string) { fmt.Println("OPENSHELL_AUDIT_ADDRESS=" + address) })
}
