package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

func (a *app) ruleCommand() *cobra.Command {
	return group("rule", "rl", "Review the rules that denials and agents propose",
		`  openshell rule get work --status pending
  openshell rule approve work --chunk-id 6b1f0c52`,
		a.ruleGetCommand(), a.ruleApproveCommand(), a.ruleRejectCommand(), a.ruleApproveAllCommand(), a.ruleClearCommand(), a.ruleHistoryCommand())
}

// reviewCommand finishes a command that takes a sandbox and prints data.
func (a *app) reviewCommand(cmd *cobra.Command, run func(ctx context.Context, sandbox, format string) error) *cobra.Command {
	var format string
	cmd.ValidArgsFunction = a.completeSandbox
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 && cmd.Flag("chunk-id") != nil {
			return usagef("unexpected argument %q; give the id with --chunk-id", args[1])
		}
		return atMost(1)(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sandbox, err := a.connectTo(args)
		if err != nil {
			return err
		}
		return run(cmd.Context(), sandbox, format)
	}
	outputFlag(cmd, &format)
	return cmd
}

func chunkFlag(cmd *cobra.Command, id *string) {
	parsedFlag(cmd, id, "chunk-id", "ID", "the proposal's id, or a unique prefix of it", func(text string) (string, error) {
		if text = strings.TrimSpace(text); text == "" || strings.Contains(text, "/") {
			return "", errors.New("give what follows `Chunk:` in the output of `openshell rule get`")
		}
		return text, nil
	})
	required(cmd, "chunk-id")
}

const loadTimeoutUsage = "how long to wait for the sandbox to enforce the change, before exiting with 124"

// awaitInForce returns once a revision is in force, or at once if none can be for now.
func (a *app) awaitInForce(ctx context.Context, sandbox string, revision *gatewayv1.PolicyRevision, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for version := revision.GetVersion(); version != 0; {
		settled, err := a.client.Policies.WaitPolicyRevision(ctx, &gatewayv1.WaitPolicyRevisionRequest{Scope: sandbox, Version: version})
		failure, _ := errors.AsType[*openshell.Error](err)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			a.say("✗ Policy version %d is stored, but the sandbox has not loaded it yet", version)
			return exitStatus(exitTimeout)
		case failure != nil && (failure.Reason == "SANDBOX_NOT_RUNNING" || failure.Reason == "MANAGED_GLOBALLY"):
			a.say("note: %v", err)
			return nil
		case err != nil:
			return err
		case settled.GetRevision().GetState() == gatewayv1.RevisionState_REVISION_STATE_FAILED:
			a.say("✗ Policy version %d is stored, but failed to load: %s", version, settled.GetRevision().GetLoadError())
			return exitStatus(exitFailure)
		case settled.GetActiveVersion() >= version:
			a.warn(settled.GetWarnings()...)
			return nil
		}
		// A later revision took its place before it loaded, so that is the one to wait for.
		version++
	}
	return nil
}
