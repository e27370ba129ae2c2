package gateway

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/store"
)

func (c Config) newDoor(ctx context.Context, db *store.DB, keys *keyring.Keyring, warden *limits.Warden) (*authz.Door, error) {
	door := &authz.Door{DB: db, Keyring: keys, Warden: warden}
	if c.Shared == nil {
		door.Owner = c.Owner
	} else if err := door.Share(c.Shared.Users); err != nil {
		return nil, err
	}
	return door, db.Write(ctx, store.Tx.CompleteDefaultWorkspace)
}
