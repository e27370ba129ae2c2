package policies

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

// claims returns the known grants whose provenance a change takes over.
func claims(change Change, current *store.Revision, known map[store.Atom]store.Provenance) []store.Atom {
	switch {
	case change.Approve != nil:
		return claimsOfApproval(change, atomsIn(current), known)
	case change.Update != nil && current != nil && len(change.Update.AddEndpoints)+len(change.Update.AddAllow) > 0:
		if base, err := parseStored(current); err == nil {
			if next, _, err := base.Apply(*change.Update); err == nil {
				return claimsOfUpdate(*change.Update, next, known)
			}
		}
	}
	return nil
}

// An approval takes the grants that it brings back, so that they get no trust from a rule that
// someone removed, and those of other approvals that it outlasts.
func claimsOfApproval(change Change, had map[store.Atom]bool, known map[store.Atom]store.Provenance) (claimed []store.Atom) {
	var end *timestamppb.Timestamp
	if !change.From.Expires.IsZero() {
		end = timestamppb.New(change.From.Expires)
	}
	for atom := range atomsOf(&policy.Policy{Rules: change.Approve}) {
		if from, seen := known[atom]; seen && (!had[atom] || Outlasts(end, from.Expiry)) {
			claimed = append(claimed, atom)
		}
	}
	return claimed
}

// Outlasts compares two times of expiry, where nil means never.
func Outlasts(end, other *timestamppb.Timestamp) bool {
	return other != nil && (end == nil || end.AsTime().After(other.AsTime()))
}

// A user takes approved grants by naming them in --add-endpoint or --add-allow: unlike a file, that
// cannot have been carried along unread.
func claimsOfUpdate(update policy.Update, next *policy.Policy, known map[store.Atom]store.Provenance) (claimed []store.Atom) {
	named := map[store.Atom]bool{}
	if added, _, err := new(policy.Policy{Version: 1}).Apply(policy.Update{AddEndpoints: update.AddEndpoints, Binaries: update.Binaries}); err == nil {
		named = atomsOf(added)
	}
	requests := namedRequests(update, next)
	for atom := range atomsOf(next) {
		// Who names a host with no protocol asks for all of it, and so for whatever an endpoint there has.
		whole := named[store.Atom{Binary: atom.Binary, Host: atom.Host, Port: atom.Port, Request: proposal.AnyTraffic}]
		from := known[atom]
		if from.Origin == string(policy.OriginApproval) && (named[atom] || from.Expiry != nil && (whole || requests[atom])) {
			claimed = append(claimed, atom)
		}
	}
	slices.SortFunc(claimed, func(a, b store.Atom) int { return cmp.Compare(a.Host, b.Host) })
	return claimed
}

// namedRequests finds the grants of --add-allow, by adding them once more where no endpoint has any other.
func namedRequests(update policy.Update, next *policy.Policy) map[store.Atom]bool {
	if len(update.AddAllow) == 0 {
		return nil
	}
	blank := next.Clone()
	for _, rule := range blank.Rules {
		for i, e := range rule.Endpoints {
			if e.Protocol == policy.REST || e.Protocol == policy.WebSocket {
				rule.Endpoints[i].Access, rule.Endpoints[i].Allow = "", []policy.Matcher{{Method: "GET", Path: "/.unnamed"}}
			}
		}
	}
	update.AddEndpoints, update.AddDeny, update.RemoveEndpoints, update.RemoveRules = nil, nil, nil, nil
	filled, _, err := blank.Apply(update)
	if err != nil {
		return nil
	}
	named, others := atomsOf(filled), atomsOf(blank)
	maps.DeleteFunc(named, func(atom store.Atom, _ bool) bool { return others[atom] })
	return named
}
