package proposals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// expirer is the author of the revisions that expiries make.
const expirer = "expiry"

// Life is how long an approver wants an approval to last. The zero Life leaves that to the settings.
type Life struct {
	TTL       *durationpb.Duration
	Permanent bool
}

// endOf returns when an approval that is made now expires, or nil if it lasts.
func (k docket) endOf(life Life) (*timestamppb.Timestamp, error) {
	usual, _, usualErr := settings.TTL(k.Tx, k.scope, settings.DefaultTTL)
	longest, limit, err := settings.TTL(k.Tx, k.scope, settings.MaxTTL)
	if err := cmp.Or(usualErr, err); err != nil {
		return nil, err
	}
	length := life.TTL.AsDuration()
	switch {
	case life.TTL != nil && life.Permanent:
		return nil, fault.InvalidRequest.New("an approval cannot have a ttl and be permanent; give one of the two")
	case life.TTL != nil && (!life.TTL.IsValid() || length < settings.ShortestTTL || length > settings.LongestTTL):
		return nil, fault.InvalidRequest.New("--ttl is out of range; give between a second and 365 days")
	case longest != 0 && (life.Permanent || length > longest):
		return nil, fault.InvalidRequest.New("an approval may last at most %s here, by the setting %s; use --ttl %[1]s or less", limit, settings.MaxTTL)
	case life == Life{}:
		length = min(cmp.Or(usual, longest), cmp.Or(longest, usual))
	}
	if length == 0 {
		return nil, nil
	}
	return timestamppb.New(time.Now().Add(length)), nil
}

// until ends a line of the log.
func until(end *timestamppb.Timestamp) string {
	if end == nil {
		return " for good"
	}
	return " until " + end.AsTime().Format(time.RFC3339)
}

func hasExpired(p *store.Proposal, now time.Time) bool {
	return p.GetExpired() || p.GetExpireTime() != nil && !p.GetExpireTime().AsTime().After(now)
}

// noteTerm is [docket.note] with the approval's end.
func (k docket) noteTerm(p *store.Proposal, action, actor string, version int64) error {
	return k.AddDecision(k.scope, &gatewayv1.ProposalDecision{
		Time: timestamppb.Now(), ProposalId: p.GetId(), RuleName: p.GetRuleName(), Action: action, Actor: actor, PolicyVersion: version, ExpireTime: p.GetExpireTime(),
	}, keptDecisions)
}

// Expire ends the approvals of a sandbox whose time is up, each once, and schedules the next.
func Expire(tx store.Tx, keeper *policies.Keeper, sandbox *store.Sandbox) error {
	k, now := docket{Tx: tx, sandbox: sandbox, scope: sandbox.Scope()}, time.Now()
	decided, err := k.Proposals(k.scope, store.Decided)
	if err != nil {
		return err
	}
	change := policies.Change{Sandbox: sandbox, From: policy.Provenance{Author: expirer}, Expire: &policies.Expiry{Now: now}}
	var over []*store.Proposal
	var next time.Time
	for _, p := range decided {
		switch end := p.GetExpireTime(); {
		case p.GetState() != approved || end == nil || p.GetExpired():
		case hasExpired(p, now):
			message := fmt.Sprintf("the approval of rule %s by %s expired at %s", p.GetRuleName(), cmp.Or(p.GetDecider(), autoApprover), end.AsTime().Format(time.RFC3339))
			over, change.Events = append(over, p), append(change.Events, proposalEvent(policies.GrantExpired, p, expirer, message))
		case next.IsZero() || end.AsTime().Before(next):
			next = end.AsTime()
		}
	}
	outcome, err := keeper.Admit(tx, change)
	if err != nil {
		return err
	}
	var version int64
	if !outcome.Unchanged {
		version = outcome.Revision.Info.GetVersion()
	}
	for _, p := range over {
		p.Expired = true
		if err := errors.Join(k.PutProposal(k.scope, p), k.noteTerm(p, "expired", "", version)); err != nil {
			return err
		}
	}
	return k.ExpireNoLaterThan(k.scope, next)
}

// renew gives another life to an approval that is in force, if one is asked for. Otherwise it returns nil.
func (d *Desk) renew(ctx context.Context, uid, id, actor string, life Life) (change *gatewayv1.ProposalChange, err error) {
	if life == (Life{}) {
		return nil, nil
	}
	err = within(ctx, d.config.DB.WriteSynced, uid, func(k docket) error {
		change = nil
		end, err := k.endOf(life)
		if err != nil {
			return err
		}
		p, err := k.find(id)
		if err != nil || p.GetState() != approved || hasExpired(p, time.Now()) {
			return err
		}
		current, rule, err := d.currentWith(k, p)
		if err != nil || !rule.CoveredBy(current.Effective) {
			return err
		}
		change = &gatewayv1.ProposalChange{Revision: current.Revision, Unchanged: end == nil && p.GetExpireTime() == nil}
		if !change.GetUnchanged() {
			err = d.renewUntil(k, p, rule, actor, end, change)
		}
		change.Proposal = d.shown(p)
		return err
	})
	return change, err
}

func (d *Desk) renewUntil(k docket, p *store.Proposal, rule proposal.Rule, actor string, end *timestamppb.Timestamp, change *gatewayv1.ProposalChange) error {
	p.ExpireTime, p.Decider, p.DecideTime = end, actor, timestamppb.Now()
	if err := k.PutProposal(k.scope, p); err != nil {
		return err
	}
	outcome, err := d.retime(k, p, rule, true, actor, proposalEvent("RENEWED", p, actor, fmt.Sprintf("%s renewed the approval of rule %s%s", actor, p.GetRuleName(), until(end))))
	if err != nil {
		return err
	}
	if outcome.Unchanged && end != nil {
		return fault.NotApprovable.New("--ttl would not end what rule %s allows, since a person's own rule or a longer approval has that too; see `openshell policy get %s --base`", p.GetRuleName(), k.sandbox.Name)
	}
	if change.Revision = outcome.Revision.Info; end != nil {
		err = k.ExpireNoLaterThan(k.scope, end.AsTime())
	}
	return errors.Join(err, k.noteTerm(p, "renewed", actor, change.GetRevision().GetVersion()))
}

// shortenShared takes back the time that a withdrawn approval lent to the grants that it shared with others.
func (d *Desk) shortenShared(k docket, p *store.Proposal, rule proposal.Rule, actor string, change *gatewayv1.ProposalChange) error {
	outcome, err := d.retime(k, p, rule, false, actor)
	if err == nil {
		change.Revision = outcome.Revision.Info
	}
	return err
}

// retime gives each grant of a proposal's rule the terms of the longest approval that has it, among them its own if that stands.
func (d *Desk) retime(k docket, p *store.Proposal, rule proposal.Rule, stands bool, actor string, events ...*auditv1.Event) (*policies.Outcome, error) {
	decided, err := k.Proposals(k.scope, store.Decided)
	if err != nil {
		return nil, err
	}
	known, err := k.Grants(k.scope)
	if err != nil {
		return nil, err
	}
	base, err := policies.Own(k.Tx, k.sandbox)
	if err != nil {
		return nil, err
	}
	wanted, terms := map[policy.Grant]bool{}, map[policy.Grant]store.Provenance{}
	for _, grant := range grantsOf(rule) {
		if wanted[grant] = true; stands {
			terms[grant] = termOf(p)
		}
	}
	for _, q := range decided {
		other, unreadable := ruleOf(q)
		if unreadable != nil || q.GetState() != approved || q.GetId() == p.GetId() {
			continue
		}
		// One whose rule is gone holds up no shortening. An earlier one for all of this rule went before this could be approved.
		if stands && (!other.CoveredBy(base) || q.GetPolicyVersion() < p.GetPolicyVersion() && rule.CoveredBy(other.Alone())) {
			continue
		}
		for _, grant := range grantsOf(other) {
			term := termOf(q)
			// Its rule may have been removed and approved anew, so it can keep a grant's time but never add to it.
			if present := known[store.Atom{Binary: grant.Binary, Host: grant.Host, Port: uint32(grant.Port), Request: grant.Request}]; policies.Outlasts(term.Expiry, present.Expiry) {
				term = present
			}
			if longest, found := terms[grant]; wanted[grant] && (!found || policies.Outlasts(term.Expiry, longest.Expiry)) {
				terms[grant] = term
			}
		}
	}
	return d.config.Policies.Admit(k.Tx, policies.Change{
		Sandbox: k.sandbox, From: policy.Provenance{Author: actor}, Expire: &policies.Expiry{Now: time.Now(), Terms: terms}, Events: events,
	})
}

func grantsOf(r proposal.Rule) []policy.Grant {
	return slices.Concat(r.Alone().Grants(), proposal.Expirable(r.Alone()))
}

func termOf(p *store.Proposal) store.Provenance {
	return store.Provenance{Origin: string(policy.OriginApproval), Author: cmp.Or(p.GetDecider(), autoApprover), Created: p.GetDecideTime(), Expiry: p.GetExpireTime()}
}
