package policies

import (
	"slices"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// checkFloor tells an author early of what the supervisor would refuse anyway.
func (k *Keeper) checkFloor(current *store.Revision, next *policy.Policy) error {
	breaches := k.Floor.Breaches(next)
	if len(breaches) == 0 || current == nil {
		return refuseNew(nil, breaches)
	}
	base, _ := parseStored(current)
	return refuseNew(k.Floor.Breaches(base), breaches)
}

// CheckProfile refuses a profile that is about to be stored, if it plainly leads below the floor.
func (k *Keeper) CheckProfile(tx store.Tx, workspace string, next *policy.Profile) error {
	breaches := k.Floor.ProfileBreaches(next)
	if len(breaches) == 0 {
		return nil
	}
	stored, err := tx.Profile(workspace, next.ID)
	if err != nil {
		return err
	}
	var old *policy.Profile
	if stored != nil {
		old, _, _ = policy.ParseProfile("profile", []byte(stored.Document))
	}
	return fault.Within("profile "+next.ID, refuseNew(k.Floor.ProfileBreaches(old), breaches))
}

// refuseNew passes over what was there before the operator closed its range, so that it holds up no revocation.
func refuseNew(before, after []string) error {
	for _, breach := range after {
		if _, known := slices.BinarySearch(before, breach); !known {
			return fault.InternalAddress.New("%s leads to an internal address; %s", breach, policy.FloorRemedy)
		}
	}
	return nil
}
