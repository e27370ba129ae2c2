// Package replica serves checks over gRPC, within bounds on time, memory and callers.
// It keeps no state but a cache, so any replica can stand in for any other.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/openshell/openshell/internal/listen"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

const (
	// maxRequestBytes fits two policy files of the largest size, and the rest of a request.
	maxRequestBytes = 9 << 20
	// maxStreams is for one connection. It is far above any queue, so that a caller is refused and not kept waiting.
	maxStreams = 4096
	// drainLimit is within the 30 seconds that Kubernetes allows by default.
	drainLimit = 25 * time.Second
)

// Engine decides. Its checks end soon after their context does, with a report that is no pass.
type Engine struct {
	Ready    func() error
	Risk     func(context.Context, *proverv1.CheckRiskRequest) *proverv1.RiskReport
	Boundary func(context.Context, *proverv1.CheckBoundaryRequest) *proverv1.BoundaryReport
}

// Limits bound one replica.
type Limits struct {
	// Workers is how many checks run at once, and Queue how many more may wait.
	Workers, Queue int
	// Time is for one check, once it has left the queue.
	Time time.Duration
	// MemoryBytes is for the whole process, the solver and the cache included.
	MemoryBytes int64
	CacheBytes  int64
}

// Config is what [Serve] needs.
type Config struct {
	Engine Engine
	Limits Limits
	Logger *slog.Logger
}

// Serve answers until ctx ends, and then finishes the checks that it has accepted.
// It fails if a check cannot be brought back within the limits; the process must then exit.
func Serve(ctx context.Context, listener *listen.Listener, config Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	checks := newService(config)
	server := grpc.NewServer(append(listener.ServerOptions(), grpc.InTapHandle(checks.admit), grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxConcurrentStreams(maxStreams))...)
	defer server.Stop()
	proverv1.RegisterProverServiceServer(server, checks)
	healthv1.RegisterHealthServer(server, reportHealth(ctx, config))

	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(drainLimit, server.Stop).Stop()
		server.GracefulStop()
	})()
	select {
	case err := <-checks.runner.broken:
		return err
	case err := <-ended:
		if errors.Is(err, grpc.ErrServerStopped) {
			return nil
		}
		return err
	}
}
