package providers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// Rotate mints a key now.
func (k *Keeper) Rotate(ctx context.Context, at Ref, variable string) (*store.Provider, error) {
	unlock, err := k.lockMinting(ctx, at)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return k.mint(ctx, at, variable)
}

// mint asks the issuer for a key and records how that went. The caller holds the provider's lock.
func (k *Keeper) mint(ctx context.Context, at Ref, variable string) (*store.Provider, error) {
	// Once the issuer has been asked, its answer must be kept, whoever stops waiting.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*issuerTimeout)
	defer cancel()
	var state store.Refresh
	var spec *policy.Refresh
	err := k.DB.Read(ctx, func(tx store.Tx) error {
		record, err := policies.FindProvider(tx, at.Workspace, at.Name)
		if err != nil {
			return err
		}
		key, err := managedKey(record, variable)
		if err != nil {
			return err
		}
		state = *key.Refresh
		if described, err := policies.Describe(tx, record); err == nil {
			spec = RefreshOf(described.Profile, variable)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	update := func(e edit, change func(*store.Key, map[string]string)) (*store.Provider, error) {
		e.Ref, e.author = at, refreshedBy
		e.apply = existing(at, func(_ store.Tx, record *store.Provider, ids map[string]string) error {
			key, err := managedKey(record, variable)
			if err == nil && key.Refresh.MaterialID == state.MaterialID {
				change(key, ids)
			}
			return err
		})
		return k.commit(ctx, e)
	}

	token, material, failed := k.ask(ctx, at.Workspace, state, spec)
	if failed == nil {
		encoded, _ := json.Marshal(material)
		record, err := update(edit{verb: "refreshed", secrets: map[string][]byte{"value": []byte(token.value), "material": encoded}},
			func(key *store.Key, ids map[string]string) {
				now, life := time.Now(), min(cmp.Or(token.life, spec.Lifetime()), spec.Lifetime())
				wait := life - spec.Before()
				if wait <= 0 {
					wait = life / 2
				}
				key.SecretID, key.Minted, key.Expires = ids["value"], true, now.Add(life)
				key.Refresh = &store.Refresh{
					Strategy: state.Strategy, TokenURL: state.TokenURL, MaterialID: ids["material"], Last: now, Next: now.Add(max(wait, soonestRefresh)),
				}
			})
		if err == nil || fault.NoProvider.Is(err) {
			k.minting.swapUnsaved(state.MaterialID, nil)
			return record, err
		}
		failed = &failure{recoveryRetry, "store_unavailable", err.Error()}
	}
	return update(edit{verb: "refresh_failed", quiet: true}, func(key *store.Key, _ map[string]string) {
		r := key.Refresh
		r.Recovery, r.FailureCode, r.LastError, r.Next = failed.recovery, failed.code, failed.cause, time.Time{}
		if delay, again := retryDelays[failed.recovery]; again {
			r.Next = time.Now().Add(delay)
		}
	})
}

// ask returns a token, and the material to use next time.
func (k *Keeper) ask(ctx context.Context, workspace string, state store.Refresh, spec *policy.Refresh) (minted, map[string]string, *failure) {
	if spec == nil || spec.TokenURL != state.TokenURL || spec.Strategy != state.Strategy {
		return minted{}, nil, &failure{recoveryFix, "profile_changed", "the profile's refresh or token_url has changed; enter the material again with `openshell provider refresh configure`"}
	}
	// The store is asked in any case: if it is away, a token must not be spent.
	var material map[string]string
	stored, err := k.secret(ctx, workspace, state.MaterialID)
	if err != nil {
		return minted{}, nil, &failure{recoveryRetry, "store_unavailable", err.Error()}
	}
	if material = k.minting.swapUnsaved(state.MaterialID, nil); material == nil && json.Unmarshal(stored, &material) != nil {
		return minted{}, nil, &failure{recoveryReauthorize, "material_damaged", "the stored material cannot be read; enter it again"}
	}
	token, failed := k.Issuers.mint(ctx, spec, material)
	if token.refreshToken != "" && material[refreshToken] != "" {
		material[refreshToken] = token.refreshToken
	}
	if encoded, _ := json.Marshal(material); !bytes.Equal(encoded, stored) {
		k.minting.swapUnsaved(state.MaterialID, material)
	}
	return token, material, failed
}
