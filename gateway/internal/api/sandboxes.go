package api

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	defaultSandboxPage = 100
	// maxPageBytes ends a page early, so that with one more sandbox it fits a client's default limit of 4 MiB.
	maxPageBytes = 1 << 20
)

func (s *server) GetSandbox(ctx context.Context, request *gatewayv1.GetSandboxRequest) (*gatewayv1.Sandbox, error) {
	at, err := parseRef(request.GetName(), "")
	if err != nil {
		return nil, err
	}
	var found *gatewayv1.Sandbox
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		sandbox, err := at.find(tx)
		if err != nil {
			return err
		}
		outside, err := policies.WarnIfOutside(tx, sandbox)
		if err != nil {
			return err
		}
		drift, err := s.Policies.Drift(tx, sandbox)
		found, sandbox.Status().Warnings = sandbox.Resource, slices.Concat(outside, drift, sandbox.Status().GetWarnings())
		return err
	})
	return found, err
}

func (s *server) ListSandboxes(ctx context.Context, request *gatewayv1.ListSandboxesRequest) (*gatewayv1.ListSandboxesResponse, error) {
	at, err := newPager(request.GetParent(), "", request.GetPageSize(), request.GetPageToken())
	if err != nil {
		return nil, err
	}
	page := &gatewayv1.ListSandboxesResponse{}
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		return tx.Sandboxes(at.workspace, at.lastWorkspace, at.lastName, func(sandbox *store.Sandbox) bool {
			if hasLabels(sandbox.Resource.GetLabels(), request.GetLabels()) && at.take(sandbox.Workspace, sandbox.Name, sandbox.Resource) {
				page.Sandboxes = append(page.Sandboxes, sandbox.Resource)
			}
			return at.next == ""
		})
	})
	page.NextPageToken = at.next
	return page, err
}

func (s *server) WatchSandbox(request *gatewayv1.WatchSandboxRequest, stream grpc.ServerStreamingServer[gatewayv1.Sandbox]) error {
	at, err := parseRef(request.GetName(), request.GetUid())
	if err != nil {
		return err
	}
	var latest *gatewayv1.Sandbox
	for {
		// Sending waits for the client, so it happens outside any transaction.
		err := s.follow(stream.Context(), at, func(_ store.Tx, sandbox *store.Sandbox) (bool, error) {
			sent := latest.GetResourceVersion()
			latest = sandbox.Resource
			return latest.GetResourceVersion() != sent, nil
		})
		if err != nil {
			return err
		}
		at.uid = latest.GetUid()
		if err := stream.Send(latest); err != nil {
			return err
		}
	}
}

func (s *server) StopSandbox(ctx context.Context, request *gatewayv1.StopSandboxRequest) (*gatewayv1.Sandbox, error) {
	return s.wish(ctx, request.GetName(), "", lifecycle.Stop)
}

func (s *server) StartSandbox(ctx context.Context, request *gatewayv1.StartSandboxRequest) (*gatewayv1.Sandbox, error) {
	return s.wish(ctx, request.GetName(), "", lifecycle.Run)
}

func (s *server) DeleteSandbox(ctx context.Context, request *gatewayv1.DeleteSandboxRequest) (*gatewayv1.Sandbox, error) {
	return s.wish(ctx, request.GetName(), request.GetUid(), func(sandbox *store.Sandbox) error {
		lifecycle.Delete(sandbox, "asked for by "+authz.Caller(ctx).Subject)
		sandbox.Status().Forced = sandbox.Status().GetForced() || request.GetForce()
		return nil
	})
}

func (s *server) wish(ctx context.Context, name, uid string, record func(*store.Sandbox) error) (resource *gatewayv1.Sandbox, err error) {
	at, err := parseRef(name, uid)
	if err != nil {
		return nil, err
	}
	err = s.DB.Write(ctx, func(tx store.Tx) error {
		sandbox, err := at.find(tx)
		if err != nil {
			return err
		}
		resource = sandbox.Resource
		before, actor := sandbox.Desired, authz.Caller(ctx).Subject
		err = lifecycle.Edit(tx, sandbox, func() error { return record(sandbox) })
		if err == nil && sandbox.Desired != before && sandbox.Desired == store.Running {
			err = cmp.Or(s.Warden.Fit(tx, sandbox), s.Policies.CheckStart(tx, sandbox))
		}
		if sandbox.Desired != before {
			s.Journal.RecordOnCommit(tx, sandbox, journal.Config("REQUESTED", actor, nil, actor+" asked for the sandbox to be "+string(sandbox.Desired)))
		}
		return err
	})
	return resource, err
}
