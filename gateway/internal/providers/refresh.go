package providers

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// RefreshPlan is how a person wants a key minted.
type RefreshPlan struct {
	Variable, Strategy string
	Material           map[string]string
	// Expires, if set, is the end of the value that is stored now.
	Expires time.Time
}

// ConfigureRefresh stores the material and, unless the stored value is still good, mints the key.
func (k *Keeper) ConfigureRefresh(ctx context.Context, author string, at Ref, plan RefreshPlan) (*store.Provider, error) {
	unlock, err := k.minting.lock(ctx, at)
	if err != nil {
		return nil, err
	}
	defer unlock()
	material, err := json.Marshal(plan.Material)
	if err != nil {
		return nil, err
	}
	record, err := k.commit(ctx, edit{Ref: at, author: author, verb: "updated", secrets: map[string][]byte{"material": material},
		apply: existing(at, func(tx store.Tx, record *store.Provider, ids map[string]string) error {
			described, err := policies.Describe(tx, record)
			if err != nil {
				return err
			}
			if variable, err := variableFor(described.Profile, record, plan.Variable); err != nil {
				return err
			} else if variable != plan.Variable {
				return fault.InvalidRequest.New("--credential-key takes the variable's name; write %s", variable)
			}
			spec, err := checkPlan(described.Profile, plan)
			if err != nil {
				return err
			}
			key := &store.Key{Entered: described.Reach(plan.Variable), Refresh: &store.Refresh{
				Strategy: plan.Strategy, MaterialID: ids["material"], TokenURL: spec.TokenURL, Next: time.Now(),
			}}
			// New material vouches for new tokens only. The old value stays if it goes no further for that.
			if old := record.Keys[plan.Variable]; old != nil && old.SecretID != "" && key.Entered.Within(old.Entered) {
				key.SecretID, key.Minted, key.Expires = old.SecretID, old.Minted, cmp.Or(plan.Expires, old.Expires)
				if !plan.Expires.IsZero() {
					key.Refresh.Next = plan.Expires.Add(-spec.Before())
				}
			}
			record.Keys[plan.Variable] = key
			return nil
		})})
	if err != nil || !isDue(record.Keys[plan.Variable]) {
		return record, err
	}
	return k.mint(ctx, at, plan.Variable)
}

// RefreshOf returns how a profile has a variable refreshed, or nil.
func RefreshOf(profile *policy.Profile, variable string) *policy.Refresh {
	if c := profile.CredentialFor(variable); c != nil {
		return c.Refresh
	}
	return nil
}

func checkPlan(profile *policy.Profile, plan RefreshPlan) (*policy.Refresh, error) {
	needs, supported := materials[plan.Strategy]
	spec := RefreshOf(profile, plan.Variable)
	switch {
	case plan.Strategy == policy.RefreshGoogle, plan.Strategy == policy.RefreshAWS:
		return nil, fault.InvalidRequest.New("the refresh strategy %s is not supported yet; set the key with `openshell provider update`", plan.Strategy)
	case !supported:
		return nil, fault.InvalidRequest.New("%.80q is not a strategy that mints keys; use oauth2-refresh-token or oauth2-client-credentials", plan.Strategy)
	case spec == nil || spec.Strategy != plan.Strategy || spec.TokenURL == "":
		return nil, fault.InvalidRequest.New("profile %s does not refresh %s that way; its credential needs refresh with strategy: %s and a token_url",
			profile.ID, plan.Variable, plan.Strategy)
	case len(spec.AdditionalOutputs) > 0:
		return nil, fault.InvalidRequest.New("refresh.additional_outputs is not supported yet; remove it from profile %s", profile.ID)
	}
	known := slices.Concat(needs, []string{clientSecret})
	for _, material := range spec.Material {
		if material.Required {
			needs = append(slices.Clip(needs), material.Name)
		}
	}
	for _, name := range needs {
		if plan.Material[name] == "" {
			return nil, fault.InvalidRequest.New("the material lacks %s; add --secret-material-env %[1]s=VARIABLE", name)
		}
	}
	for name, value := range plan.Material {
		if !slices.Contains(known, name) || !usable(value) {
			return nil, fault.InvalidRequest.New("%s takes only the material %s, each one line; a tenant belongs in the profile's token_url",
				plan.Strategy, strings.Join(slices.Compact(known), ", "))
		}
	}
	return spec, nil
}

func managedKey(record *store.Provider, variable string) (*store.Key, error) {
	if key := record.Keys[variable]; key != nil && key.Refresh != nil {
		return key, nil
	}
	return nil, fault.InvalidRequest.New("provider %s has no refresh for %.80q; see `openshell provider refresh status %[1]s`", record.Name, variable)
}

// DeleteRefresh forgets a key's material, and its value if that was minted.
func (k *Keeper) DeleteRefresh(ctx context.Context, author string, at Ref, variable string) (*store.Provider, error) {
	unlock, err := k.minting.lock(ctx, at)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return k.commit(ctx, edit{Ref: at, author: author, verb: "updated",
		apply: existing(at, func(_ store.Tx, record *store.Provider, _ map[string]string) error {
			key, err := managedKey(record, variable)
			if err != nil {
				return err
			}
			k.minting.swapUnsaved(key.Refresh.MaterialID, nil)
			if key.Minted || key.SecretID == "" {
				delete(record.Keys, variable)
			}
			key.Refresh = nil
			return nil
		})})
}
