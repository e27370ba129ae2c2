// Package policies decides which policy applies to a sandbox, and is the only way to change one.
//
// Every change passes [Keeper.Admit], and every reader of the effective policy goes through
// [Keeper.Effective].
package policies

import (
	"math"
	"slices"

	"github.com/openshell/openshell/gateway/internal/boundary"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Keeper holds what is the same for every sandbox.
type Keeper struct {
	Journal *journal.Journal
	// Home is the built-in driver's private folder, for records that name none.
	Home            string
	RetainLastValid bool
	PublicCIDRs     []string
	// Floor is nil unless the gateway is shared.
	Floor *policy.Floor
	// Prover is asked only under a boundary.
	Prover *boundary.Prover
}

// Change is one change to one scope's effective policy. Exactly one of Document, Update, Approve,
// Withdraw, Expire, Lift, Attach, Detach and Altered is set, but that a new sandbox's Document may come with Attach.
type Change struct {
	// Sandbox is nil for the global policy.
	Sandbox *store.Sandbox
	// From is given to the grants that the scope has never had before.
	From policy.Provenance

	// Document replaces the policy. An empty one gives a new sandbox the default policy.
	Document *string
	Update   *policy.Update
	// Approve adds rules, each under a key that is free.
	Approve map[string]policy.Rule
	// Withdraw removes the rule with that key, even while a global policy is in force.
	Withdraw string
	// Expire removes the grants whose time is up, even while a global policy is in force.
	Expire *Expiry
	// Events, for those three, are recorded with the revision filled in.
	Events []*auditv1.Event
	// Lift removes the global policy.
	Lift bool

	// Attach and Detach name providers. Only a new sandbox takes more than one at a time.
	Attach []string
	Detach string
	// Altered names an attached provider that, or whose profile, this transaction has changed.
	Altered string
	// KeysOnly says that it only replaced or removed values, which always goes through.
	KeysOnly bool

	// DryRun stores nothing, and so may run in a read-only transaction.
	DryRun bool
}

// Outcome is what came of a change.
type Outcome struct {
	// Revision is the new one, or the current one if nothing changed. After a dry run it has no version.
	Revision  *store.Revision
	Unchanged bool
	Warnings  []string
}

// ScopeOf returns a sandbox's scope, or the global one for nil.
func ScopeOf(sandbox *store.Sandbox) store.Scope {
	if sandbox == nil {
		return store.Global
	}
	return sandbox.Scope()
}

// Admit is the one door: it checks a change, stores it as a revision with its provenance, records the
// event, and holds the result to the boundaries. After an error the transaction must not commit. That
// error may be [store.ErrAwaiting], and then the transaction runs again once the prover has answered.
func (k *Keeper) Admit(tx store.Tx, change Change) (*Outcome, error) {
	outcome, err := k.apply(tx, change)
	if err != nil {
		return nil, err
	}
	return outcome, k.holdToBoundaries(tx, change, outcome)
}

func (k *Keeper) apply(tx store.Tx, change Change) (*Outcome, error) {
	scope := ScopeOf(change.Sandbox)
	current, err := currentRevision(tx, scope)
	if err != nil {
		return nil, err
	}
	if change.Lift {
		return k.lift(tx, change, current)
	}
	if change.Expire != nil {
		return k.admitExpiry(tx, change, current)
	}
	if change.Document == nil && change.Update == nil && change.Approve == nil && change.Withdraw == "" {
		return k.admitProviders(tx, change, current)
	}
	overridden, err := checkOverride(tx, change, current)
	if err != nil {
		return nil, err
	}
	outsider, err := tx.Outsider(scope)
	if err != nil {
		return nil, err
	}
	next, warnings, err := propose(change, current, outsider != nil)
	if err != nil {
		return nil, err
	}
	next, expired, err := dropExpired(tx, change, current, next)
	if err != nil {
		return nil, err
	}
	if _, _, err := check(tx, next, change); err != nil && change.Withdraw == "" {
		return nil, err
	}
	if err := k.checkFloor(current, next); err != nil {
		return nil, err
	}
	outcome := &Outcome{Warnings: slices.Concat(warnings, expired, overridden)}
	if !change.DryRun {
		if err := k.recordProvenance(tx, change, current, next, outcome); err != nil {
			return nil, err
		}
	}
	hash := next.Hash()
	if current != nil && current.Info.GetHash() == hash && current.Info.GetState() != gatewayv1.RevisionState_REVISION_STATE_FAILED {
		outcome.Revision, outcome.Unchanged = current, true
		return outcome, nil
	}
	outcome.Revision = &store.Revision{Policy: string(next.YAML()), Info: &gatewayv1.PolicyRevision{Hash: hash, Author: change.From.Author}}
	if change.DryRun {
		return outcome, nil
	}
	var base *policy.Policy
	var before []byte
	if current != nil {
		if parsed, unreadable := parseStored(current); unreadable == nil {
			base, before = parsed, parsed.JSON()
		}
	}
	if base != nil && change.Sandbox != nil && change.Approve == nil {
		if err := Object(tx, scope, base, next); err != nil {
			return nil, err
		}
	}
	if err := addRevision(tx, change.Sandbox, outcome); err != nil {
		return nil, err
	}
	if err := k.attachAtCreation(tx, change, outcome); err != nil {
		return nil, err
	}
	return outcome, k.announceRevision(tx, change, outcome.Revision.Info, journal.Changes(before, next.JSON()))
}

// lift always goes through, since it revokes. A sandbox whose own policy no longer loads then fails closed.
func (k *Keeper) lift(tx store.Tx, change Change, current *store.Revision) (*Outcome, error) {
	if current == nil || change.DryRun {
		return &Outcome{Revision: current, Unchanged: current == nil}, nil
	}
	if err := tx.Supersede(store.Global, math.MaxInt64, 0); err != nil {
		return nil, err
	}
	if err := tx.SetPolicyVersion(store.Global, 0); err != nil {
		return nil, err
	}
	event := journal.Config("REMOVED", change.From.Author, current.Info, "global policy lifted by "+change.From.Author)
	warnings, err := k.Drifting(tx)
	if err != nil {
		return nil, err
	}
	return &Outcome{Revision: current, Warnings: warnings}, k.Announce(tx, nil, event)
}

// checkOverride refuses to edit a sandbox's policy under a global one, and warns of storing its first.
func checkOverride(tx store.Tx, change Change, current *store.Revision) (warnings []string, err error) {
	global, err := tx.ScopeState(store.Global)
	switch {
	case err != nil || change.Sandbox == nil || global.PolicyVersion == 0:
		return nil, err
	case change.Withdraw != "":
	case current != nil:
		return nil, fault.ManagedGlobally.New("the policy is managed globally, so a sandbox's own cannot be changed; first run `openshell policy delete --global`")
	}
	return []string{"a global policy is in force; this sandbox's own policy applies only once that is lifted"}, nil
}
