package providers

import (
	"context"
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
)

const (
	// maxMinting bounds the refreshes under way, so that one slow issuer delays no other.
	maxMinting = 8
	// soonestRefresh keeps a very short-lived token from being minted in a loop.
	soonestRefresh = time.Second
	// storeRetry paces the work while a database is failing.
	storeRetry  = 10 * time.Second
	refreshedBy = "refresh"
)

func isDue(key *store.Key) bool {
	return key.Refresh != nil && !key.Refresh.Next.IsZero() && !time.Now().Before(key.Refresh.Next)
}

// KeepFresh mints keys as they fall due, until ctx ends and those under way are stored.
func (k *Keeper) KeepFresh(ctx context.Context) {
	changed, stop := k.DB.Listen(store.ProvidersTopic)
	defer stop()
	k.sweep(ctx)
	var work sync.WaitGroup
	defer work.Wait()
	underWay, finished := map[Ref]bool{}, make(chan Ref, maxMinting)
	for {
		var upcoming []*store.Provider
		var due <-chan time.Time
		if k.DB.Read(ctx, func(tx store.Tx) (err error) {
			upcoming, err = tx.ProvidersToRefresh(2 * maxMinting)
			return err
		}) != nil {
			due = time.After(storeRetry)
		}
		for _, record := range upcoming {
			if wait := time.Until(record.NextRefresh()); wait > 0 {
				// A timer stands still while the machine sleeps, and a token's life does not.
				due = time.After(min(wait, time.Minute))
				break
			}
			if at := (Ref{record.Workspace, record.Name}); !underWay[at] && len(underWay) < maxMinting {
				underWay[at] = true
				work.Go(func() {
					k.mintDue(ctx, at)
					finished <- at
				})
			}
		}
		var sweepAgain <-chan time.Time
		if k.unswept.Load() {
			sweepAgain = time.After(storeRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-sweepAgain:
			k.sweep(ctx)
		case at := <-finished:
			delete(underWay, at)
		case <-changed:
		case <-due:
		}
	}
}

func (k *Keeper) mintDueKeys(ctx context.Context, at Ref) error {
	unlock, err := k.lockMinting(ctx, at)
	if err != nil {
		return err
	}
	defer unlock()
	var record *store.Provider
	err = k.DB.Read(ctx, func(tx store.Tx) (err error) {
		record, err = policies.FindProvider(tx, at.Workspace, at.Name)
		return err
	})
	if err != nil {
		return err
	}
	for variable, key := range record.Keys {
		if err == nil && isDue(key) {
			_, err = k.mint(ctx, at, variable)
		}
	}
	return err
}

func (k *Keeper) mintDue(ctx context.Context, at Ref) {
	err := k.mintDueKeys(ctx, at)
	if err != nil && ctx.Err() == nil && !fault.NoProvider.Is(err) {
		k.Logger.Error("cannot refresh a key", "provider", at.Name, "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(storeRetry):
		}
	}
}
