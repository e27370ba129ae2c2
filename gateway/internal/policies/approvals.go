package policies

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// provenanceOf is zero for a grant that is not known. Before times were kept, an endpoint that is not inspected had only its connection's.
func provenanceOf(known map[store.Atom]store.Provenance, atom store.Atom) store.Provenance {
	from, found := known[atom]
	if connection := (store.Atom{Binary: atom.Binary, Host: atom.Host, Port: atom.Port}); !found && isUninspected(atom) && known[connection].Created == nil {
		return known[connection]
	}
	return from
}

// Approvals says who approved each rule of a revision, when, and until when.
func Approvals(tx store.Tx, scope store.Scope, revision *store.Revision) (approvals []*gatewayv1.RuleApproval, err error) {
	known, err := tx.GrantsOtherThan(scope, string(policy.OriginUser))
	if err != nil || len(known) == 0 {
		return nil, err
	}
	parsed, unreadable := parseStored(revision)
	if unreadable != nil {
		return nil, nil //nolint:nilerr // it must still be possible to read and repair it
	}
	for _, key := range slices.Sorted(maps.Keys(parsed.Rules)) {
		approvals = append(approvals, approvalsOf(proposal.Rule{Key: key, Rule: parsed.Rules[key]}, known)...)
	}
	return approvals, nil
}

func approvalsOf(rule proposal.Rule, known map[store.Atom]store.Provenance) (approvals []*gatewayv1.RuleApproval) {
	grants, written := proposal.Expirable(rule.Alone()), false
	if len(grants) == 0 {
		// A mere limit has only its connections.
		grants = slices.DeleteFunc(rule.Alone().Grants(), func(g policy.Grant) bool { return g.Request != "" || known[atomOf(g)].Expiry == nil })
	}
	for _, grant := range grants {
		from := provenanceOf(known, atomOf(grant))
		if from.Origin != string(policy.OriginApproval) {
			written = true
			continue
		}
		approval := &gatewayv1.RuleApproval{
			Rule: rule.Key, Approver: from.Author, ApproveTime: from.Created, ExpireTime: from.Expiry,
			Expired: from.Expiry != nil && !from.Expiry.AsTime().After(time.Now()),
		}
		if !slices.ContainsFunc(approvals, func(other *gatewayv1.RuleApproval) bool { return proto.Equal(approval, other) }) {
			approvals = append(approvals, approval)
		}
	}
	for _, approval := range approvals {
		approval.Partial = written || len(approvals) > 1
	}
	slices.SortStableFunc(approvals, func(a, b *gatewayv1.RuleApproval) int {
		return a.GetApproveTime().AsTime().Compare(b.GetApproveTime().AsTime())
	})
	return approvals
}
