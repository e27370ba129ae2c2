package replica

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// readyRetry is how often a replica that cannot load its solver tries again.
const readyRetry = time.Second

// healthService is the standard one, but for watches that end: an open one would hold up a graceful stop.
type healthService struct {
	*health.Server
	draining context.Context
}

// reportHealth says SERVING from when the engine is ready until ctx ends.
func reportHealth(ctx context.Context, config Config) healthService {
	service := healthService{health.NewServer(), ctx}
	context.AfterFunc(ctx, service.Shutdown)
	err := config.Engine.Ready()
	if err == nil {
		service.set(healthv1.HealthCheckResponse_SERVING)
		return service
	}
	service.set(healthv1.HealthCheckResponse_NOT_SERVING)
	config.Logger.Error("not serving", "cause", err)
	go func() {
		for config.Engine.Ready() != nil {
			select {
			case <-ctx.Done():
				return
			case <-time.After(readyRetry):
			}
		}
		config.Logger.Info("the solver is loaded; serving")
		service.set(healthv1.HealthCheckResponse_SERVING)
	}()
	return service
}

func (h healthService) set(state healthv1.HealthCheckResponse_ServingStatus) {
	h.SetServingStatus("", state)
	h.SetServingStatus(proverv1.ProverService_ServiceDesc.ServiceName, state)
}

func (h healthService) Watch(request *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(h.draining, cancel)()
	err := h.Server.Watch(request, watch{stream, ctx})
	if h.draining.Err() == nil {
		return err
	}
	// The watcher may be gone already.
	_ = stream.Send(&healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_NOT_SERVING})
	return status.Error(codes.Unavailable, "the prover is stopping")
}

type watch struct {
	healthv1.Health_WatchServer
	ctx context.Context
}

func (w watch) Context() context.Context { return w.ctx }
