package policies

import (
	"fmt"
	"maps"
	"slices"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Rehearsal is what a sandbox would run under.
type Rehearsal struct {
	// Revision is the sandbox's latest, without any rules that were added.
	Revision  *gatewayv1.PolicyRevision
	Effective *policy.Policy
	// Text is Effective as a policy file.
	Text string
	// CredentialedHosts are the patterns that the providers' keys are bound to.
	CredentialedHosts []string
}

// Rehearse returns the effective policy that approving the rules would give, or why [Keeper.Admit] would refuse.
func (k *Keeper) Rehearse(tx store.Tx, sandbox *store.Sandbox, rules map[string]policy.Rule) (*Rehearsal, error) {
	if err := CheckNotOverridden(tx); err != nil {
		return nil, err
	}
	current, _, err := Applicable(tx, sandbox)
	if err != nil {
		return nil, err
	}
	base, err := parseStored(current)
	if err != nil {
		return nil, err
	}
	if base, err = withApproved(base, rules); err != nil {
		return nil, fault.InvalidPolicy.New("%v", err)
	}
	if err := k.checkFloor(current, base); err != nil {
		return nil, err
	}
	effective, attached, err := check(tx, base, Change{Sandbox: sandbox})
	if err != nil {
		return nil, err
	}
	hosts := map[string]bool{}
	for _, a := range attached {
		if len(a.Profile.Credentials) > 0 {
			for _, binding := range a.Bindings(base) {
				hosts[binding.Host] = true
			}
		}
	}
	return &Rehearsal{current.Info, effective, string(effective.YAML()), slices.Sorted(maps.Keys(hosts))}, nil
}

// Own returns a sandbox's own base policy, whether or not a global one takes its place.
func Own(tx store.Tx, sandbox *store.Sandbox) (*policy.Policy, error) {
	revision, err := currentRevision(tx, sandbox.Scope())
	if err != nil {
		return nil, err
	}
	return parseStored(revision)
}

// CheckNotOverridden refuses while a global policy is in force.
func CheckNotOverridden(tx store.Tx) error {
	global, err := tx.ScopeState(store.Global)
	if err == nil && global.PolicyVersion != 0 {
		err = fault.ManagedGlobally.New("a global policy is in force, so no proposal can be approved; first run `openshell policy delete --global`")
	}
	return err
}

func withApproved(base *policy.Policy, rules map[string]policy.Rule) (*policy.Policy, error) {
	next := *base
	next.Rules = map[string]policy.Rule{}
	maps.Copy(next.Rules, base.Rules)
	for key, rule := range rules {
		if _, taken := next.Rules[key]; taken || policy.IsProviderRule(key) {
			return nil, fmt.Errorf("the key %q is not free", key)
		}
		next.Rules[key] = rule
	}
	return &next, nil
}
