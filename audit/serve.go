package audit

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// maxRequestBytes is above what a gateway takes from a supervisor.
const maxRequestBytes = 16 << 20

// Serve runs the service apart from the gateway until ctx ends.
func Serve(ctx context.Context, config Config, address string, files mtls.Files, listening func(address string)) error {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return err
	}
	folder, err := os.Open(config.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return fmt.Errorf("another audit service is using %s; stop it, or give another folder", config.Dir)
	}
	listener, err := listen.On(address, files)
	if err != nil {
		return err
	}
	defer listener.Close()
	service, err := Open(ctx, config)
	if err != nil {
		return err
	}
	defer service.Close()
	listening(listener.Address)
	return listener.Serve(ctx, maxRequestBytes, func(server grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(server, service) })
}
