package proposals

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	maxDraftsAtOnce = 256
	// maxHitsAtOnce keeps a counter from being overflowed.
	maxHitsAtOnce = 1 << 30
)

// TakeDrafts stores a supervisor's drafts, folding repeats together, and tries auto mode on them.
func (d *Desk) TakeDrafts(ctx context.Context, uid string, drafts []*sessionv1.Draft) error {
	if len(drafts) > maxDraftsAtOnce {
		return fault.InvalidRequest.New("%d drafts were sent; send at most %d", len(drafts), maxDraftsAtOnce)
	}
	var open []string
	err := within(ctx, d.config.DB.Write, uid, func(k docket) error {
		counts, err := k.CountOpenProposals(k.scope, mechanistic)
		if err != nil {
			return err
		}
		for _, draft := range drafts {
			rule, err := readRule(draft.GetRule())
			if err != nil {
				continue // one that cannot be read must not hold up the others for ever
			}
			p, err := d.fold(k, rule, draft, counts)
			if err != nil {
				return err
			}
			if p != nil && p.GetState() == pending {
				open = append(open, p.GetId())
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.tryAuto(ctx, uid, open)
}

func readRule(document string) (proposal.Rule, error) {
	if len(document) > proposal.MaxBytes {
		return proposal.Rule{}, fmt.Errorf("the rule takes %d bytes and the limit is %d; propose only what is needed", len(document), proposal.MaxBytes)
	}
	rule, err := proposal.Parse(document)
	if err != nil {
		return rule, err
	}
	if rule.Key, rule.Name = proposal.KeyFor(rule.Key), ""; policy.IsProviderRule(rule.Key) {
		return rule, fmt.Errorf("rule name %q starts with _provider_, which is reserved for providers; choose another", rule.Key)
	}
	return rule, nil
}

// fold counts a draft towards the one with the same rule, or stores it. It returns nil if there is no room.
func (d *Desk) fold(k docket, rule proposal.Rule, draft *sessionv1.Draft, open map[string]int) (*store.Proposal, error) {
	hits, fingerprint := min(max(draft.GetHits(), 1), maxHitsAtOnce), rule.Fingerprint()
	earlier, err := k.DraftWith(k.scope, fingerprint)
	if err != nil {
		return nil, err
	}
	if earlier != nil {
		if over, err := d.isOver(k, earlier, rule); err != nil {
			return nil, err
		} else if !over {
			earlier.HitCount, earlier.LastHitTime = earlier.GetHitCount()+hits, timestamppb.Now()
			return earlier, k.PutProposal(k.scope, earlier)
		}
	}
	p := newProposal(mechanistic, rule, safetext.Clip(draft.GetRationale(), maxNoteBytes))
	if total(open) >= maxOpenDrafts || open[p.Host] >= maxOpenDraftsPerHost {
		return nil, nil
	}
	open[p.Host]++
	if earlier != nil {
		earlier.Fingerprint = ""
		if err := k.PutProposal(k.scope, earlier); err != nil {
			return nil, err
		}
	}
	p.HitCount, p.Fingerprint = hits, fingerprint
	return p, k.PutProposal(k.scope, p)
}

// isOver reports whether a draft was approved or covered, and the policy has since lost its rule.
// Such a denial is news. One that a person rejected, or that an agent's proposal replaced, is not.
func (d *Desk) isOver(k docket, p *store.Proposal, rule proposal.Rule) (bool, error) {
	if p.GetState() != approved && (p.Standing != store.Lapsed || p.GetSupersededBy() != "") {
		return false, nil
	}
	current, err := d.config.Policies.Rehearse(k.Tx, k.sandbox, nil)
	if fault.IsShown(err) {
		return false, nil
	}
	return err == nil && !rule.CoveredBy(current.Effective), err
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// crowding warns if denials are going without a draft.
func (k docket) crowding() (warnings []string, err error) {
	counts, err := k.CountOpenProposals(k.scope, mechanistic)
	remedy := fmt.Sprintf("until some are decided or `openshell rule clear %s` drops them; `openshell logs` has every denial", k.sandbox.Name)
	if total(counts) >= maxOpenDrafts {
		return []string{fmt.Sprintf("%d drafts are pending, which is the limit, so new denials get none %s", maxOpenDrafts, remedy)}, err
	}
	for _, host := range slices.Sorted(maps.Keys(counts)) {
		if counts[host] >= maxOpenDraftsPerHost {
			warnings = append(warnings, fmt.Sprintf("%d drafts for %s are pending, which is the limit, so new denials there get none %s", maxOpenDraftsPerHost, host, remedy))
		}
	}
	return warnings, err
}

// Submit stores and assesses an agent's own rules, and tries auto mode on them.
func (d *Desk) Submit(ctx context.Context, uid string, request *sessionv1.SubmitProposalsRequest) (*sessionv1.SubmitProposalsResponse, error) {
	if n := len(request.GetRules()); n > proposal.MaxAtOnce {
		return nil, fault.InvalidRequest.New("%d rules were sent; send at most %d", n, proposal.MaxAtOnce)
	}
	response := &sessionv1.SubmitProposalsResponse{}
	err := within(ctx, d.config.DB.Write, uid, func(k docket) error {
		if advisor, err := settings.Lookup(k.Tx, k.scope, settings.AdvisorEnabled); err != nil {
			return err
		} else if advisor.GetValue() != "true" {
			return fault.AdvisorOff.New("%s is off for this sandbox", settings.AdvisorEnabled)
		}
		// Taken first, so that the rules of one submission do not replace each other.
		open, err := k.Proposals(k.scope, store.Pending)
		if err != nil {
			return err
		}
		for _, document := range request.GetRules() {
			id, err := d.accept(k, document, safetext.Clip(request.GetRationale(), maxNoteBytes), open)
			switch {
			case err == nil:
				response.AcceptedIds = append(response.AcceptedIds, id)
			case fault.IsShown(err):
				response.Refusals = append(response.Refusals, safetext.Clip(err.Error(), maxNoteBytes))
			default:
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return response, d.tryAuto(ctx, uid, response.GetAcceptedIds())
}

// accept stores one rule in place of the open proposals on the same subject. It stores nothing if it refuses.
func (d *Desk) accept(k docket, document, rationale string, open []*store.Proposal) (id string, err error) {
	rule, err := readRule(document)
	if err == nil {
		err = rule.CheckAuthored()
	}
	if err != nil {
		return "", fault.InvalidPolicy.New("%v", err)
	}
	if rule, err = d.fit(k, rule); err != nil {
		return "", fault.Within("rule "+rule.Key, err)
	}
	p := newProposal(agentAuthored, rule, rationale)
	replaced := slices.DeleteFunc(slices.Clone(open), func(old *store.Proposal) bool { return old.Subject != p.Subject || old.GetState() != pending })
	counts, err := k.CountOpenProposals(k.scope, agentAuthored)
	if err != nil {
		return "", err
	}
	if total(counts) >= maxOpenAuthored && !slices.ContainsFunc(replaced, func(old *store.Proposal) bool { return old.GetSource() == agentAuthored }) {
		return "", fault.InvalidRequest.New("rule %s: %d proposals are pending, which is the limit; wait until a person has decided some", rule.Key, maxOpenAuthored)
	}
	if err := k.PutProposal(k.scope, p); err != nil {
		return "", err
	}
	for _, old := range replaced {
		if err := k.supersede(old, p.GetId()); err != nil {
			return "", err
		}
	}
	return p.GetId(), nil
}

// fit refuses a rule that cannot stand in the sandbox's own policy. Under a global one, that is judged once it is lifted.
func (d *Desk) fit(k docket, rule proposal.Rule) (proposal.Rule, error) {
	current, err := d.config.Policies.Rehearse(k.Tx, k.sandbox, nil)
	if fault.ManagedGlobally.Is(err) {
		return rule, nil
	} else if err != nil {
		return rule, err
	}
	fitted, err := readRule(rule.Fit(current.Effective).Document())
	if err != nil {
		return rule, fault.InvalidPolicy.New("%v", err)
	}
	return fitted, d.tryOut(k, &hearing{Assessment: &gatewayv1.Assessment{}, rule: fitted}, nil)
}

// Follow returns one of a sandbox's proposals with a current assessment. With wait, it returns once that is not pending.
func (d *Desk) Follow(ctx context.Context, scope store.Scope, id string, wait bool) (*gatewayv1.Proposal, error) {
	changed, stop := d.config.DB.Listen(scope.ProposalTopic(), scope.ConfigTopic(), store.Global.ConfigTopic())
	defer stop()
	// A failed proof is tried again only once, since storing the failure is itself a change.
	for wanted := isStale; ; wanted = isOutdated {
		p, err := d.run(ctx, review{uid: scope.ID, id: id, proving: ctx, wanted: wanted})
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
