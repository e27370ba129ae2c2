package local

import (
	"context"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/drivers/internal/contract"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// DrainSandbox implements the driver contract. The spool stays until the next start, so the call can be repeated.
func (d *Driver) DrainSandbox(req *driverv1.DrainSandboxRequest, stream grpc.ServerStreamingServer[driverv1.DrainSandboxResponse]) error {
	return d.with(stream.Context(), req.GetUid(), func(s *sandbox, ctx context.Context) error {
		if s.record.Generation != req.GetGeneration() {
			return nil
		}
		if err := s.stop(ctx); err != nil {
			return err
		}
		return contract.SendSpool(s.path(spoolDir), stream)
	})
}
