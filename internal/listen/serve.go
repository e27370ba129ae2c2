package listen

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/telemetry"
)

const (
	// lastReplyWait lets calls under way answer. A stream may never end by itself.
	lastReplyWait = 2 * time.Second
	// handshakeLimit drops a peer that connects and says nothing.
	handshakeLimit = 10 * time.Second
	// minPingInterval is below the interval at which a gateway asks whether we are alive.
	minPingInterval = 5 * time.Second
	// silenceLimit is how long a peer may say nothing before it is pinged, and dropped if it is gone.
	silenceLimit = time.Minute
	// connectionLife is how long a connection takes new calls, and so how long a withdrawn authority still counts.
	connectionLife = 10 * time.Minute
)

// ServerOptions are for a server on this listener.
func (l *Listener) ServerOptions() []grpc.ServerOption {
	limits := keepalive.ServerParameters{Time: silenceLimit}
	if l.Addr().Network() == "tcp" {
		limits.MaxConnectionAge = connectionLife
	}
	return []grpc.ServerOption{
		grpc.Creds(l.Credentials), telemetry.ServerOption(), grpc.ConnectionTimeout(handshakeLimit), grpc.KeepaliveParams(limits),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
	}
}

// Serve answers calls, and health checks, until ctx ends. It returns once every handler has.
func (l *Listener) Serve(ctx context.Context, maxRequestBytes int, register func(grpc.ServiceRegistrar)) error {
	server := grpc.NewServer(append(l.ServerOptions(), grpc.MaxRecvMsgSize(maxRequestBytes), grpc.WaitForHandlers(true))...)
	defer server.Stop()
	register(server)
	health.Register(ctx, server, l.Health)
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(lastReplyWait, server.Stop).Stop()
		server.GracefulStop()
	})()
	if err := server.Serve(l); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
