package policies

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// GrantExpired is the state of the event that an expiry makes.
const GrantExpired = "GRANT_EXPIRED"

// An Expiry is the [Change] that removes a sandbox's grants whose time is up. It always goes through.
type Expiry struct {
	Now time.Time
	// Terms first give some grants another approver and time. Those that a person wrote are left alone.
	Terms map[policy.Grant]store.Provenance
}

// ends holds when each grant of a scope expires, if it does.
type ends map[policy.Grant]time.Time

func endsOf(known map[store.Atom]store.Provenance) ends {
	found := ends{}
	for atom, from := range known {
		if from.Expiry != nil {
			found[grantOf(atom)] = from.Expiry.AsTime()
		}
	}
	return found
}

func (e ends) overAt(now time.Time) func(policy.Grant) bool {
	return func(g policy.Grant) bool {
		end, expires := e[g]
		return expires && !end.After(now)
	}
}

// after returns the times at which grants of a policy are still to expire, in order.
func (e ends) after(now time.Time, p *policy.Policy) (times []time.Time) {
	for _, grant := range proposal.Expirable(p) {
		if e[grant].After(now) {
			times = append(times, e[grant])
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}

// schedule sees to it that the sandbox is looked at when the policy's next grant expires.
func (e ends) schedule(tx store.Tx, scope store.Scope, now time.Time, p *policy.Policy) error {
	if times := e.after(now, p); len(times) > 0 {
		return tx.ExpireNoLaterThan(scope, times[0])
	}
	return nil
}

// withoutExpired returns a base policy less the grants that are over. It heeds the providers' rules, as the supervisor does.
func withoutExpired(base *policy.Policy, attached []Attached, over func(policy.Grant) bool) *policy.Policy {
	next := *proposal.WithoutExpired(besideProviders(base, attached), over)
	next.Rules = maps.Clone(next.Rules)
	maps.DeleteFunc(next.Rules, func(key string, _ policy.Rule) bool { return policy.IsProviderRule(key) })
	return &next
}

// besideProviders is [withProviders] for a policy that need not fit them yet.
func besideProviders(base *policy.Policy, attached []Attached) *policy.Policy {
	joined := *base
	joined.Rules = map[string]policy.Rule{}
	maps.Copy(joined.Rules, base.Rules)
	if theirs, err := withProviders(&policy.Policy{Version: 1}, attached); err == nil {
		maps.Copy(joined.Rules, theirs.Rules)
	}
	return &joined
}

// afterExpiries returns the base policy that follows each coming expiry, in order. It leaves out those
// that only lack endpoints which meet no other, since such are plainly narrower than the one before.
func afterExpiries(tx store.Tx, sandbox *store.Sandbox, base *policy.Policy) (states []*policy.Policy, err error) {
	if sandbox == nil {
		return nil, nil
	}
	known, err := tx.GrantsOtherThan(sandbox.Scope(), string(policy.OriginUser))
	times := endsOf(known)
	if err != nil || len(times) == 0 {
		return nil, err
	}
	attached, err := AttachedTo(tx, sandbox)
	if err != nil {
		return nil, err
	}
	before := base
	for _, at := range times.after(time.Time{}, base) {
		state := withoutExpired(base, attached, times.overAt(at))
		if !proposal.EndsApart(besideProviders(before, attached), times.overAt(at)) {
			states = append(states, state)
		}
		before = state
	}
	return states, nil
}

// dropExpired keeps a change from bringing back what has expired, as a rollback would.
func dropExpired(tx store.Tx, change Change, current *store.Revision, next *policy.Policy) (_ *policy.Policy, warnings []string, err error) {
	if change.Sandbox == nil || current == nil {
		return next, nil, nil
	}
	scope, now := change.Sandbox.Scope(), time.Now()
	known, err := tx.GrantsOtherThan(scope, string(policy.OriginUser))
	if err != nil || len(known) == 0 {
		return next, nil, err
	}
	for _, atom := range claims(change, current, known) {
		delete(known, atom)
	}
	attached, err := AttachedTo(tx, change.Sandbox)
	if err != nil {
		return nil, nil, err
	}
	times := endsOf(known)
	left := withoutExpired(next, attached, times.overAt(now))
	for _, key := range changedRules(next, left) {
		grants := proposal.Expirable(proposal.Rule{Key: key, Rule: next.Rules[key]}.Alone())
		if i := slices.IndexFunc(grants, times.overAt(now)); i >= 0 {
			warnings = append(warnings, fmt.Sprintf("what rule %s had from an approval expired at %s, and is left out; approve it again, or make it your own with `openshell policy update %s --add-endpoint` or `--add-allow`",
				key, times[grants[i]].UTC().Format(time.RFC3339), change.Sandbox.Name))
		}
	}
	if !change.DryRun {
		err = times.schedule(tx, scope, now, left)
	}
	return left, warnings, err
}

func changedRules(before, after *policy.Policy) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(before.Rules)) {
		if !reflect.DeepEqual(before.Rules[key], after.Rules[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// admitExpiry is the part of [Keeper.Admit] for an [Expiry]. New terms make a revision even if no
// grant goes, so that one can wait until the supervisor has them. The change's events are recorded in any case.
func (k *Keeper) admitExpiry(tx store.Tx, change Change, current *store.Revision) (*Outcome, error) {
	scope, outcome := change.Sandbox.Scope(), &Outcome{Revision: current, Unchanged: true}
	base, err := parseStored(current)
	if fault.StoredPolicy.Is(err) {
		base = &policy.Policy{Version: 1} // it allows nothing, and its repair drops what has expired
	}
	known, err := tx.Grants(scope)
	if err != nil {
		return nil, err
	}
	retimed, err := retime(tx, scope, atomsOf(base), known, change.Expire.Terms)
	if err != nil {
		return nil, err
	}
	attached, err := AttachedTo(tx, change.Sandbox)
	if err != nil {
		return nil, err
	}
	times, events := endsOf(known), change.Events
	next := withoutExpired(base, attached, times.overAt(change.Expire.Now))
	changed := changedRules(base, next)
	if len(changed) > 0 && len(events) == 0 {
		events = append(events, journal.Config(GrantExpired, change.From.Author, nil, "approved access expired in rule "+strings.Join(changed[:min(len(changed), maxNamedRules)], ", ")))
	}
	if retimed || len(changed) > 0 {
		outcome = &Outcome{Revision: &store.Revision{Policy: string(next.YAML()), Info: &gatewayv1.PolicyRevision{Hash: next.Hash(), Author: change.From.Author}}}
		if err := addRevision(tx, change.Sandbox, outcome); err != nil {
			return nil, err
		}
	}
	for i, event := range events {
		if i == 0 && len(changed) > 0 {
			event.GetConfig().Changes = journal.Changes(base.JSON(), next.JSON())
		}
		event.GetConfig().PolicyVersion, event.GetConfig().PolicyHash = outcome.Revision.Info.GetVersion(), outcome.Revision.Info.GetHash()
		k.Journal.RecordOnCommit(tx, change.Sandbox, event)
	}
	return outcome, times.schedule(tx, scope, change.Expire.Now, next)
}

const maxNamedRules = 8

// retime stores the terms for those grants of a policy that approvals made, and reports whether any ends at another time now.
func retime(tx store.Tx, scope store.Scope, had map[store.Atom]bool, known map[store.Atom]store.Provenance, terms map[policy.Grant]store.Provenance) (changed bool, err error) {
	before := maps.Clone(known)
	for grant, term := range terms {
		atom := atomOf(grant)
		from := provenanceOf(before, atom)
		if from.Origin != string(policy.OriginApproval) || !Outlasts(term.Expiry, from.Expiry) && !Outlasts(from.Expiry, term.Expiry) {
			continue
		}
		if err := errors.Join(tx.ForgetGrants(scope, []store.Atom{atom}), tx.AddGrants(scope, []store.Atom{atom}, term)); err != nil {
			return false, err
		}
		known[atom], changed = term, changed || had[atom]
	}
	return changed, nil
}
