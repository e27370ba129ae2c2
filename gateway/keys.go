package gateway

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/signing"
)

func openKeyring(_ context.Context, _ *store.DB, config Config) (*keyring.Keyring, error) {
	key, err := signing.Load(filepath.Join(config.StateDir, "signing-key.json"))
	if errors.Is(err, signing.ErrDamaged) {
		return nil, fmt.Errorf("%w, which ends running sandboxes", err)
	}
	return &keyring.Keyring{Key: key, Address: "unix:" + config.SocketPath}, err
}
