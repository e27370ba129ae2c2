// Command openshell-audit runs the audit service apart from the gateway.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/internal/config"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/telemetry/metrics"
)

const name, prefix = "openshell-audit", "OPENSHELL_AUDIT_"

func main() {
	trail := audit.Config{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	var address string
	var files mtls.Files
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	settings := config.New(flags, mtls.Audit, prefix, append(config.Server(prefix, &address, &files), config.Database(&trail.DatabaseURL),
		config.Option{Name: "dir", Kind: config.Path, Parse: config.Into(&trail.Dir),
			Usage: "the folder for its files and, by default, its key, database, socket and audit.yaml (required)"},
		config.Option{Name: "key-file", Kind: config.Path, Parse: config.Into(&trail.KeyFile),
			Usage: "the file with the signing key, which a standby must share (default: audit-key.json in the folder)"})...)
	os.Exit(config.Service{
		Name: name, Example: name + " --config openshell.yaml", Flags: flags, Settings: settings,
		Validate: func() error {
			if trail.Dir == "" {
				return errors.New("give --dir, the folder for its files; see --help")
			}
			trail.File, trail.HealthAddress = settings.File(), settings.HealthAddress
			if settings.TrailFile() == "" && (trail.File == "" || settings.Describes(mtls.Audit)) {
				trail.File = filepath.Join(trail.Dir, "audit.yaml")
			}
			address = cmp.Or(address, "unix:"+filepath.Join(trail.Dir, "audit.sock"))
			return cmp.Or(listen.Check(mtls.Audit, address, files), trail.Check())
		},
		Serve: func(ctx context.Context) error {
			defer metrics.Start(name, trail.Logger)()
			return audit.Serve(ctx, trail, address, files, func(address string) { fmt.Println(prefix + "ADDRESS=" + address) })
		},
	}.Main(os.Args[1:]))
}
