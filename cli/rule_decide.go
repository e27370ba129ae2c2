package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type decisionResult struct {
	Proposal      proposalRecord `json:"proposal"`
	Unchanged     bool           `json:"unchanged"`
	PolicyVersion int64          `json:"policy_version"`
	PolicyHash    string         `json:"policy_hash"`
}

func (a *app) reportDecision(ctx context.Context, sandbox, format string, change *gatewayv1.ProposalChange, timeout time.Duration, forPeople func() error) error {
	a.warn(change.GetWarnings()...)
	revision := change.GetRevision()
	if err := a.awaitInForce(ctx, sandbox, revision, timeout); err != nil {
		return err
	}
	if change.GetUnchanged() {
		a.say("· Rule %s was %s already", change.GetProposal().GetRuleName(), statusOf(change.GetProposal()))
	}
	return a.output(format, decisionResult{newProposalRecord(change.GetProposal()), change.GetUnchanged(), revision.GetVersion(), revision.GetHash()}, forPeople)
}

func (a *app) ruleApproveCommand() *cobra.Command {
	var id string
	var life approvalLife
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "approve [SANDBOX] --chunk-id ID [flags]",
		Short: "Add a proposed rule to the policy",
		Long: `Add a proposed rule to the policy, and wait until the sandbox enforces it. The rule is checked
again first: if that finds more than was shown, nothing is approved, and the proposal gets a new id.
With --ttl the rule and its connections end after that time. For an approved rule it counts anew from now.`,
		Example: `  openshell rule approve work --chunk-id 6b1f0c52
  openshell rule approve work --chunk-id 6b1f0c52 --ttl 30m`,
	}
	chunkFlag(cmd, &id)
	approvalLifeFlag(cmd, &life)
	secondsFlag(cmd, &timeout, 60, loadTimeoutUsage)
	return a.reviewCommand(cmd, func(ctx context.Context, sandbox, format string) error {
		change, err := a.client.Proposals.ApproveProposal(ctx, &gatewayv1.ApproveProposalRequest{Name: sandbox + "/proposals/" + id, Ttl: life.ttl, Permanent: life.permanent})
		if err == nil {
			err = a.reportEnd(life, change.GetProposal().GetExpireTime())
		}
		if err != nil {
			return err
		}
		return a.reportDecision(ctx, sandbox, format, change, timeout, func() error {
			return a.print("OK Chunk approved. Policy version: %d, hash: %s", change.GetRevision().GetVersion(), shortHash(change.GetRevision()))
		})
	})
}

func (a *app) ruleRejectCommand() *cobra.Command {
	var id, reason string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "reject [SANDBOX] --chunk-id ID [flags]",
		Short:   "Turn a proposed rule down, or withdraw an approved one",
		Example: `  openshell rule reject work --chunk-id 6b1f0c52 --reason "Only GET under /docs, please"`,
	}
	chunkFlag(cmd, &id)
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that the agent gets as written")
	secondsFlag(cmd, &timeout, 60, loadTimeoutUsage)
	return a.reviewCommand(cmd, func(ctx context.Context, sandbox, format string) error {
		change, err := a.client.Proposals.RejectProposal(ctx, &gatewayv1.RejectProposalRequest{Name: sandbox + "/proposals/" + id, Reason: reason})
		if err != nil {
			return err
		}
		return a.reportDecision(ctx, sandbox, format, change, timeout, func() error {
			if revision := change.GetRevision(); revision != nil {
				a.say("✓ Rule %s withdrawn (policy version %d, hash: %s)", change.GetProposal().GetRuleName(), revision.GetVersion(), shortHash(revision))
			}
			return a.print("OK Chunk rejected.")
		})
	})
}

type skippedRecord struct {
	ID       string `json:"id"`
	RuleName string `json:"rule_name"`
	Reason   string `json:"reason"`
}

func (a *app) ruleApproveAllCommand() *cobra.Command {
	var includeFlagged bool
	var life approvalLife
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "approve-all [SANDBOX] [flags]",
		Short:   "Approve every pending rule that has no security flag and no finding",
		Example: "  openshell rule approve-all work",
	}
	cmd.Flags().BoolVar(&includeFlagged, "include-security-flagged", false, "also approve those with security flags or findings")
	approvalLifeFlag(cmd, &life)
	secondsFlag(cmd, &timeout, 60, loadTimeoutUsage)
	return a.reviewCommand(cmd, func(ctx context.Context, sandbox, format string) error {
		result, err := a.client.Proposals.ApproveAllProposals(ctx, &gatewayv1.ApproveAllProposalsRequest{
			Parent: sandbox, IncludeFlagged: includeFlagged, Ttl: life.ttl, Permanent: life.permanent,
		})
		if err == nil && len(result.GetApprovedIds()) > 0 {
			err = cmp.Or(a.reportEnd(life, result.GetExpireTime()), a.awaitInForce(ctx, sandbox, result.GetRevision(), timeout))
		}
		if err != nil {
			return err
		}
		record := struct {
			Approved      []string        `json:"approved"`
			Skipped       []skippedRecord `json:"skipped"`
			PolicyVersion int64           `json:"policy_version"`
			PolicyHash    string          `json:"policy_hash"`
			ExpiresAtMS   int64           `json:"expires_at_ms,omitempty"`
		}{
			append([]string{}, result.GetApprovedIds()...), []skippedRecord{}, result.GetRevision().GetVersion(), result.GetRevision().GetHash(),
			result.GetExpireTime().AsTime().UnixMilli(),
		}
		for _, skipped := range result.GetSkipped() {
			record.Skipped = append(record.Skipped, skippedRecord{skipped.GetId(), skipped.GetRuleName(), skipped.GetReason()})
		}
		return a.output(format, record, func() error {
			for _, skipped := range record.Skipped {
				a.say("· Skipped %.8s (%s): %s", skipped.ID, skipped.RuleName, skipped.Reason)
			}
			return a.print("OK %d chunk(s) approved, %d skipped. Policy version: %d", len(record.Approved), len(record.Skipped), record.PolicyVersion)
		})
	})
}

func (a *app) ruleClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "clear [SANDBOX] [flags]",
		Short:   "Drop the pending proposals; a repeated denial drafts its rule again",
		Example: "  openshell rule clear work",
	}
	return a.reviewCommand(cmd, func(ctx context.Context, sandbox, format string) error {
		result, err := a.client.Proposals.ClearProposals(ctx, &gatewayv1.ClearProposalsRequest{Parent: sandbox})
		if err != nil {
			return err
		}
		return a.output(format, map[string]int32{"cleared": result.GetClearedCount()}, func() error {
			return a.print("OK %d pending chunk(s) cleared.", result.GetClearedCount())
		})
	})
}
