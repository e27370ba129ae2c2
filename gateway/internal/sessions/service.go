package sessions

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

type sessionStream = grpc.BidiStreamingServer[sessionv1.SupervisorMessage, sessionv1.GatewayMessage]

// OpenSession serves one supervisor until either side ends the session.
func (h *Hub) OpenSession(stream sessionStream) error {
	run := authz.Caller(stream.Context()).Run
	changed, stop := h.config.DB.Listen(store.Global.ConfigTopic(), store.Scope{Workspace: run.Workspace, ID: run.SandboxUID}.ConfigTopic())
	defer stop()
	welcome, err := h.welcome(stream.Context(), run)
	if err != nil {
		return err
	}
	session := newSession(stream.Context(), run, welcome.GetConfig().GetRevision())
	defer session.end(nil)
	h.join(session)
	defer h.update(session, func(view *View) { view.Session = nil })
	// The run may have been forgotten just before the session joined.
	if _, current, err := h.config.DB.IsCurrent(stream.Context(), run); err != nil {
		return err
	} else if !current {
		h.Forget(run)
	}
	if h.config.PollInterval > 0 {
		changed = nil
	}
	// Neither direction runs here, so a supervisor that has stopped reading cannot keep its session.
	go func() { session.end(h.speak(stream, session, welcome, changed)) }()
	go func() { session.end(h.listen(stream, session)) }()
	<-session.ctx.Done()
	if err := context.Cause(session.ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (h *Hub) welcome(ctx context.Context, run token.Subject) (*sessionv1.Welcome, error) {
	welcome := &sessionv1.Welcome{}
	if h.config.PollInterval > 0 {
		welcome.PollInterval = durationpb.New(h.config.PollInterval)
	}
	return welcome, h.config.DB.Read(ctx, func(tx store.Tx) error {
		sandbox, err := tx.Sandbox(run.SandboxUID)
		if err != nil {
			return err
		}
		if sandbox == nil || sandbox.Run() != run {
			return authz.RunOver(run)
		}
		welcome.Workload = sandbox.Workload
		welcome.Config, err = h.config.Policies.Config(tx, sandbox)
		return err
	})
}

func (h *Hub) speak(stream sessionStream, session *Session, welcome *sessionv1.Welcome, changed <-chan struct{}) error {
	message := &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_Welcome{Welcome: welcome}}
	for {
		if err := stream.Send(message); err != nil {
			return io.EOF
		}
		select {
		case <-session.ctx.Done():
			return nil
		case message = <-session.outbox:
		case <-changed:
			// A failure ends the session, and the next one starts with the current configuration.
			current, err := h.welcome(session.ctx, session.run)
			if err != nil {
				return err
			}
			message = &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_Config{Config: current.GetConfig()}}
		}
	}
}

func (h *Hub) listen(stream sessionStream, session *Session) error {
	for {
		received, err := stream.Recv()
		if err != nil {
			return io.EOF
		}
		switch message := received.GetMessage().(type) {
		case *sessionv1.SupervisorMessage_Status:
			h.update(session, func(view *View) { view.Status = message.Status })
		case *sessionv1.SupervisorMessage_Flushed:
			session.flushed(message.Flushed)
		}
	}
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
