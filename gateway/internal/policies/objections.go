package policies

import (
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// Object records that a person wants none of the grants that the first policy has and the second lacks,
// so that auto mode does not bring them back.
func Object(tx store.Tx, scope store.Scope, before, after *policy.Policy) error {
	kept, seen := map[policy.Grant]bool{}, map[store.Objection]bool{}
	for _, grant := range after.Grants() {
		kept[grant] = true
	}
	var objections []store.Objection
	for _, grant := range before.Grants() {
		if o := (store.Objection{Host: grant.Host, Port: grant.Port}); !kept[grant] && !seen[o] {
			seen[o], objections = true, append(objections, o)
		}
	}
	return tx.AddObjections(scope, objections)
}
