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
	// maxMinting bounds the refreshes under way, and maxMintingEach those of one workspace, whose slow issuers must delay no other's.
	maxMinting, maxMintingEach = 32, 8
	// If all of the first firstFew providers are due, maxBacklog are read, but only once in backlogEvery.
	firstFew, maxBacklog = 2 * maxMinting, 4 * maxProviders
	backlogEvery         = time.Second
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
	var backlogRead time.Time
	for {
		var upcoming []*store.Provider
		var due <-chan time.Time
		if k.DB.Read(ctx, func(tx store.Tx) (err error) {
			upcoming, err = tx.ProvidersToRefresh(firstFew)
			if len(upcoming) < firstFew || upcoming[firstFew-1].NextRefresh().After(time.Now()) {
				return err
			}
			if wait := backlogEvery - time.Since(backlogRead); wait > 0 {
				due = time.After(wait)
				return err
			}
			upcoming, err = tx.ProvidersToRefresh(maxBacklog)
			backlogRead = time.Now()
			return err
		}) != nil {
			due = time.After(storeRetry)
		}
		busy := map[string]int{}
		for at := range underWay {
			busy[at.Workspace]++
		}
		for _, record := range upcoming {
			if wait := time.Until(record.NextRefresh()); wait > 0 {
				// A timer stands still while the machine sleeps, and a token's life does not.
				due = time.After(min(wait, time.Minute))
				break
			}
			if at := (Ref{record.Workspace, record.Name}); !underWay[at] && len(underWay) < maxMinting && busy[at.Workspace] < maxMintingEach {
				underWay[at] = true
				busy[at.Workspace]++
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
