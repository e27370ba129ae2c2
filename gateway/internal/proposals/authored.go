package proposals

import (
	"context"
	"slices"
	"sync"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Submit stores and assesses an agent's own rules, and tries auto mode on them.
func (d *Desk) Submit(ctx context.Context, uid string, request *sessionv1.SubmitProposalsRequest) (*sessionv1.SubmitProposalsResponse, error) {
	if n := len(request.GetRules()); n > proposal.MaxAtOnce {
		return nil, fault.InvalidRequest.New("%d rules were sent; send at most %d", n, proposal.MaxAtOnce)
	}
	response := &sessionv1.SubmitProposalsResponse{}
	refuse := func(err error) error {
		if fault.IsShown(err) {
			response.Refusals, err = append(response.Refusals, safetext.Clip(err.Error(), maxNoteBytes)), nil
		}
		return err
	}
	// Fitting is slow, so it keeps no writer waiting. If the policy changes meanwhile, the assessment finds any conflict.
	var rules []proposal.Rule
	err := within(ctx, d.config.DB.Read, uid, func(k docket) error {
		if advisor, err := settings.Lookup(k.Tx, k.scope, settings.AdvisorEnabled); err != nil {
			return err
		} else if advisor.GetValue() != "true" {
			return fault.AdvisorOff.New("%s is off for this sandbox", settings.AdvisorEnabled)
		}
		current := sync.OnceValues(func() (*policies.Rehearsal, error) { return d.config.Policies.Rehearse(k.Tx, k.sandbox, nil) })
		for _, document := range request.GetRules() {
			if rule, err := d.fit(k, document, current); err == nil {
				rules = append(rules, rule)
			} else if err := refuse(err); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = within(ctx, d.config.DB.Write, uid, func(k docket) error {
		// Taken first, so that the rules of one submission do not replace each other.
		open, err := k.Proposals(k.scope, store.Pending)
		for i := 0; i < len(rules) && err == nil; i++ {
			p := newProposal(agentAuthored, rules[i], safetext.Clip(request.GetRationale(), maxNoteBytes))
			p.Traceparent = telemetry.Mark("", "proposal", "openshell.proposal", p.GetId())
			if err = k.accept(p, rules[i], open); err == nil {
				response.AcceptedIds = append(response.AcceptedIds, p.GetId())
			}
			err = refuse(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	d.tryAuto(ctx, uid, response.GetAcceptedIds())
	return response, nil
}

// fit refuses a rule that cannot stand in the sandbox's own policy. Under a global one, that is judged once it is lifted.
func (d *Desk) fit(k docket, document string, current func() (*policies.Rehearsal, error)) (proposal.Rule, error) {
	rule, err := readRule(document)
	if err == nil {
		err = rule.CheckAuthored()
	}
	if err != nil {
		return rule, fault.InvalidPolicy.New("%v", err)
	}
	before, err := current()
	if fault.ManagedGlobally.Is(err) {
		return rule.Fit(&policy.Policy{}), nil
	} else if err != nil {
		return rule, fault.Within("rule "+rule.Key, err)
	}
	fitted, err := readRule(rule.Fit(before.Effective).Document())
	if err != nil {
		err = fault.InvalidPolicy.New("%v", err)
	} else if err = d.tryOutOn(k, before, &hearing{Assessment: &gatewayv1.Assessment{}, rule: fitted}, nil); err == nil {
		return fitted, nil
	}
	return rule, fault.Within("rule "+rule.Key, err)
}

// accept stores a proposal in place of the open ones that it replaces. It stores nothing if it refuses.
func (k docket) accept(p *store.Proposal, rule proposal.Rule, open []*store.Proposal) error {
	replaced := slices.DeleteFunc(slices.Clone(open), func(old *store.Proposal) bool {
		return old.Subject != p.Subject || old.GetState() != pending || !replaces(rule, old)
	})
	counts, err := k.CountOpenProposals(k.scope, agentAuthored)
	if err != nil {
		return err
	}
	if total(counts) >= maxOpenAuthored && !slices.ContainsFunc(replaced, func(old *store.Proposal) bool { return old.GetSource() == agentAuthored }) {
		return fault.InvalidRequest.New("rule %s: %d proposals are pending, which is the limit; wait until a person has decided some", rule.Key, maxOpenAuthored)
	}
	if err := k.PutProposal(k.scope, p); err != nil {
		return err
	}
	for _, old := range replaced {
		if err := k.supersede(old, p.GetId()); err != nil {
			return err
		}
	}
	return nil
}

// replaces spares a draft for a request that the agent's rule does not allow: that denial still needs an answer.
func replaces(rule proposal.Rule, old *store.Proposal) bool {
	draft, err := ruleOf(old)
	return err != nil || old.GetSource() == agentAuthored || !draft.Endpoints[0].Protocol.Inspected() || draft.CoveredBy(rule.Alone())
}

// Follow returns one of a sandbox's proposals with a current assessment. With wait, it returns once that is not pending.
// A proof that failed is left for a reviewer to try again, or a workload could keep the provers busy.
func (d *Desk) Follow(ctx context.Context, scope store.Scope, id string, wait bool) (*gatewayv1.Proposal, error) {
	changed, stop := d.config.DB.Listen(scope.ProposalTopic(), scope.ConfigTopic(), store.Global.ConfigTopic())
	defer stop()
	for {
		p, err := d.runForWorkload(ctx, review{uid: scope.ID, id: id, proving: ctx, wanted: isOutdated})
		if err != nil {
			return nil, err
		}
		if !wait || p.GetState() != pending {
			return d.shown(p), nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
