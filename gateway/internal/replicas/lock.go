package replicas

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/store"
)

// Lock waits until this replica holds the named lock, which it may do already: callers in one
// process must take turns by other means. A lock is held until Unlock, or until the replica is removed.
func (m *Member) Lock(ctx context.Context, name string) error {
	freed, stop := m.config.DB.Listen(store.LocksTopic)
	defer stop()
	for {
		var held bool
		err := m.config.DB.Write(ctx, func(tx store.Tx) (err error) {
			held, err = tx.Lock(name, m.ID)
			return err
		})
		if held || err != nil {
			return err
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Unlock lets go of a lock.
func (m *Member) Unlock(ctx context.Context, name string) error {
	return m.config.DB.Write(ctx, func(tx store.Tx) error { return tx.Unlock(name, m.ID) })
}
