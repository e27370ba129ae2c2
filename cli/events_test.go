package cli

import (
	"context"
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

var errExpired = &openshell.Error{Code: codes.Unauthenticated, Message: "expired"}

// expiring is a login that can be renewed once, and whose every token lasts for one batch.
type expiring struct {
	gatewayv1.GatewayServiceClient
	eventStream
	renewed, sent bool
}

func (e *expiring) GetIdentity(context.Context, *gatewayv1.GetIdentityRequest, ...grpc.CallOption) (*gatewayv1.Identity, error) {
	if e.renewed {
		return nil, errExpired
	}
	e.renewed, e.sent = true, false
	return new(gatewayv1.Identity), nil
}

func (e *expiring) Recv() (*auditv1.EventBatch, error) {
	if e.sent {
		return nil, errExpired
	}
	e.sent = true
	return &auditv1.EventBatch{Cursor: "here"}, nil
}

func TestFollowingEventsLastsAsLongAsTheLogin(t *testing.T) {
	t.Parallel()
	gateway, query := new(expiring), &auditv1.Query{Follow: true}
	a := &app{client: &openshell.Client{Gateway: gateway}}
	var cursors []string
	err := a.streamEvents(t.Context(), query, func() (eventStream, error) {
		cursors = append(cursors, query.GetCursor())
		return gateway, nil
	}, func([]*auditv1.Event) error { return nil })
	if !errors.Is(err, errExpired) || !slices.Equal(cursors, []string{"", "here"}) {
		t.Errorf("it opened at %q, and ended with %v", cursors, err)
	}
}
