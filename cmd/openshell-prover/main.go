// Command openshell-prover checks policies with Z3.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/version"
)

// The exit statuses.
const (
	exitWithin      = 0
	exitExceeds     = 1
	exitError       = 2
	exitOpen        = 3
	exitInterrupted = 130
)

func main() { os.Exit(run()) }

func run() (status int) {
	root := &cobra.Command{
		Use: "openshell-prover", Short: "Prove what a sandbox policy allows", Version: version.Current,
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetVersionTemplate("openshell-prover {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(checkCommand(&status), serveCommand())
	// A gateway and `openshell doctor` show the text after this prefix when `serve` cannot load Z3.
	if cmd, err := root.ExecuteC(); err != nil {
		if cmd == root && !strings.Contains(err.Error(), "--help") {
			err = fmt.Errorf("%w; the commands are check and serve", err)
		}
		fmt.Fprintln(os.Stderr, "openshell-prover:", safetext.Line(err.Error()))
		if errors.As(err, new(notReady)) {
			return 1
		}
		return exitError
	}
	return status
}
