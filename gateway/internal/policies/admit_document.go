package policies

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// maxPolicyBytes is the format's limit on a policy, here in canonical JSON without indentation.
const maxPolicyBytes = 262_144

// propose returns the whole policy that a change asks for, with its start-up sections filled in.
func propose(change Change, current *store.Revision, outside bool) (next *policy.Policy, warnings []string, err error) {
	var base *policy.Policy
	var baseErr error
	if current != nil {
		base, baseErr = parseStored(current)
	}
	switch {
	case change.Document == nil && base == nil:
		return nil, nil, cmp.Or(baseErr, fault.NoRevision.New("there is no policy to update; set one first"))
	case change.Update != nil:
		next, warnings, err = base.Apply(*change.Update)
	case change.Approve != nil:
		next, err = withApproved(base, change.Approve)
	case change.Withdraw != "":
		next, warnings, err = base.Apply(policy.Update{RemoveRules: []string{change.Withdraw}})
	case *change.Document == "" && current == nil && change.Sandbox != nil:
		next = policy.Default()
	default:
		var diagnostics []policy.Diagnostic
		next, diagnostics, err = policy.Parse("policy", []byte(*change.Document))
		for _, diagnostic := range diagnostics {
			warnings = append(warnings, diagnostic.String())
		}
	}
	var more []string
	switch {
	case err != nil || base == nil:
		// A stored policy that no longer parses must not stand in the way of its repair.
	case change.Sandbox != nil:
		if outside {
			base, more = withFilesOf(next, base)
		}
		warnings = append(warnings, more...)
		next, more, err = policy.Succeed(base, next)
	default:
		// The global policy belongs to no start, so its start-up sections may change.
		next.Filesystem, next.Landlock, next.Process = cmp.Or(next.Filesystem, base.Filesystem), cmp.Or(next.Landlock, base.Landlock), cmp.Or(next.Process, base.Process)
	}
	if err != nil {
		return nil, nil, fault.InvalidPolicy.New("%v", err)
	}
	return next.WithStartupDefaults(), append(warnings, more...), nil
}

// check returns the effective policy that a base policy would give, and the providers in it.
func check(tx store.Tx, next *policy.Policy, change Change) (*policy.Policy, []Attached, error) {
	if err := checkSize(next); err != nil {
		return nil, nil, err
	}
	attached, err := AttachedTo(tx, change.Sandbox, change.Attach...)
	if err != nil {
		return nil, nil, err
	}
	effective := compose(next, change.Sandbox)
	if err = effective.Validate(); err == nil {
		effective, err = withProviders(effective, attached)
	}
	if err != nil {
		return nil, nil, fault.InvalidPolicy.New("%v", err)
	}
	return effective, attached, nil
}

func checkSize(next *policy.Policy) error {
	var compact bytes.Buffer
	if err := json.Compact(&compact, next.JSON()); err != nil {
		return err
	}
	if compact.Len() > maxPolicyBytes {
		return fault.InvalidPolicy.New("the policy takes %d bytes as JSON and the limit is %d; join hosts or paths with wildcards", compact.Len(), maxPolicyBytes)
	}
	return nil
}
