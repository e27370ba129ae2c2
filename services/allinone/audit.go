package allinone

import (
	"context"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/internal/home"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// openAudit dials the service that runs apart or, if there is none, starts one in this process.
func openAudit(ctx context.Context, dirs home.Dirs, config Config) (grpc.ClientConnInterface, func(), error) {
	if config.Audit.Address != "" {
		return config.Audit.dial("the audit service", "openshell-audit")
	}
	service, err := audit.Open(ctx, audit.Config{
		Dir: dirs.State, DatabaseURL: os.Getenv(audit.DatabaseVariable), File: filepath.Join(dirs.Config, "audit.yaml"), Logger: config.Logger,
	})
	if err != nil {
		return nil, nil, err
	}
	return embed(service, func(registrar grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(registrar, service) })
}
