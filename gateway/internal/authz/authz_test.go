package authz

import (
	"context"
	"fmt"
	"net"
	"testing"

	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/openshell/openshell/gateway/internal/fault"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func TestTableMatchesTheContracts(t *testing.T) {
	methods := map[string]bool{}
	for _, name := range []protoreflect.FullName{"openshell.gateway.v1", "openshell.session.v1", "grpc.health.v1"} {
		protoregistry.GlobalFiles.RangeFilesByPackage(name, func(file protoreflect.FileDescriptor) bool {
			for i := range file.Services().Len() {
				service := file.Services().Get(i)
				for j := range service.Methods().Len() {
					methods[fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())] = true
				}
			}
			return true
		})
	}
	for method := range methods {
		if table[method].role == 0 {
			t.Errorf("%s has no row, so nobody can call it", method)
		}
	}
	for method := range table {
		if !methods[method] {
			t.Errorf("the row for %s names no method", method)
		}
	}
}

func TestPeerThatCannotBeCheckedIsRefused(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	defer theirs.Close()
	_, info, err := PeerCredentials().ServerHandshake(ours)
	if err != nil {
		t.Fatal(err)
	}
	for _, ctx := range []context.Context{t.Context(), peer.NewContext(t.Context(), &peer.Peer{AuthInfo: info})} {
		if _, err := (&Door{}).Admit(ctx, gatewayv1.GatewayService_GetStatus_FullMethodName); !fault.Unauthenticated.Is(err) {
			t.Errorf("got %v", err)
		}
	}
}
