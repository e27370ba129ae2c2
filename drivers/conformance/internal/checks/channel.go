package checks

import (
	"context"
	"crypto/rand"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/openshell/openshell/drivers/conformance/internal/rig"
	"github.com/openshell/openshell/internal/token"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func (t *trial) connect(dial func(context.Context) (net.Conn, error)) *grpc.ClientConn {
	// A socket that cannot be reached is no refusal.
	first, err := dial(t.ctx)
	t.need(err)
	first.Close()
	conn, err := rig.Connect(dial)
	t.need(err)
	context.AfterFunc(t.ctx, func() { conn.Close() })
	return conn
}

// callRuntime makes a harmless call as a new supervisor process of that start would.
func (t *trial) callRuntime(box *sandbox, as rig.Start) error {
	runtime := runtimev1.NewRuntimeServiceClient(t.connect(box.processes(t).DialChannel))
	ctx := metadata.AppendToOutgoingContext(token.Attach(t.ctx, as.Request.GetSupervisor().GetChannelToken()), "openshell-instance", rand.Text())
	_, err := runtime.ResolvePaths(ctx, &runtimev1.ResolvePathsRequest{})
	return err
}

func (t *trial) callGateway(as rig.Start) error {
	bootstrap := as.Request.GetSupervisor()
	gateway := sessionv1.NewSessionServiceClient(t.connect(t.Rig.Dialer(strings.TrimPrefix(bootstrap.GetGatewayAddress(), "unix:"))))
	_, err := gateway.GetConfig(token.Attach(t.ctx, bootstrap.GetSessionToken()), &sessionv1.GetConfigRequest{})
	return err
}

// secondSupervisor's two codes differ, which shows that the first token was taken for good.
func secondSupervisor(t *trial) {
	box := t.shared()
	t.refused("a second supervisor with the right token", t.callRuntime(box, box.lastStart(t)), codes.PermissionDenied)
	t.refused("another sandbox's supervisor", t.callRuntime(box, t.wide().lastStart(t)), codes.Unauthenticated)
	t.open.passes(t, box.probe(t), get)
}

func staleGeneration(t *trial) {
	box := t.wide()
	if box.starts(t)[0].Request.GetGeneration() == box.GetStatus().GetGeneration() {
		box.stop(t)
		box.start(t)
	}
	stale, current, before := box.starts(t)[0], box.lastStart(t), box.firstView(t)
	_, err := t.Rig.Driver.StartSandbox(t.ctx, stale.Request)
	t.refused("the StartSandbox of an earlier generation", err, codes.FailedPrecondition)
	t.refused("the current channel token, from a second supervisor,", t.callRuntime(box, current), codes.PermissionDenied)
	t.refused("the channel token of an earlier generation", t.callRuntime(box, stale), codes.Unauthenticated)
	err = t.callGateway(current)
	t.control(err == nil, "the gateway refuses even the current session token: %v", err)
	t.refused("the session token of an earlier generation", t.callGateway(stale), codes.Unauthenticated)
	t.require(box.firstView(t).Nonce == before.Nonce, "the current generation did not survive the attempts")
}
