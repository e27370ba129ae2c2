package allinone

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/mtls"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func (c Config) builtInAudit(dirs home.Dirs) audit.Config {
	return audit.Config{
		Dir: dirs.State, DatabaseURL: os.Getenv(audit.DatabaseVariable), File: cmp.Or(c.TrailFile, filepath.Join(dirs.Config, "audit.yaml")), Logger: c.Logger,
	}
}

// openAudit dials the service that runs apart or, if there is none, starts one in this process.
func openAudit(ctx context.Context, dirs home.Dirs, config Config) (conn grpc.ClientConnInterface, stop func(), err error) {
	builtIn, variable := config.builtInAudit(dirs), ""
	if config.Audit.Address != "" {
		variable = "OPENSHELL_AUDIT_ADDRESS"
	} else if builtIn.DatabaseURL != "" {
		variable = audit.DatabaseVariable
	}
	remember, err := checkPlace(filepath.Join(dirs.State, "audit-place.json"), "audit trail", variable)
	if err != nil {
		return nil, nil, err
	}
	if config.Audit.Address != "" {
		conn, stop, err = config.Audit.dial(mtls.Audit, "the audit service", "openshell-audit", config.Logger)
	} else {
		conn, stop, err = embedAudit(ctx, builtIn)
	}
	// A database that did not open has no trail to keep to.
	if err == nil {
		if err = remember(); err != nil {
			stop()
		}
	}
	return conn, stop, err
}

func embedAudit(ctx context.Context, config audit.Config) (grpc.ClientConnInterface, func(), error) {
	service, err := audit.Start(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	conn, stop, err := embed(service, func(registrar grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(registrar, service) })
	return directAppend{conn, service}, stop, err
}

// directAppend hands events over as they are, for the service to keep. Encoding and decoding them
// once more would be a third of what a busy sandbox costs the gateway.
type directAppend struct {
	grpc.ClientConnInterface
	service auditv1.AuditServiceServer
}

func (d directAppend) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	events, appends := request.(*auditv1.AppendEventsRequest)
	if !appends {
		return d.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	}
	response, err := d.service.AppendEvents(ctx, events)
	if err == nil {
		proto.Merge(reply.(proto.Message), response)
	}
	return err
}
