package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// exitUndecided keeps a policy that cannot be read from passing for a denial.
const exitUndecided = 2

type explanation struct {
	Decision string  `json:"decision"`
	Gate     *string `json:"gate"`
	Rule     *string `json:"rule"`
	Reason   string  `json:"reason"`
	Cause    *string `json:"cause"`
}

func (a *app) policyExplainCommand() *cobra.Command {
	var file, format string
	var query gate.Query
	cmd := &cobra.Command{
		Use:   "explain --policy FILE --binary PATH --host HOST --port N [flags]",
		Short: "Say what a policy decides about a connection or request, offline",
		Long: `Say what a policy decides, with the engine that sandboxes use. Nothing is looked up or
dialled. The exit status is 0 for allow or audit, 1 for deny and 2 for an invalid policy.`,
		Example: "  openshell policy explain --policy policy.yaml --binary /usr/bin/curl --host pkg.example.com --port 443 --method POST --path /upload",
		Args:    atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (query.Method == "") != (query.Path == "") {
				return usagef("give both --method and --path, or neither to judge only the connection")
			}
			if err := checkQuery(query); err != nil {
				return err
			}
			var decision policy.Decision
			parsed, err := a.loadPolicy(file)
			if err == nil {
				decision, err = gate.Explain(cmd.Context(), parsed, query)
			}
			if err != nil {
				a.complain(err)
				return exitStatus(exitUndecided)
			}
			if resolved, err := filepath.EvalSymlinks(query.Binary); err == nil && resolved != filepath.Clean(query.Binary) {
				symlink := fmt.Sprintf("on this machine %s is reached through a symlink, and a sandbox sees only the real path; ask about --binary %s",
					render.ShellWord(query.Binary), render.ShellWord(resolved))
				if decision.Cause == policy.CauseBinaryNotListed {
					decision.Reason = symlink
				} else {
					a.warn(symlink)
				}
			}
			return a.explain(decision, format)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "policy", "", "policy `FILE`")
	flags.StringVar(&query.Binary, "binary", "", "real `PATH` of the program that connects")
	flags.StringArrayVar(&query.Ancestors, "ancestor", nil, "real `PATH` of a parent process, nearest first (repeatable)")
	flags.StringVar(&query.Host, "host", "", "`HOST` name or address")
	parsedFlag(cmd, &query.Port, "port", "N", "port", func(text string) (uint16, error) {
		if port, err := parsePort(text); err == nil {
			return uint16(port), nil
		}
		return 0, errors.New("choose a port from 1 to 65535")
	})
	parsedFlag(cmd, &query.IP, "ip", "ADDRESS", "what the host resolves to (default: a public address)", func(text string) (netip.Addr, error) {
		if address, err := netip.ParseAddr(text); err == nil {
			return address, nil
		}
		return netip.Addr{}, errors.New("give one IPv4 or IPv6 address")
	})
	flags.StringVar(&query.Method, "method", "", "HTTP `METHOD` of a request to judge too")
	flags.StringVar(&query.Path, "path", "", "that request's `PATH`, with any query")
	required(cmd, "policy", "binary", "host", "port")
	outputFlag(cmd, &format)
	return cmd
}

// checkQuery refuses what could only get a misleading denial.
func checkQuery(query gate.Query) error {
	for _, program := range append([]string{query.Binary}, query.Ancestors...) {
		if !filepath.IsAbs(program) {
			return usagef("--binary and --ancestor take an absolute path, not %q; give what `readlink -f` prints for the program", program)
		}
	}
	if strings.Contains(query.Host, "/") {
		return usagef("--host takes a name or an address, not a URL; give the rest with --port, --method and --path")
	}
	return nil
}

func newExplanation(decision policy.Decision) explanation {
	orNull := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	return explanation{decision.Verdict.String(), orNull(string(decision.Gate)), orNull(decision.Rule), decision.Reason, orNull(string(decision.Cause))}
}

func (a *app) explain(decision policy.Decision, format string) error {
	record := newExplanation(decision)
	err := a.output(format, record, func() error {
		return render.Fields(a.stdout, "",
			[2]string{"Decision", record.Decision},
			[2]string{"Gate", string(decision.Gate)},
			[2]string{"Rule", decision.Rule},
			[2]string{"Reason", decision.Reason})
	})
	if err == nil && decision.Verdict == policy.Deny {
		return exitStatus(exitFailure)
	}
	return err
}
