package health

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// watchEvery is how soon a client that watches learns of a change.
const watchEvery = 200 * time.Millisecond

// Register adds the standard health service, which answers for the whole server under any name.
// Its watches end with serving, since an open one would hold up a graceful stop.
func Register(serving context.Context, server grpc.ServiceRegistrar, monitor *Monitor) {
	healthv1.RegisterHealthServer(server, service{serving: serving, monitor: monitor})
}

type service struct {
	healthv1.UnimplementedHealthServer
	serving context.Context
	monitor *Monitor
}

func (s service) Check(ctx context.Context, _ *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	return &healthv1.HealthCheckResponse{Status: s.status(ctx)}, nil
}

func (s service) List(ctx context.Context, _ *healthv1.HealthListRequest) (*healthv1.HealthListResponse, error) {
	return &healthv1.HealthListResponse{Statuses: map[string]*healthv1.HealthCheckResponse{"": {Status: s.status(ctx)}}}, nil
}

func (s service) status(ctx context.Context) healthv1.HealthCheckResponse_ServingStatus {
	if s.serving.Err() != nil || s.monitor.Ready(ctx) != nil {
		return healthv1.HealthCheckResponse_NOT_SERVING
	}
	return healthv1.HealthCheckResponse_SERVING
}

func (s service) Watch(_ *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	for sent := healthv1.HealthCheckResponse_UNKNOWN; ; {
		if now := s.status(stream.Context()); now != sent {
			if err := stream.Send(&healthv1.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
			sent = now
		}
		select {
		case <-s.serving.Done():
			return status.Error(codes.Unavailable, "the service is stopping")
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		case <-time.After(watchEvery):
		}
	}
}
