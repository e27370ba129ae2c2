package audit

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"syscall"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/health"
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
	// On PostgreSQL only the writer uses the files, so a standby may have the same folder.
	mode := syscall.LOCK_EX
	if config.DatabaseURL != "" {
		mode = syscall.LOCK_SH
	}
	if syscall.Flock(int(folder.Fd()), mode|syscall.LOCK_NB) != nil {
		return fmt.Errorf("another audit service is using %s; stop it, or give another folder", config.Dir)
	}
	listener, err := listen.On(address, files)
	if err != nil {
		return err
	}
	defer listener.Close()
	service, err := Start(ctx, config)
	if err != nil {
		return err
	}
	defer service.Close()
	// The instance logs why it is not ready.
	listener.Health = health.NewMonitor(ctx, service.Ready, slog.New(slog.DiscardHandler))
	stop, err := health.ServeHTTP(config.HealthAddress, listener.Health)
	if err != nil {
		return err
	}
	defer stop()
	listening(listener.Address)
	return listener.Serve(ctx, maxRequestBytes, func(server grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(server, service) })
}
