package openshell_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

type (
	execStream  = gatewayv1.SandboxService_ExecSandboxServer
	watchStream = gatewayv1.SandboxService_WatchSandboxServer
)

type gateway struct {
	gatewayv1.UnimplementedSandboxServiceServer
	list  func(*gatewayv1.ListSandboxesRequest) (*gatewayv1.ListSandboxesResponse, error)
	watch func(*gatewayv1.WatchSandboxRequest, watchStream) error
	exec  func(execStream) error
}

func (g gateway) ListSandboxes(_ context.Context, r *gatewayv1.ListSandboxesRequest) (*gatewayv1.ListSandboxesResponse, error) {
	return g.list(r)
}
func (g gateway) WatchSandbox(r *gatewayv1.WatchSandboxRequest, s watchStream) error {
	return g.watch(r, s)
}
func (g gateway) ExecSandbox(s execStream) error { return g.exec(s) }

func serve(t *testing.T, g gateway) *openshell.Client {
	t.Helper()
	// t.TempDir can be too long for a socket's path.
	folder, err := os.MkdirTemp("", "sdk")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	socket := filepath.Join(folder, "s")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	server := grpc.NewServer()
	gatewayv1.RegisterSandboxServiceServer(server, g)
	go server.Serve(listener) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	client, err := openshell.New("unix://" + socket)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestErrorsAreTyped(t *testing.T) {
	refusal, err := status.New(codes.NotFound, "no such sandbox").WithDetails(&errdetails.ErrorInfo{Reason: "SANDBOX_NOT_FOUND"})
	must(t, err)
	client := serve(t, gateway{
		list: func(*gatewayv1.ListSandboxesRequest) (*gatewayv1.ListSandboxesResponse, error) {
			return nil, refusal.Err()
		},
		exec: func(execStream) error { return refusal.Err() },
	})
	_, unary := client.Sandboxes.ListSandboxes(t.Context(), new(gatewayv1.ListSandboxesRequest))
	_, streamed := client.Attach(t.Context(), "x", 0)
	for _, err := range []error{unary, streamed} {
		typed, ok := errors.AsType[*openshell.Error](err)
		if !ok || typed.Reason != "SANDBOX_NOT_FOUND" || err.Error() != "no such sandbox" || status.Code(err) != codes.NotFound {
			t.Errorf("got %#v", err)
		}
		if !errors.Is(err, openshell.ErrNotFound) || errors.Is(err, openshell.ErrUnavailable) {
			t.Errorf("%v matches the wrong sentinel", err)
		}
	}
}

func TestADialersErrorIsKept(t *testing.T) {
	cause := errors.New("no luck")
	client, err := openshell.New("unix:///unused", openshell.WithDialer(func(context.Context) (net.Conn, error) { return nil, cause }))
	must(t, err)
	defer client.Close()
	_, err = client.Gateway.GetStatus(t.Context(), new(gatewayv1.GetStatusRequest))
	if !errors.Is(err, cause) || !errors.Is(err, openshell.ErrUnavailable) || err.Error() != "cannot reach the gateway: no luck" {
		t.Fatalf("got %v", err)
	}
}

func TestOnlyUnixAddressesAreAccepted(t *testing.T) {
	if _, err := openshell.New("gateway.example.com:443"); err == nil || !strings.Contains(err.Error(), "unix://") {
		t.Fatalf("got %v", err)
	}
}

func TestAllSandboxesFollowsPagesAndEndsOnAnError(t *testing.T) {
	client := serve(t, gateway{list: func(r *gatewayv1.ListSandboxesRequest) (*gatewayv1.ListSandboxesResponse, error) {
		if r.GetPageToken() == "..." {
			return nil, status.Error(codes.Internal, "broken")
		}
		page := &gatewayv1.ListSandboxesResponse{Sandboxes: []*gatewayv1.Sandbox{{Name: r.GetParent() + r.GetPageToken()}}}
		if r.GetParent() == "endless" || r.GetPageToken() == "" {
			page.NextPageToken = r.GetPageToken() + "."
		}
		return page, nil
	}})
	for parent, want := range map[string][]string{"a": {"a", "a."}, "endless": {"endless", "endless.", "endless..", "broken"}} {
		request := &gatewayv1.ListSandboxesRequest{Parent: parent}
		var got []string
		for sandbox, err := range client.AllSandboxes(t.Context(), request) {
			if err != nil {
				sandbox = &gatewayv1.Sandbox{Name: err.Error()}
			}
			got = append(got, sandbox.GetName())
		}
		if !slices.Equal(got, want) || request.GetPageToken() != "" {
			t.Errorf("got %q, want %q; the request is now %v", got, want, request)
		}
	}
}

func TestWaitingOutlastsABrokenWatch(t *testing.T) {
	type step struct {
		phase gatewayv1.Phase
		end   codes.Code
	}
	steps := make(chan step, 4)
	steps <- step{gatewayv1.Phase_PHASE_PROVISIONING, codes.Unauthenticated}
	steps <- step{gatewayv1.Phase_PHASE_PROVISIONING, codes.Unavailable}
	steps <- step{gatewayv1.Phase_PHASE_READY, codes.Unavailable}
	steps <- step{gatewayv1.Phase_PHASE_DELETING, codes.NotFound}
	close(steps)
	client := serve(t, gateway{watch: func(r *gatewayv1.WatchSandboxRequest, s watchStream) error {
		step, ok := <-steps
		if !ok || r.GetUid() != "uid" {
			return status.Error(codes.Unavailable, "down")
		}
		_ = s.Send(&gatewayv1.Sandbox{Status: &gatewayv1.SandboxStatus{Phase: step.phase}})
		return status.Error(step.end, "over")
	}})
	sandbox := &gatewayv1.Sandbox{Name: openshell.SandboxName("default", "work"), Uid: "uid"}

	ready, err := client.WaitForPhase(t.Context(), sandbox, gatewayv1.Phase_PHASE_READY)
	if ready.GetStatus().GetPhase() != gatewayv1.Phase_PHASE_READY {
		t.Fatalf("got %v, %v", ready, err)
	}
	must(t, client.WaitForDeletion(t.Context(), sandbox))
	if err := client.WaitForDeletion(t.Context(), sandbox); !errors.Is(err, openshell.ErrUnavailable) {
		t.Fatalf("a gateway that is down gave %v", err)
	}
}
