// Command openshell-credstore runs the credential store apart from the gateway.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/internal/config"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/telemetry/metrics"
)

const name, prefix = "openshell-credstore", "OPENSHELL_CREDSTORE_"

func main() {
	server := credstore.Server{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	options := append(credstore.Options(), config.Option{
		Name: "dir", Kind: config.Path, Parse: config.Into(&server.Dir), Usage: "the folder for its files and, unless --listen is given, its socket",
	})
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	settings := config.New(flags, mtls.Credstore, prefix, append(options, config.Server(prefix, &server.Address, &server.TLS)...)...)
	os.Exit(config.Service{
		Name: name, Example: name + " --config openshell.yaml", Flags: flags, Settings: settings,
		Validate: func() error {
			server.Getenv, server.HealthAddress = settings.Getenv, settings.HealthAddress
			if server.Address == "" && server.Dir != "" {
				server.Address = "unix:" + filepath.Join(server.Dir, "credstore.sock")
			}
			return server.Check()
		},
		Serve: func(ctx context.Context) error {
			// Keys pass through its memory: no core file, and no debugger of the same user.
			if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
				return err
			}
			defer metrics.Start(name, server.Logger)()
			return server.Serve(ctx, func(address string) { fmt.Println(prefix + "ADDRESS=" + address) })
		},
	}.Main(os.Args[1:]))
}
