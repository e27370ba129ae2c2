package proposals

import (
	"cmp"
	"context"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// autoApprover is the author of the revisions and grants that no person approved.
const autoApprover = "auto mode"

// maxAutoGrants bounds the approved grants that auto mode adds to. The policy's size does not:
// an expiry makes room in it, but the grant is remembered, so that no old file brings it back.
const maxAutoGrants = 10_000

// autoMode returns where auto mode was set, "gateway" or "sandbox", or "" if the mode is manual.
func (k docket) autoMode() (string, error) {
	mode, err := settings.Lookup(k.Tx, k.scope, settings.ApprovalMode)
	switch {
	case err != nil || mode.GetValue() != "auto":
		return "", err
	case mode.GetSource() == gatewayv1.Setting_SOURCE_GLOBAL:
		return "gateway", nil
	}
	return "sandbox", nil
}

// tryAuto approves, in auto mode, those of the proposals that give a person nothing to look at.
// They are stored by now, so a failure only leaves them pending until they are asked for again.
func (d *Desk) tryAuto(ctx context.Context, uid string, ids []string) {
	var mode string
	err := within(ctx, d.config.DB.Read, uid, func(k docket) (err error) {
		mode, err = k.autoMode()
		return err
	})
	proving, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	for i := 0; i < len(ids) && mode != "" && isMoot(err) && proving.Err() == nil; i++ {
		_, err = d.runForWorkload(ctx, review{uid: uid, id: ids[i], proving: proving, wanted: d.mayPassUnseen, then: d.approveUnseen})
	}
	if !isMoot(err) && ctx.Err() == nil && !fault.NoSandbox.Is(err) {
		d.config.Logger.Error("auto mode failed", "sandbox", uid, "error", err)
	}
}

// mayPassUnseen spares the prover the repeats of a denial whose draft is known to need a person.
func (d *Desk) mayPassUnseen(k docket, p *store.Proposal) (bool, error) {
	if stale, err := isStale(k, p); stale || err != nil || p.GetState() != pending {
		return stale, err
	}
	rule, err := ruleOf(p)
	return err == nil && d.needsNobody(&hearing{Assessment: p.GetAssessment(), rule: rule}), nil
}

func (d *Desk) needsNobody(h *hearing) bool {
	return obstacle(h.Assessment) == "" && d.concern(h) == "" && h.GetHeldReason() == ""
}

func (d *Desk) approveUnseen(k docket, p *store.Proposal, h *hearing) error {
	mode, err := k.autoMode()
	if err != nil || mode == "" || !d.needsNobody(h) {
		return err
	}
	// A rejection moves no revision, so one may have come during the proof.
	if h.HeldReason, err = k.objection(h.rule); err != nil || h.GetHeldReason() != "" {
		return cmp.Or(err, k.PutProposal(k.scope, p))
	}
	source := "agent_authored"
	if p.GetSource() == mechanistic {
		source = "mechanistic"
	}
	event := approvalEvent(p, h, "", "auto-approved: no new prover findings for")
	event.GetConfig().AutoApproval = &auditv1.AutoApproval{Source: source, ResolvedFrom: mode}
	_, err = d.admit(k, "", Life{}, approval{p, h, event})
	return err
}

// objection says why auto mode must leave a rule alone, or returns "": a person has spoken against a destination of it, or there is no room.
func (k docket) objection(rule proposal.Rule) (string, error) {
	objections, err := k.Objections(k.scope)
	for _, o := range objections {
		if where := rule.Meets(o.Host, o.Port); where != "" {
			return "a person has rejected or removed a rule for " + where, nil
		}
	}
	if err != nil {
		return "", err
	}
	count, err := k.CountGrants(k.scope, string(policy.OriginApproval))
	for _, e := range rule.Endpoints {
		count += len(rule.Binaries) * len(e.Ports) * (1 + max(len(e.Allows()), 1))
	}
	if count > maxAutoGrants {
		return "with this, the sandbox would have had too many approved grants for auto mode; approve it yourself, or write wider rules", err
	}
	return "", err
}
