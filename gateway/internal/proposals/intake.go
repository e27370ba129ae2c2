package proposals

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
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
	_, err := d.takeDrafts(ctx, uid, drafts)
	return err
}

// takeDrafts returns the ids of the proposals that the drafts count towards.
func (d *Desk) takeDrafts(ctx context.Context, uid string, drafts []*sessionv1.Draft) (ids []string, err error) {
	arrivals, err := d.readDrafts(ctx, uid, drafts)
	if err != nil {
		return nil, err
	}
	var open []string
	err = within(ctx, d.config.DB.Write, uid, func(k docket) error {
		ids, open = nil, nil
		counts, err := k.CountOpenProposals(k.scope, mechanistic)
		if err != nil {
			return err
		}
		current := sync.OnceValues(func() (*policies.Rehearsal, error) { return d.config.Policies.Rehearse(k.Tx, k.sandbox, nil) })
		for _, draft := range arrivals {
			p, err := k.fold(draft, counts, current)
			if err != nil {
				return err
			}
			if p == nil {
				continue
			}
			if ids = append(ids, p.GetId()); p.GetState() == pending {
				open = append(open, p.GetId())
			}
		}
		return nil
	})
	if err == nil {
		d.tryAuto(ctx, uid, open)
	}
	return ids, err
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
func (k docket) fold(draft arrival, open map[string]int, current func() (*policies.Rehearsal, error)) (*store.Proposal, error) {
	hits, rule, fingerprint := min(max(draft.GetHits(), 1), maxHitsAtOnce), draft.rule, draft.fingerprint
	earlier, err := k.DraftWith(k.scope, fingerprint)
	if err != nil {
		return nil, err
	}
	if earlier != nil {
		if over, err := k.isOver(earlier, rule, current); err != nil {
			return nil, err
		} else if !over {
			earlier.HitCount, earlier.LastHitTime = earlier.GetHitCount()+hits, timestamppb.Now()
			if earlier.GetState() == pending && hasOtherRule(earlier, rule) { // a boundary has changed
				successor := successorOf(earlier)
				successor.Rule, successor.Rationale = rule.Document(), draft.rationale
				return successor, k.replace(earlier, successor)
			}
			return earlier, k.PutProposal(k.scope, earlier)
		}
	}
	p := newProposal(mechanistic, rule, draft.rationale)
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
	p.HitCount, p.Fingerprint, p.Traceparent = hits, fingerprint, telemetry.Mark(draft.GetTraceparent(), "draft", "openshell.proposal", p.GetId())
	return p, k.PutProposal(k.scope, p)
}

// isOver reports whether a denial is news, though it has had a draft: that was approved, covered or replaced, and the
// policy does not have its rule. One that a person rejected, or whose replacement is still pending, is not.
func (k docket) isOver(p *store.Proposal, rule proposal.Rule, current func() (*policies.Rehearsal, error)) (over bool, err error) {
	if p.GetState() != approved && p.Standing != store.Lapsed {
		return false, nil
	}
	for successor := p; successor != nil && successor.GetSupersededBy() != ""; {
		if successor, err = k.Proposal(k.scope, successor.GetSupersededBy()); err != nil || successor != nil && successor.GetState() == pending {
			return false, err
		}
	}
	now, err := current()
	if fault.IsShown(err) {
		return false, nil
	}
	return err == nil && !rule.CoveredBy(now.Effective), err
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
