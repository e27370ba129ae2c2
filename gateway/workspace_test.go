package gateway

import (
	"testing"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func TestMemberRunsASandboxOnASharedGateway(t *testing.T) {
	w := newSharedWorld(t)
	alice := w.member(parent, "alice", asUser)
	alice.running("lab", nil, "")
	w.want(w.get("lab").GetCreator(), "alice")
	who := must(alice.GetIdentity(w.ctx, &gatewayv1.GetIdentityRequest{}))
	w.want([]any{who.GetSubject(), who.GetProvider(), who.GetPlatformAdmin(), who.GetMemberships()[0].GetWorkspace()}, []any{"alice", "mtls", false, parent})
}
