package gateway

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/store"
)

func (c Config) newDoor(_ context.Context, db *store.DB, keys *keyring.Keyring, warden *limits.Warden) (*authz.Door, error) {
	return &authz.Door{DB: db, Keyring: keys, Warden: warden, Owner: c.Owner}, nil
}
