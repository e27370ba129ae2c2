package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/proof"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// These, with 0, 1 and exitUndecided for bad input, are the statuses of `openshell-prover check`.
const (
	exitNoAnswer    = 3
	exitInterrupted = 130
)

type diffRecord struct {
	// Result says what B is to A: equivalent, wider, narrower, different, undecided or error.
	Result   string        `json:"result"`
	ExitCode int           `json:"exit_code"`
	A        string        `json:"a"`
	B        string        `json:"b"`
	OnlyA    *proof.Excess `json:"only_a"`
	OnlyB    *proof.Excess `json:"only_b"`
	Error    string        `json:"error,omitempty"`
}

func (a *app) policyDiffCommand() *cobra.Command {
	var timeout time.Duration
	var format string
	cmd := &cobra.Command{
		Use:   "diff A B [flags]",
		Short: "Say what each of two policies allows that the other does not",
		Long: `Prove that two policies allow the same, or give examples of what only one allows. Each is a file,
or a sandbox's revision as SANDBOX@N or SANDBOX@latest. Files need no gateway.

Exit status: 0 each is within the other, 1 one exceeds the other, 2 bad input, 3 no answer, 130 interrupted.`,
		Example: `  openshell policy diff old.yaml new.yaml
  openshell policy diff work@2 work@latest -o json`,
		Args:              atMost(2),
		ValidArgsFunction: completeDocuments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return usagef("name two policies, each a file or a revision such as work@2")
			}
			record := diffRecord{A: args[0], B: args[1]}
			if sides, err := a.loadSides(cmd.Context(), args); err != nil {
				a.complain(err)
				record.Result, record.ExitCode, record.Error = "error", exitUndecided, err.Error()
			} else {
				ctx, stop := interruptible(cmd.Context())
				defer stop()
				record.compare(ctx, proof.Prover(timeout), sides[0], sides[1])
			}
			if err := a.output(format, record, func() error { return a.printDiff(record) }); err != nil {
				return err
			}
			return exitStatus(record.ExitCode)
		},
	}
	secondsFlag(cmd, &timeout, 10, "how long each proof may take")
	outputFlag(cmd, &format)
	return cmd
}

func completeDocuments(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}

// loadSides reads a file beside a revision as `policy set` would: the start-up sections that it leaves out stay as they are.
func (a *app) loadSides(ctx context.Context, names []string) (sides [2]*policy.Policy, err error) {
	var stored [2]bool
	for i, name := range names {
		revision := regexp.MustCompile(`^([^/@]+)@([^/@.]*)$`).FindStringSubmatch(name)
		if _, absent := os.Lstat(name); absent != nil && revision != nil {
			sides[i], err = a.loadRevision(ctx, revision[1], revision[2])
			stored[i] = true
		} else {
			sides[i], err = a.loadAnyPolicy(name)
			if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(name, "/.@") {
				err = fmt.Errorf("%w; for a sandbox's policy, write %s@latest", err, name)
			}
		}
		if err != nil {
			return sides, err
		}
	}
	if stored[0] != stored[1] {
		i := slices.Index(stored[:], true)
		revision, file := sides[i], sides[1-i]
		file.Filesystem, file.Landlock, file.Process = cmp.Or(file.Filesystem, revision.Filesystem), cmp.Or(file.Landlock, revision.Landlock), cmp.Or(file.Process, revision.Process)
	}
	return sides, nil
}

// loadAnyPolicy also takes what `policy get --full` prints, with its providers' rules.
func (a *app) loadAnyPolicy(path string) (*policy.Policy, error) {
	data, err := readDocument("policy", path)
	if err != nil {
		return nil, err
	}
	if parsed, err := a.parsePolicy(path, data); err == nil {
		return parsed, nil
	}
	return policy.ParseEffective(path, data)
}

func (a *app) loadRevision(ctx context.Context, sandbox, version string) (*policy.Policy, error) {
	number, err := strconv.ParseUint(version, 10, 31)
	if version != "latest" && (err != nil || number == 0) {
		return nil, fmt.Errorf("%s@%s is neither a file nor a revision; after the @ give a version from `openshell policy list`, or latest", sandbox, version)
	}
	scope, err := a.connectTo([]string{sandbox})
	if err != nil {
		return nil, err
	}
	got, err := a.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: scope, Version: int64(number)})
	if err != nil {
		return nil, err
	}
	if got.GetGlobal() {
		a.warn(fmt.Sprintf("%s@latest is the global policy, which is in force; give a version for one of the sandbox's own", sandbox))
	}
	return policy.ParseEffective(sandbox+"@"+version, []byte(got.GetBase()))
}

func (r *diffRecord) compare(ctx context.Context, check proof.Checker, first, second *policy.Policy) {
	r.OnlyA, r.OnlyB = new(check.Excess(ctx, first, second)), new(check.Excess(ctx, second, first))
	switch a, b := r.OnlyA.Result, r.OnlyB.Result; {
	case ctx.Err() != nil:
		r.Result, r.ExitCode = "undecided", exitInterrupted
	case a == proof.Within && b == proof.Within:
		r.Result = "equivalent"
	case a == proof.Within && b == proof.Exceeds:
		r.Result, r.ExitCode = "wider", exitFailure
	case a == proof.Exceeds && b == proof.Within:
		r.Result, r.ExitCode = "narrower", exitFailure
	case a == proof.Exceeds || b == proof.Exceeds:
		r.Result, r.ExitCode = "different", exitFailure
	default:
		r.Result, r.ExitCode = "undecided", exitNoAnswer
	}
}

func (a *app) printDiff(r diffRecord) (err error) {
	line := func(format string, args ...any) { err = errors.Join(err, a.print(format, args...)) }
	side := func(mark, this, other string, excess *proof.Excess) {
		switch excess.Result {
		case proof.Within:
			line("%s allows nothing that %s does not.", this, other)
		case proof.Exceeds:
			line("Only %s allows, for example:", this)
		default:
			line("No answer to whether %s (the candidate) is within %s (the boundary): %s", this, other, excess.Reason)
		}
		for _, example := range excess.Examples {
			line("  %s %s", mark, example)
		}
		if excess.More {
			line("  and perhaps more, in parts that were not searched")
		}
		for _, assumption := range excess.Assumptions {
			line("  assuming: %s", assumption)
		}
	}
	switch {
	case r.Error != "":
	case r.ExitCode == 0 && len(r.OnlyA.Assumptions)+len(r.OnlyB.Assumptions) == 0:
		line("%s and %s are equivalent: each allows only what the other does.", r.A, r.B)
	default:
		side("-", r.A, r.B, r.OnlyA)
		side("+", r.B, r.A, r.OnlyB)
	}
	if r.ExitCode == exitFailure {
		line("There is one example for each host or file that differs. Other programs, methods and paths may differ there too.")
	}
	return err
}
