package api

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) RotateSigningKey(ctx context.Context, request *gatewayv1.RotateSigningKeyRequest) (*gatewayv1.RotateSigningKeyResponse, error) {
	author := authz.Caller(ctx).Subject
	event := journal.Config("SIGNING_KEYS_ROTATED", author, nil, "the keys that sign session tokens were rotated by "+author)
	if request.GetRevoke() {
		event = journal.Config("SIGNING_KEYS_REVOKED", author, nil, "the keys that sign session tokens, and all that they signed, were revoked by "+author)
	}
	return &gatewayv1.RotateSigningKeyResponse{}, s.DB.WriteSynced(ctx, func(tx store.Tx) error {
		s.Journal.RecordOnCommit(tx, nil, event)
		return s.Keyring.Rotate(tx, request.GetRevoke())
	})
}
