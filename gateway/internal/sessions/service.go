package sessions

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func (h *Hub) welcome(ctx context.Context, run token.Subject) (*sessionv1.Welcome, error) {
	welcome := &sessionv1.Welcome{}
	if h.config.PollInterval > 0 {
		welcome.PollInterval = durationpb.New(h.config.PollInterval)
	}
	return welcome, h.config.DB.Read(ctx, func(tx store.Tx) (err error) {
		welcome.Workload, welcome.Config, err = h.configOf(tx, run)
		return err
	})
}

func (h *Hub) configOf(tx store.Tx, run token.Subject) (*runtimev1.Workload, *sessionv1.Config, error) {
	sandbox, err := tx.Sandbox(run.SandboxUID)
	if err != nil {
		return nil, nil, err
	}
	if sandbox == nil || sandbox.Run() != run {
		return nil, nil, authz.RunOver(run)
	}
	config, err := h.config.Policies.Config(tx, sandbox)
	return sandbox.Workload, config, err
}

// GetConfig returns the caller's configuration.
func (h *Hub) GetConfig(ctx context.Context, _ *sessionv1.GetConfigRequest) (*sessionv1.Config, error) {
	welcome, err := h.welcome(ctx, authz.Caller(ctx).Run)
	return welcome.GetConfig(), err
}

// LeaseCredentials returns the values of the caller's keys.
func (h *Hub) LeaseCredentials(ctx context.Context, _ *sessionv1.LeaseCredentialsRequest) (*sessionv1.CredentialLease, error) {
	return h.config.Providers.LeaseTo(ctx, authz.Caller(ctx).Run.SandboxUID)
}

// ReportEvents stores the caller's events.
func (h *Hub) ReportEvents(ctx context.Context, request *sessionv1.ReportEventsRequest) (*sessionv1.ReportEventsResponse, error) {
	h.config.Warden.NoteEvents(authz.Caller(ctx).Run, request.GetEvents())
	return &sessionv1.ReportEventsResponse{}, h.config.Journal.Report(ctx, authz.Caller(ctx).Run, request.GetEvents())
}
