package uplink

import (
	"crypto/tls"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// mirror answers each frame of a relay with the address that it came from.
type mirror struct {
	sessionv1.UnimplementedSessionServiceServer
}

func (mirror) RelayExec(stream sessionv1.SessionService_RelayExecServer) error {
	caller, _ := peer.FromContext(stream.Context())
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		if err := stream.Send(&processv1.Input{Frame: &processv1.Input_Stdin{Stdin: []byte(caller.Addr.String())}}); err != nil {
			return err
		}
	}
}

func TestAMoveLeavesOpenRelaysAlone(t *testing.T) {
	files, listener := mtlstest.NewAuthority(t).Server("127.0.0.1"), listen(t, "127.0.0.1:0")
	certificate := must(tls.LoadX509KeyPair(files.Certificate, files.Key))
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))
	sessionv1.RegisterSessionServiceServer(server, mirror{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	link := must(New(&sessionv1.Bootstrap{GatewayAddress: listener.Addr().String(), GatewayAuthority: must(os.ReadFile(files.Authority))}, nil))
	defer link.Close()
	source := func(relay sessionv1.SessionService_RelayExecClient) string {
		_ = relay.Send(&sessionv1.RelayedOutput{})
		answer, err := relay.Recv()
		if err != nil {
			t.Fatal(err)
		}
		return string(answer.GetStdin())
	}
	open := must(link.RelayExec(t.Context()))
	before := source(open)
	link.Move()
	if source(open) != before || source(must(link.RelayExec(t.Context()))) == before {
		t.Error("want the open relay on its connection, and a new one on another")
	}
}
