package providers

import (
	"cmp"
	"context"
	"sync"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
)

// minting lets one refresh of a provider run at a time: a refresh token may be good for one use.
type minting struct {
	mu   sync.Mutex
	busy map[Ref]chan struct{}
	// unsaved holds a rotated refresh token that the store could not take, by the id of the material that it replaces.
	unsaved map[string]map[string]string
}

func (m *minting) lock(ctx context.Context, at Ref) (unlock func(), err error) {
	for {
		m.mu.Lock()
		done, busy := m.busy[at]
		if !busy {
			if m.busy == nil {
				m.busy, m.unsaved = map[Ref]chan struct{}{}, map[string]map[string]string{}
			}
			done = make(chan struct{})
			m.busy[at] = done
			m.mu.Unlock()
			return func() {
				m.mu.Lock()
				delete(m.busy, at)
				m.mu.Unlock()
				close(done)
			}, nil
		}
		m.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// lockMinting also keeps other replicas from minting. One that holds an unsaved token keeps the
// lock, since the stored one is spent.
func (k *Keeper) lockMinting(ctx context.Context, at Ref) (unlock func(), err error) {
	unlockHere, err := k.minting.lock(ctx, at)
	if err != nil || k.Replica == nil {
		return unlockHere, err
	}
	name := "mint/" + at.Workspace + "/" + at.Name
	waiting, cancel := context.WithTimeoutCause(ctx, 2*issuerTimeout, errMintingElsewhere)
	defer cancel()
	if err := k.Replica.Lock(waiting, name); err != nil {
		unlockHere()
		return nil, cmp.Or(context.Cause(waiting), err)
	}
	return func() {
		defer unlockHere()
		if !k.holdsUnsaved(context.WithoutCancel(ctx), at) {
			// If this fails, the lock goes with this replica's next refresh.
			_ = k.Replica.Unlock(context.WithoutCancel(ctx), name)
		}
	}, nil
}

var errMintingElsewhere = fault.ServiceFailed.New("another gateway is refreshing this provider; see `openshell provider refresh status`, or try again")

// holdsUnsaved is true if that cannot be told.
func (k *Keeper) holdsUnsaved(ctx context.Context, at Ref) (holds bool) {
	err := k.DB.Read(ctx, func(tx store.Tx) error {
		record, err := tx.Provider(at.Workspace, at.Name)
		if record == nil {
			return err
		}
		k.minting.mu.Lock()
		defer k.minting.mu.Unlock()
		for _, key := range record.Keys {
			holds = holds || key.Refresh != nil && k.minting.unsaved[key.Refresh.MaterialID] != nil
		}
		return nil
	})
	return holds || err != nil
}

// swapUnsaved stores, or with nil forgets, the material for an id, and returns what was there.
func (m *minting) swapUnsaved(id string, material map[string]string) map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.unsaved[id]
	if delete(m.unsaved, id); material != nil {
		m.unsaved[id] = material
	}
	return old
}
