package proposals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	maxReasonBytes = 4096
	// maxLoggedReasonBytes is the log format's limit. The agent gets the whole.
	maxLoggedReasonBytes = 200
)

// Approve adds a proposal's rule to the policy, if a fresh assessment shows nothing that the approver has not seen.
func (d *Desk) Approve(ctx context.Context, uid, id, actor string, unlessRejected bool, life Life) (*gatewayv1.ProposalChange, error) {
	if change, err := d.renew(ctx, uid, id, actor, life); change != nil || err != nil {
		return change, err
	}
	change := &gatewayv1.ProposalChange{}
	wanted := func(k docket, p *store.Proposal) (bool, error) {
		if err := policies.CheckNotOverridden(k.Tx); err != nil || p.GetSupersededBy() != "" {
			return false, err
		}
		if unlessRejected && p.GetState() == rejected {
			return false, fault.NotApprovable.New("proposal %s has been rejected meanwhile; `openshell rule approve` overturns that", id)
		}
		if p.GetState() != approved || hasExpired(p, time.Now()) {
			return true, nil
		}
		current, rule, err := d.currentWith(k, p)
		if change.Unchanged = err == nil && rule.CoveredBy(current.Effective); change.GetUnchanged() {
			change.Revision = current.Revision
		}
		return !change.GetUnchanged(), err
	}
	var refusal string
	p, err := d.run(ctx, review{uid: uid, id: id, proving: ctx, wanted: wanted, then: func(k docket, p *store.Proposal, h *hearing) (err error) {
		if refusal = cmp.Or(h.covered, obstacle(h.Assessment)); refusal != "" {
			return nil // the assessment is worth keeping all the same
		}
		if h.key != p.GetRuleName() {
			change.Warnings = []string{"the name " + p.GetRuleName() + " is taken, so the rule is called " + h.key}
		}
		change.Revision, err = d.admit(k, actor, life, approval{p, h, approvalEvent(p, h, actor, actor+" approved")})
		return err
	}})
	switch {
	case err != nil:
		return nil, err
	case p.GetSupersededBy() != "":
		return nil, fault.Superseded.New("proposal %s was superseded by %s, whose rule or findings differ; read that one with `openshell rule get`, and approve it if it is right", id, p.GetSupersededBy())
	case change.GetRevision() == nil:
		return nil, fault.NotApprovable.New("proposal %s cannot be approved: %s", id, cmp.Or(refusal, p.GetRejectionReason()))
	}
	change.Proposal = d.shown(p)
	return change, nil
}

func (d *Desk) currentWith(k docket, p *store.Proposal) (*policies.Rehearsal, proposal.Rule, error) {
	rule, err := ruleOf(p)
	if err != nil {
		return nil, rule, err
	}
	current, err := d.config.Policies.Rehearse(k.Tx, k.sandbox, nil)
	return current, rule, err
}

// An approval is a proposal that is about to be approved.
type approval struct {
	proposal *store.Proposal
	hearing  *hearing
	event    *auditv1.Event
}

// admit adds the rules as one revision, and closes their proposals. The actor is empty in auto mode.
func (d *Desk) admit(k docket, actor string, life Life, approvals ...approval) (*gatewayv1.PolicyRevision, error) {
	end, err := k.endOf(life)
	if err != nil {
		return nil, err
	}
	change := policies.Change{
		Sandbox: k.sandbox, From: policy.Provenance{Origin: policy.OriginApproval, Author: cmp.Or(actor, autoApprover)}, Approve: map[string]policy.Rule{},
	}
	for _, a := range approvals {
		if end != nil {
			change.From.Expires, a.event.Message = end.AsTime(), a.event.GetMessage()+until(end)
		}
		change.Approve[a.hearing.key], change.Events = a.hearing.rule.Rule, append(change.Events, a.event)
	}
	outcome, err := d.config.Policies.Admit(k.Tx, change)
	if err != nil {
		return nil, err
	}
	for _, a := range approvals {
		a.proposal.ExpireTime, a.proposal.Expired = end, false
		if err := k.markApproved(a.proposal, a.hearing, actor, outcome.Revision.Info); err != nil {
			return nil, err
		}
	}
	return outcome.Revision.Info, nil
}

func (k docket) markApproved(p *store.Proposal, h *hearing, actor string, revision *gatewayv1.PolicyRevision) error {
	p.RuleName, p.PolicyVersion = h.key, revision.GetVersion()
	action := "approved"
	if actor == "" {
		action = "auto_approved"
	}
	traced := k.SetTraceparent(k.scope, telemetry.Mark(p.GetTraceparent(), "approval", "user.name", cmp.Or(actor, autoApprover)))
	return errors.Join(traced, k.close(p, approved, store.Decided, actor, ""), k.noteTerm(p, action, actor, revision.GetVersion()))
}

func approvalEvent(p *store.Proposal, h *hearing, actor, lead string) *auditv1.Event {
	// A workload names its programs. Escaped as a URL's path is, a name cannot pose as a field of the line.
	binary := (&url.URL{Path: h.rule.Binaries[0].Path}).EscapedPath()
	binary = strings.NewReplacer("[", "%5B", "]", "%5D", "%2A", "*").Replace(binary)
	what := h.rule.Destination() + " via " + binary
	if len(h.rule.Destinations()) > 1 || len(h.rule.Binaries) > 1 {
		what += ", and more"
	}
	return proposalEvent("APPROVED", p, actor, fmt.Sprintf("%s rule %s (%s)", lead, h.key, what))
}

func proposalEvent(state string, p *store.Proposal, actor, message string) *auditv1.Event {
	event := journal.Config(state, actor, nil, message)
	event.GetConfig().ProposalId = p.GetId()
	return event
}

// Reject turns a proposal down. If it was approved, its rule is withdrawn.
func (d *Desk) Reject(ctx context.Context, uid, id, actor, reason string) (*gatewayv1.ProposalChange, error) {
	if len(reason) > maxReasonBytes {
		return nil, fault.InvalidRequest.New("the reason takes %d bytes and the limit is %d; shorten it", len(reason), maxReasonBytes)
	}
	change := &gatewayv1.ProposalChange{}
	return change, within(ctx, d.config.DB.WriteSynced, uid, func(k docket) error {
		change.Reset() // it may run again
		p, err := k.find(id)
		if err != nil {
			return err
		}
		defer func() { change.Proposal = d.shown(p) }()
		action := "rejected"
		switch {
		case p.GetSupersededBy() != "":
			return fault.Superseded.New("proposal %s was superseded by %s; decide that one", id, p.GetSupersededBy())
		case p.Standing == store.Lapsed:
			return fault.NotApprovable.New("proposal %s is %s, so rejecting it would block nothing; change the rule that covers it", id, p.GetRejectionReason())
		case p.GetState() == rejected && (reason == "" || reason == p.GetRejectionReason()):
			change.Unchanged = true
			return nil
		case p.GetState() == approved:
			action = "withdrawn"
			if err := d.withdraw(k, p, actor, change); err != nil {
				return err
			}
			p.ExpireTime, p.Expired = nil, false
		}
		if rule, unreadable := ruleOf(p); unreadable == nil {
			if err := policies.Object(k.Tx, k.scope, rule.Alone(), &policy.Policy{}); err != nil {
				return err
			}
		}
		message := fmt.Sprintf("%s rejected rule %s", actor, p.GetRuleName())
		if reason != "" {
			message += ": " + safetext.Clip(reason, maxLoggedReasonBytes)
		}
		d.config.Policies.Journal.RecordOnCommit(k.Tx, k.sandbox, proposalEvent("REJECTED", p, actor, message))
		return errors.Join(k.close(p, rejected, store.Decided, actor, reason), k.note(p, action, actor, reason, change.GetRevision().GetVersion()))
	})
}

// withdraw takes out the rule that an approval added, under whichever key it is now.
func (d *Desk) withdraw(k docket, p *store.Proposal, actor string, change *gatewayv1.ProposalChange) error {
	rule, err := ruleOf(p)
	if err != nil {
		return err
	}
	base, err := policies.Own(k.Tx, k.sandbox)
	if err != nil {
		return err
	}
	key := rule.KeyIn(base)
	if p.GetExpired() {
		key = "" // the same rule may be there by a later approval, which is not this one's to withdraw
	}
	if edited := (proposal.Rule{Rule: base.Rules[rule.Key]}); key == "" && !p.GetExpired() && (rule.PartlyIn(edited.Alone()) || edited.PartlyIn(rule.Alone())) {
		return fault.InUse.New("rule %s has been edited since it was approved, and withdrawing it would lose that; "+
			"remove it with `openshell policy update %s --remove-rule %[1]s`, or edit it with `openshell policy set`", rule.Key, k.sandbox.Name)
	}
	if key != "" {
		outcome, err := d.config.Policies.Admit(k.Tx, policies.Change{
			Sandbox: k.sandbox, From: policy.Provenance{Origin: policy.OriginUser, Author: actor}, Withdraw: key,
			Events: []*auditv1.Event{proposalEvent("REMOVED", p, actor, fmt.Sprintf("%s withdrew the approval of rule %s", actor, p.GetRuleName()))},
		})
		if err != nil {
			return err
		}
		change.Revision, change.Warnings = outcome.Revision.Info, outcome.Warnings
		if err := d.shortenShared(k, p, rule, actor, change); err != nil {
			return err
		}
		if base, err = policies.Own(k.Tx, k.sandbox); err != nil {
			return err
		}
	}
	if rule.PartlyIn(base) {
		change.Warnings = append(change.Warnings, "other rules still allow some or all of that; see `openshell policy get "+k.sandbox.Name+" --base`")
	}
	return nil
}

// Clear forgets a sandbox's pending proposals, and returns how many there were.
func (d *Desk) Clear(ctx context.Context, uid, actor string) (count int, err error) {
	err = within(ctx, d.config.DB.Write, uid, func(k docket) error {
		open, err := k.Proposals(k.scope, store.Pending)
		if count = len(open); err != nil || count == 0 {
			return err
		}
		summary := fmt.Sprintf("%d pending proposal(s)", count)
		d.config.Policies.Journal.RecordOnCommit(k.Tx, k.sandbox, journal.Config("CLEARED", actor, nil, actor+" cleared "+summary))
		return errors.Join(k.TrimProposals(k.scope, store.Pending, 0, ""), k.note(&store.Proposal{}, "cleared", actor, summary, 0))
	})
	return count, err
}
