package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	prover "github.com/openshell/openshell/prover-svc"
)

type checkFlags struct {
	boundary, output, timeout string
	profiles                  []string
}

func checkCommand(status *int) *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check CANDIDATE --boundary FILE [flags]",
		Short: "Prove that a policy allows nothing that a boundary does not",
		Long: `Prove that everything the candidate policy allows, the boundary policy allows too, or show
something that it does not. It needs no gateway and resolves no name.

Exit status: 0 within the boundary, 1 exceeds it, 2 bad input, 3 no answer, 130 interrupted.`,
		Example: `  openshell-prover check candidate.yaml --boundary boundary.yaml
  openshell-prover check candidate.yaml --profile github.yaml --boundary boundary.yaml -o json`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			*status, err = f.check(cmd, args)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.boundary, "boundary", "", "policy `FILE` with the most that may be allowed")
	flags.StringArrayVar(&f.profiles, "profile", nil, "provider profile `FILE` whose rules are added to the candidate; may be repeated")
	flags.StringVarP(&f.output, "output", "o", "text", "`FORMAT`: text or json")
	flags.StringVar(&f.timeout, "timeout", "10s", "`TIME` after which to give up: a whole number of ms, s or m")
	return cmd
}

func (f *checkFlags) check(cmd *cobra.Command, args []string) (status int, err error) {
	timeout, err := time.ParseDuration(f.timeout)
	switch {
	case len(args) != 1 || f.boundary == "":
		return exitError, errors.New("name one candidate and its boundary, as in `openshell-prover check candidate.yaml --boundary boundary.yaml`")
	case f.output != "text" && f.output != "json":
		return exitError, fmt.Errorf("--output is %q; use text or json", f.output)
	case err != nil || timeout <= 0 || !regexp.MustCompile(`^[0-9]+(ms|s|m)$`).MatchString(f.timeout):
		return exitError, fmt.Errorf("--timeout is %q; give a positive whole number of ms, s or m, such as 10s", f.timeout)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result := newResult(prover.CheckFiles(ctx, args[0], f.boundary, f.profiles), args[0], f)
	if f.output == "json" {
		return result.ExitCode, result.writeJSON(cmd.OutOrStdout())
	}
	return result.ExitCode, result.writeText(cmd.OutOrStdout(), cmd.ErrOrStderr())
}
