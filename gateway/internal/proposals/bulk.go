package proposals

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// A batch is the proposals that are approved together.
type batch struct {
	rules    map[string]policy.Rule
	taken    []*store.Proposal
	hearings []*hearing
	skipped  []*gatewayv1.SkippedProposal
}

// ApproveAll approves the pending proposals as one revision. Each is assessed on top of those
// before it, since two rules together can allow what neither does alone.
func (d *Desk) ApproveAll(ctx context.Context, uid, actor string, includeFlagged bool, life Life) (response *gatewayv1.ApproveAllProposalsResponse, err error) {
	attempt := func() error {
		if err := d.narrowPending(ctx, uid); err != nil {
			return err
		}
		b, err := d.gather(ctx, uid, includeFlagged)
		if err != nil {
			return err
		}
		response = &gatewayv1.ApproveAllProposalsResponse{Skipped: b.skipped}
		return within(ctx, d.config.DB.WriteSynced, uid, func(k docket) error { return d.approveBatch(k, b, actor, life, response) })
	}
	err = d.turns.inTurn(ctx, uid, func() error { return steadily(attempt) })
	return response, err
}

func (d *Desk) gather(ctx context.Context, uid string, includeFlagged bool) (*batch, error) {
	var open []*store.Proposal
	var reviewed bool
	err := within(ctx, d.config.DB.Read, uid, func(k docket) (err error) {
		if err = policies.CheckNotOverridden(k.Tx); err == nil {
			open, err = k.Proposals(k.scope, store.Pending)
		}
		if err == nil {
			reviewed, err = k.Reviewed(k.scope)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	b := &batch{rules: map[string]policy.Rule{}}
	// Proofs that succeed are quick, so only those that fail count against the time.
	proving, giveUp := context.WithCancel(ctx)
	defer giveUp()
	failures := 0
	for _, p := range open {
		var h *hearing
		err := within(ctx, d.config.DB.Read, uid, func(k docket) (err error) {
			h, err = d.prepare(k, p, b.rules)
			return err
		})
		if err != nil {
			return nil, err
		}
		if d.prove(proving, h); unproved(h.Assessment) {
			if failures++; failures == maxFailedProofs {
				giveUp()
			}
		}
		if reason := d.reasonToSkip(p, h, includeFlagged, reviewed); reason != "" {
			b.skipped = append(b.skipped, &gatewayv1.SkippedProposal{Id: p.GetId(), RuleName: p.GetRuleName(), Reason: reason})
			continue
		}
		b.rules[h.key], b.taken, b.hearings = h.rule.Rule, append(b.taken, p), append(b.hearings, h)
	}
	return b, nil
}

// maxFailedProofs bounds how long a bulk approval waits on a prover that does not answer.
const maxFailedProofs = 4

func (d *Desk) reasonToSkip(p *store.Proposal, h *hearing, includeFlagged, reviewed bool) string {
	switch reason := obstacle(h.Assessment); {
	case h.covered != "":
		return "the policy, with those approved before it, allows it already"
	case reason != "":
		return reason
	case grew(p.GetAssessment(), h.Assessment):
		return "it has findings that were not shown before; read it again"
	case includeFlagged && reviewed && !p.Listed && d.concern(h) != "":
		return d.concern(h) + ", and came after `openshell rule get` last listed the proposals; read it first"
	case includeFlagged:
		return ""
	}
	return d.concern(h)
}

func (d *Desk) approveBatch(k docket, b *batch, actor string, life Life, response *gatewayv1.ApproveAllProposalsResponse) (err error) {
	if len(b.taken) == 0 {
		revision, _, err := policies.Applicable(k.Tx, k.sandbox)
		if err == nil {
			response.Revision = revision.Info
			_, err = k.endOf(life)
		}
		return err
	}
	var approvals []approval
	for i, h := range b.hearings {
		p, err := k.unchanged(b.taken[i], h)
		if err != nil {
			return err
		}
		p.Assessment, approvals = h.Assessment, append(approvals, approval{p, h, approvalEvent(p, h, actor, actor+" approved, in bulk,")})
	}
	if response.Revision, err = d.admit(k, actor, life, approvals...); err != nil {
		return err
	}
	for _, a := range approvals {
		response.ApprovedIds, response.ExpireTime = append(response.ApprovedIds, a.proposal.GetId()), a.proposal.GetExpireTime()
	}
	return nil
}
