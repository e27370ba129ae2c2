package policies

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// maxRetiredGrants bounds the remembered authors of plain grants that the policy no longer has.
// Other grants are never forgotten: a rollback would bring them back as trusted.
const maxRetiredGrants = 10_000

func atomOf(grant policy.Grant) store.Atom {
	return store.Atom{Binary: grant.Binary, Host: grant.Host, Port: uint32(grant.Port), Request: grant.Request}
}

func grantOf(atom store.Atom) policy.Grant {
	return policy.Grant{Binary: atom.Binary, Host: atom.Host, Port: uint16(atom.Port), Request: atom.Request}
}

func isUninspected(atom store.Atom) bool { return proposal.IsUninspected(grantOf(atom)) }

// atomsOf returns all in a policy that can have a provenance.
func atomsOf(p *policy.Policy) map[store.Atom]bool {
	atoms := map[store.Atom]bool{}
	for _, grant := range slices.Concat(p.Grants(), proposal.Expirable(p)) {
		atoms[atomOf(grant)] = true
	}
	return atoms
}

// atomsIn is [atomsOf] for a revision, which may be missing or unreadable.
func atomsIn(revision *store.Revision) map[store.Atom]bool {
	if revision != nil {
		if parsed, err := parseStored(revision); err == nil {
			return atomsOf(parsed)
		}
	}
	return nil
}

// recordProvenance gives the change's origin to the grants that the scope has never had, and to those that it claims.
func (k *Keeper) recordProvenance(tx store.Tx, change Change, current *store.Revision, next *policy.Policy, outcome *Outcome) error {
	scope, from := ScopeOf(change.Sandbox), change.From
	retired, err := tx.Grants(scope)
	if err != nil {
		return err
	}
	claimed := claims(change, current, retired)
	declared := slices.IndexFunc(claimed, func(atom store.Atom) bool { return retired[atom].Origin == string(policy.OriginApproval) })
	if err := tx.ForgetGrants(scope, claimed); err != nil {
		return err
	}
	for _, atom := range claimed {
		delete(retired, atom)
	}
	if change.Update != nil && declared >= 0 {
		warning := "the approved access to " + claimed[declared].Host + " is now your own rule, so it does not expire"
		if slices.ContainsFunc(claimed, func(atom store.Atom) bool { return atom.Request == "" }) {
			warning = "the approved access to " + claimed[declared].Host + " is now your own rule, so an exact name may lead to a private address, and it does not expire"
		}
		outcome.Warnings = append(outcome.Warnings, warning)
		// The policy itself may be unchanged, and then nothing else tells the supervisor or the log.
		message := fmt.Sprintf("approved access to %s declared by %s", claimed[declared].Host, from.Author)
		if err := errors.Join(tx.Touch(scope), k.Announce(tx, change.Sandbox, journal.Config("DECLARED", from.Author, nil, message))); err != nil {
			return err
		}
	}
	var fresh []store.Atom
	// An endpoint that is not inspected gets a record of its own only from an approval that adds it.
	had := map[store.Atom]bool{}
	if from.Origin == policy.OriginApproval {
		had = atomsIn(current)
	}
	for atom := range atomsOf(next) {
		_, known := retired[atom]
		if !known && (!isUninspected(atom) || from.Origin == policy.OriginApproval && (!had[atom] || slices.Contains(claimed, atom))) {
			fresh = append(fresh, atom)
		}
		delete(retired, atom)
	}
	provenance := store.Provenance{Origin: string(from.Origin), Author: from.Author, Created: timestamppb.Now()}
	if !from.Expires.IsZero() {
		provenance.Expiry = timestamppb.New(from.Expires)
	}
	if err := errors.Join(tx.AddGrants(scope, fresh, provenance), tx.ExpireNoLaterThan(scope, from.Expires)); err != nil {
		return err
	}
	maps.DeleteFunc(retired, func(_ store.Atom, p store.Provenance) bool {
		return p.Origin != string(policy.OriginUser) || p.Expiry != nil
	})
	if len(retired) <= maxRetiredGrants {
		return nil
	}
	return tx.ForgetGrants(scope, slices.Collect(maps.Keys(retired)))
}

// Grants lists a revision's grants and where each came from.
func Grants(tx store.Tx, scope store.Scope, revision *store.Revision) ([]*gatewayv1.Grant, error) {
	parsed, err := parseStored(revision)
	if err != nil {
		return nil, err
	}
	known, err := tx.Grants(scope)
	if err != nil {
		return nil, err
	}
	var grants []*gatewayv1.Grant
	for _, grant := range parsed.Grants() {
		atom := atomOf(grant)
		from := known[atom]
		grants = append(grants, &gatewayv1.Grant{
			Binary: atom.Binary, Host: atom.Host, Port: atom.Port, Request: atom.Request,
			Origin: cmp.Or(from.Origin, string(policy.OriginUser)), Author: from.Author, CreateTime: from.Created, ExpireTime: from.Expiry,
		})
	}
	return grants, nil
}

// notableGrants lists the grants of a revision that a user did not simply write.
func notableGrants(tx store.Tx, scope store.Scope, revision *store.Revision) ([]*sessionv1.Grant, error) {
	notable, err := tx.GrantsOtherThan(scope, string(policy.OriginUser))
	if err != nil || len(notable) == 0 {
		return nil, err
	}
	// If we cannot tell which are current, all are sent: a supervisor that can read the policy must not trust them.
	atoms := slices.Collect(maps.Keys(notable))
	if parsed, err := parseStored(revision); err == nil {
		atoms = nil
		for _, grant := range parsed.Grants() {
			atoms = append(atoms, atomOf(grant))
		}
		for _, grant := range proposal.Expirable(parsed) {
			if proposal.IsUninspected(grant) && notable[atomOf(grant)].Expiry != nil {
				atoms = append(atoms, atomOf(grant))
			}
		}
	}
	var grants []*sessionv1.Grant
	for _, atom := range atoms {
		if from, ok := notable[atom]; ok {
			grants = append(grants, &sessionv1.Grant{
				Binary: atom.Binary, Host: atom.Host, Port: atom.Port, Request: atom.Request,
				Origin: from.Origin, Author: from.Author, CreateTime: from.Created, ExpireTime: from.Expiry,
			})
		}
	}
	return grants, nil
}

// attachers says, by the key of each provider's rule, who attached it.
func attachers(tx store.Tx, sandbox *store.Sandbox, attached []Attached) (map[string]string, error) {
	var providers []policy.Provider
	byRule := map[string]string{}
	for _, a := range attached {
		attachment, err := tx.Attachment(sandbox.Scope(), a.Name)
		if err != nil {
			return nil, err
		}
		providers = append(providers, a.Provider)
		// If they do not fit together, all traffic stops anyway.
		if composed, err := new(policy.Policy{Version: 1}).WithProviders(providers); err == nil && attachment != nil {
			for key := range composed.Rules {
				byRule[key] = cmp.Or(byRule[key], attachment.Attacher)
			}
		}
	}
	return byRule, nil
}
