package listen

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/openshell/openshell/internal/telemetry"
)

// lastReplyWait lets calls under way answer. A stream may never end by itself.
const lastReplyWait = 2 * time.Second

// Serve answers calls, and health checks, until ctx ends. It returns once every handler has.
func (l *Listener) Serve(ctx context.Context, maxRequestBytes int, register func(grpc.ServiceRegistrar)) error {
	server := grpc.NewServer(grpc.Creds(l.Credentials), grpc.MaxRecvMsgSize(maxRequestBytes), grpc.WaitForHandlers(true), telemetry.ServerOption())
	defer server.Stop()
	register(server)
	healthv1.RegisterHealthServer(server, health.NewServer())
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(lastReplyWait, server.Stop).Stop()
		server.GracefulStop()
	})()
	if err := server.Serve(l); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
