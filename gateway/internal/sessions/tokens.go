package sessions

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/authz"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// RenewToken returns a new session token for the run whose renewal token let the caller in.
func (h *Hub) RenewToken(ctx context.Context, _ *sessionv1.RenewTokenRequest) (*sessionv1.RenewTokenResponse, error) {
	signed, err := h.config.Keyring.SessionToken(ctx, authz.Caller(ctx).Run)
	return &sessionv1.RenewTokenResponse{SessionToken: signed}, err
}
