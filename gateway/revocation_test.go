package gateway

import (
	"context"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func TestARunawayTokenCannotHoldUpItsOwnRevocation(t *testing.T) {
	w := newSharedWorld(t)
	ada := w.member(parent, "ada", asAdmin)
	program := w.bearing(w.member(parent, "uma", asUser).mint(parent, "ci", asUser))
	must(w.setQuota(parent, &gatewayv1.Allowance{CallsPerSecond: new(int64(1))}))
	exhaust := func(by *world) {
		for range 60 {
			if err := failure(by.tokens().ListTokens(w.ctx, &gatewayv1.ListTokensRequest{Parent: parent})); err != nil {
				w.wantError(err, codes.ResourceExhausted)
				return
			}
		}
		t.Error("no call was refused")
	}
	exhaust(program)
	w.want(failure(ada.tokens().ListTokens(w.ctx, &gatewayv1.ListTokensRequest{Parent: parent})), nil)
	w.want(failure(ada.tokens().RevokeToken(w.ctx, &gatewayv1.RevokeTokenRequest{Name: parent + "/tokens/ci"})), nil)
	w.want(failure(ada.workspaces().ListMembers(w.ctx, &gatewayv1.ListMembersRequest{Parent: parent})), nil)
	w.want(failure(ada.workspaces().RemoveMember(w.ctx, &gatewayv1.RemoveMemberRequest{Parent: parent, Subject: "uma"})), nil)
	exhaust(ada)
}

func TestOpenCallsEndWithTheirCertificatesAuthority(t *testing.T) {
	w := newSharedWorld(t)
	w.running("lab", nil, "")
	ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
	defer cancel()
	program := w.bearing(w.mint(parent, "ci", asUser))
	silent, exec, bystander := must(w.ExecSandbox(ctx)), w.exec(ctx, "lab", startFrame), program.exec(ctx, "lab", startFrame)
	_, _ = must(exec.Recv()), must(bystander.Recv())

	file := w.config.Shared.Users.ClientAuthority
	w.want(os.WriteFile(file+".new", must(os.ReadFile(mtlstest.NewAuthority(t).Person("other").Authority)), 0o600), nil)
	w.want(os.Rename(file+".new", file), nil)
	// This stands in for the periodic check.
	w.want(w.gateway.db.Write(w.ctx, func(tx store.Tx) error { return tx.RemoveMember("default", "mtls:nobody") }), nil)
	w.wantError(ending(exec), codes.Unauthenticated, "certificate is refused")
	_ = silent.Send(&gatewayv1.ExecSandboxRequest{Name: named("lab"), Input: startFrame})
	w.wantError(failure(silent.Recv()), codes.Unauthenticated, "certificate is refused")
	w.finish(bystander)
}
