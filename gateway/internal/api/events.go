package api

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) ReadSandboxEvents(request *gatewayv1.ReadSandboxEventsRequest, stream grpc.ServerStreamingServer[auditv1.EventBatch]) error {
	ctx := stream.Context()
	at, err := parseRef(request.GetName(), request.GetUid())
	if err != nil {
		return err
	}
	if at.uid == "" {
		sandbox, err := s.read(ctx, at)
		if err != nil {
			return err
		}
		at.uid = sandbox.UID()
	}
	if err := s.flush(ctx, at); err != nil {
		return err
	}
	// The log is keyed by workspace, so a uid from another one finds nothing.
	events, err := s.Journal.Audit.ReadEvents(ctx, &auditv1.ReadEventsRequest{Workspace: at.workspace, SandboxUid: at.uid, Query: request.GetQuery()})
	for err == nil {
		var batch *auditv1.EventBatch
		if batch, err = events.Recv(); err == nil {
			if err := stream.Send(batch); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fault.Passed("QUERY_REFUSED", err)
}

// flush has a live supervisor report what it holds. One that does not answer in time must
// not hide the events that are stored already, which may say why.
func (s *server) flush(ctx context.Context, at ref) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timing.Patience)
	defer cancel()
	for ended := (*sessions.Session)(nil); ; {
		var session *sessions.Session
		err := s.follow(ctx, at, func(_ store.Tx, sandbox *store.Sandbox) (bool, error) {
			if session = s.Sessions.View(sandbox.Run()).Session; session == ended {
				session = nil
			}
			reconnecting := sandbox.Stage == store.Launched && lifecycle.HasStarted(sandbox)
			return session != nil || !reconnecting, nil
		})
		if err == nil && session != nil {
			err = session.Flush(ctx)
		}
		switch {
		case errors.Is(err, sessions.ErrEnded):
			ended = session
		case fault.NoSandbox.Is(err) || errors.Is(err, context.DeadlineExceeded):
			return nil
		default:
			return err
		}
	}
}
