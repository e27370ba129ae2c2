package api

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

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
	read := &auditv1.ReadEventsRequest{Workspace: at.workspace, Sandbox: at.uid, Query: request.GetQuery()}
	if at.uid == "" {
		sandbox, absent := s.read(ctx, at)
		if fault.NoSandbox.Is(absent) {
			read.Sandbox, read.Latest = at.name, true
			if err := s.relayEvents(stream, read); !errors.Is(err, errNoEvents) {
				return err
			}
		}
		if absent != nil {
			return absent
		}
		at.uid, read.Sandbox = sandbox.UID(), sandbox.UID()
	}
	if err := s.flush(ctx, at); err != nil {
		return err
	}
	return s.relayEvents(stream, read)
}

var errNoEvents = errors.New("no sandbox has had that name")

// relayEvents sends what is stored even if the newest events cannot be, and then says so.
func (s *server) relayEvents(stream grpc.ServerStreamingServer[auditv1.EventBatch], request *auditv1.ReadEventsRequest) error {
	if err := s.hideEarlierTenants(stream.Context(), request); err != nil {
		return err
	}
	unshipped := s.Journal.Flush(stream.Context())
	events, err := s.Journal.Audit.ReadEvents(stream.Context(), request)
	for err == nil {
		var batch *auditv1.EventBatch
		if batch, err = events.Recv(); err == nil {
			if err := stream.Send(batch); err != nil {
				return err
			}
		}
	}
	switch {
	case status.Code(err) == codes.NotFound:
		return errNoEvents
	case !errors.Is(err, io.EOF):
		return fault.Passed("QUERY_REFUSED", err)
	case unshipped != nil:
		return stream.Send(&auditv1.EventBatch{Events: []*auditv1.Event{{
			Time: timestamppb.Now(), Origin: &auditv1.Origin{Source: auditv1.Source_SOURCE_GATEWAY}, Message: "the newest events are not stored yet: " + unshipped.Error(),
			Detail: &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Level: auditv1.Level_LEVEL_WARN, Target: "audit"}},
		}}})
	}
	return nil
}

// flush has a live supervisor report what it holds. One that does not answer in time must
// not hide the events that are stored already, which may say why.
func (s *server) flush(ctx context.Context, at ref) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timing.Patience)
	defer cancel()
	for ended := ""; ; {
		var view sessions.View
		err := s.follow(ctx, at, func(tx store.Tx, sandbox *store.Sandbox) (_ bool, err error) {
			if view, err = s.Sessions.View(tx, sandbox.Run()); view.ID == ended {
				view = sessions.View{}
			}
			reconnecting := sandbox.Stage == store.Launched && lifecycle.HasStarted(sandbox)
			return view.Connected() || !reconnecting, err
		})
		if err == nil && view.Connected() {
			err = s.Sessions.Flush(ctx, view)
		}
		switch {
		case errors.Is(err, sessions.ErrEnded):
			ended = view.ID
		case fault.NoSandbox.Is(err) || errors.Is(err, context.DeadlineExceeded):
			return nil
		default:
			return err
		}
	}
}
