package cli

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// changeFlags are what `policy set` and `policy update` have in common.
type changeFlags struct {
	wait    bool
	timeout time.Duration
	format  string
}

func (f *changeFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wait, "wait", false, "return once the sandbox enforces the change")
	secondsFlag(cmd, &f.timeout, 60, "how long to wait before exiting with 124")
	outputFlag(cmd, &f.format)
}

func (a *app) policySetCommand() *cobra.Command {
	var file string
	var scope scopeFlags
	var f changeFlags
	var since *timestamppb.Timestamp
	request := new(gatewayv1.SetPolicyRequest)
	cmd := &cobra.Command{
		Use:   "set [SANDBOX] --policy FILE [flags]",
		Short: "Replace a sandbox's policy while it runs",
		Long: `Replace a sandbox's policy. Network rules take effect at once. The file, Landlock and
process sections are fixed at creation: leave them out, and they stay as they are.

--dry-run stores nothing. It is refused as the change would be, or else replays the recorded
traffic and lists what would newly be denied or allowed.`,
		Example: `  openshell policy set work --policy policy.yaml --wait
  openshell policy set work --policy policy.yaml --dry-run --since 7d
  openshell policy set work --policy policy.yaml --if-revision 4`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && file == "" {
				return usagef("unexpected argument %q; give the file with --policy", args[1])
			}
			return atMost(1)(cmd, args)
		},
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if since != nil && !request.GetValidateOnly() {
				return usagef("--since chooses the traffic that --dry-run replays; add that, or leave it out")
			}
			scope.yes = scope.yes || request.GetValidateOnly()
			if request.Policy, err = a.policyText(file); err != nil {
				return err
			}
			if request.Scope, err = a.confirmedScope(args, scope, "replace the policy of every sandbox"); err != nil {
				return err
			}
			if err := a.checkUnderstood(cmd.Context(), request); err != nil {
				return err
			}
			if request.GetValidateOnly() {
				return a.dryRun(cmd.Context(), request, since, f.format)
			}
			change, err := a.client.Policies.SetPolicy(cmd.Context(), request)
			if err != nil {
				return err
			}
			return a.followChange(cmd.Context(), request.GetScope(), change, f)
		},
	}
	cmd.Flags().StringVar(&file, "policy", "", "policy `FILE`, in YAML or JSON")
	required(cmd, "policy")
	scope.register(cmd, "replace the policy of every sandbox")
	f.register(cmd)
	cmd.Flags().BoolVar(&request.ValidateOnly, "dry-run", false, "store nothing, and list the recorded traffic that would be treated differently")
	sinceFlag(cmd, &since, "with --dry-run, replay only traffic from then on")
	parsedFlag(cmd, &request.IfRevision, "if-revision", "N", "change nothing unless the latest version is still this one", func(text string) (*int64, error) {
		if version, err := strconv.ParseInt(text, 10, 64); err == nil && version >= 0 {
			return &version, nil
		}
		return nil, errors.New("give the version that `openshell policy get` shows, or 0 if there is to be no global policy yet")
	})
	exclusive(cmd, "global", "wait")
	exclusive(cmd, "dry-run", "wait")
	return cmd
}

// checkUnderstood keeps a dry run or a condition from a gateway so old that it would ignore them and store the policy.
// It sends what no gateway stores. Only one that knows both fields refuses it for its revision.
func (a *app) checkUnderstood(ctx context.Context, request *gatewayv1.SetPolicyRequest) error {
	if !request.GetValidateOnly() && request.IfRevision == nil {
		return nil
	}
	probe := &gatewayv1.SetPolicyRequest{Scope: request.GetScope(), Policy: "version: 0", IfRevision: new(int64(math.MaxInt64)), ValidateOnly: true}
	_, err := a.client.Policies.SetPolicy(ctx, probe)
	switch {
	case errors.Is(err, openshell.ErrStaleRevision):
		return nil
	case err != nil && !errors.Is(err, openshell.ErrInvalidArgument):
		return err
	}
	return errors.New("the gateway is too old for --dry-run and --if-revision, so nothing was changed; upgrade it or, if it is the local one, run `openshell gateway stop`")
}

// followChange reports a change and, with --wait, what became of it. An unchanged
// policy is waited for too, since its revision may be pending, have failed, or not be back in force yet.
func (a *app) followChange(ctx context.Context, scope string, change *gatewayv1.PolicyChange, f changeFlags) error {
	a.warn(change.GetWarnings()...)
	revision := change.GetRevision()
	if change.GetUnchanged() {
		a.say("· Policy unchanged (version %d, hash: %s)", revision.GetVersion(), shortHash(revision))
	} else {
		a.say("✓ Policy version %d submitted (hash: %s)", revision.GetVersion(), shortHash(revision))
	}
	var outcome error
	if f.wait {
		revision, outcome = a.awaitRevision(ctx, scope, change, f.timeout)
	}
	record := struct {
		revisionRecord
		Unchanged bool `json:"unchanged"`
	}{newRevisionRecord(revision), change.GetUnchanged()}
	if err := a.output(f.format, record, func() error { return nil }); err != nil {
		return err
	}
	return outcome
}

// awaitRevision returns the revision as it was last seen, even with an error.
func (a *app) awaitRevision(ctx context.Context, scope string, change *gatewayv1.PolicyChange, timeout time.Duration) (*gatewayv1.PolicyRevision, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	version := change.GetRevision().GetVersion()
	settled, err := a.client.Policies.WaitPolicyRevision(ctx, &gatewayv1.WaitPolicyRevisionRequest{Scope: scope, Version: version})
	if errors.Is(err, context.DeadlineExceeded) {
		a.say("✗ Timeout waiting for policy version %d to load", version)
		return change.GetRevision(), exitStatus(exitTimeout)
	} else if err != nil {
		return change.GetRevision(), err
	}
	for _, warning := range settled.GetWarnings() {
		if !slices.Contains(change.GetWarnings(), warning) {
			a.warn(warning)
		}
	}
	switch revision := settled.GetRevision(); revision.GetState() {
	case gatewayv1.RevisionState_REVISION_STATE_LOADED:
		a.say("✓ Policy version %d loaded (active version: %d)", version, settled.GetActiveVersion())
	case gatewayv1.RevisionState_REVISION_STATE_SUPERSEDED:
		a.say("⚠ Policy version %d was superseded (active version: %d)", version, settled.GetActiveVersion())
	default:
		a.say("✗ Policy version %d failed to load: %s", version, revision.GetLoadError())
		return revision, exitStatus(exitFailure)
	}
	return settled.GetRevision(), nil
}
