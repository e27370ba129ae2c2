// Command openshell-prover checks policies with Z3.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/safetext"
)

func main() {
	root := &cobra.Command{Use: "openshell-prover", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(serveCommand())
	// A gateway and `openshell doctor` show the text after this prefix when `serve` cannot load Z3.
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "openshell-prover:", safetext.Line(err.Error()))
		os.Exit(2)
	}
}
