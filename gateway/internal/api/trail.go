package api

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxFlushes is how many supervisors are asked for their events at once.
const maxFlushes = 32

func (s *server) ExportEvents(request *gatewayv1.ExportEventsRequest, stream grpc.ServerStreamingServer[auditv1.EventBatch]) (err error) {
	var at ref
	switch {
	case request.GetSandbox() != "" && request.GetWorkspace() != "":
		err = fault.InvalidRequest.New("name a sandbox or a workspace, not both")
	case request.GetSandbox() != "":
		at, err = parseRef(request.GetSandbox(), "")
	case request.GetWorkspace() != "":
		at.workspace, err = parseParent(request.GetWorkspace())
	}
	if err != nil {
		return err
	}
	if err := s.flushAll(stream.Context(), cmp.Or(at.workspace, store.AllWorkspaces), at.name); err != nil {
		return err
	}
	return s.relayEvents(stream, &auditv1.ReadEventsRequest{Workspace: at.workspace, Sandbox: at.name, Query: request.GetQuery()})
}

// hideEarlierTenants keeps a member from the events of a deleted workspace that had the same name.
func (s *server) hideEarlierTenants(ctx context.Context, request *auditv1.ReadEventsRequest) error {
	if authz.Caller(ctx).User.Admin || request.GetWorkspace() == store.DefaultWorkspace {
		return nil
	}
	return s.DB.Read(ctx, func(tx store.Tx) error {
		workspace, err := findWorkspace(tx, request.GetWorkspace())
		if err != nil {
			return err
		}
		request.Query = cmp.Or(request.GetQuery(), &auditv1.Query{})
		request.Query.Filter = cmp.Or(request.GetQuery().GetFilter(), &auditv1.Filter{})
		if filter := request.GetQuery().GetFilter(); !filter.GetSince().IsValid() || filter.GetSince().AsTime().Before(workspace.Created) {
			filter.Since = timestamppb.New(workspace.Created)
		}
		return nil
	})
}

// flushAll has a workspace's live supervisors report what they hold: all of them, or the one with that name or uid.
func (s *server) flushAll(ctx context.Context, workspace, only string) error {
	var running []ref
	err := s.DB.Read(ctx, func(tx store.Tx) error {
		return tx.Sandboxes(workspace, "", "", func(sandbox *store.Sandbox) bool {
			if sandbox.Stage == store.Launched && (only == "" || only == sandbox.Name || only == sandbox.UID()) {
				running = append(running, ref{sandbox.Workspace, sandbox.Name, sandbox.UID()})
			}
			return true
		})
	})
	waiting, cancel := context.WithTimeout(ctx, s.Timing.Patience)
	defer cancel()
	var flushes errgroup.Group
	flushes.SetLimit(maxFlushes)
	for _, at := range running {
		flushes.Go(func() error { return s.flush(waiting, at) })
	}
	return errors.Join(err, flushes.Wait())
}

func (s *server) VerifyTrail(ctx context.Context, request *auditv1.VerifyTrailRequest) (*auditv1.Verification, error) {
	_ = s.Journal.Flush(ctx) // what is stored can be verified all the same
	verification, err := s.Journal.Audit.VerifyTrail(ctx, request)
	return verification, fault.Passed("QUERY_REFUSED", err)
}

func (s *server) CreateCheckpoint(ctx context.Context, request *auditv1.CreateCheckpointRequest) (*auditv1.Event, error) {
	if err := cmp.Or(s.flushAll(ctx, store.AllWorkspaces, ""), s.Journal.Flush(ctx)); err != nil {
		return nil, err
	}
	event, err := s.Journal.Audit.CreateCheckpoint(ctx, request)
	return event, fault.Passed("QUERY_REFUSED", err)
}

func (s *server) GetTrailStatus(ctx context.Context, request *auditv1.GetTrailStatusRequest) (*auditv1.TrailStatus, error) {
	unshipped := s.Journal.Flush(ctx)
	current, err := s.Journal.Audit.GetTrailStatus(ctx, request)
	if err == nil && unshipped != nil {
		current.StoreError = unshipped.Error()
	}
	return current, fault.Passed("QUERY_REFUSED", err)
}
