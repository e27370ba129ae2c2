package api

import (
	"cmp"
	"context"
	"math"
	"strconv"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const defaultRevisionPage = 20

func (s *server) ListPolicyRevisions(ctx context.Context, request *gatewayv1.ListPolicyRevisionsRequest) (*gatewayv1.ListPolicyRevisionsResponse, error) {
	size, sizeErr := pageSize(request.GetPageSize(), defaultRevisionPage)
	below, err := parsePosition(request.GetScope(), request.GetPageToken())
	if err := cmp.Or(sizeErr, err); err != nil {
		return nil, err
	}
	below = cmp.Or(below, math.MaxInt64)
	page := &gatewayv1.ListPolicyRevisionsResponse{}
	return page, s.DB.Read(ctx, func(tx store.Tx) error {
		sandbox, err := findScope(tx, request.GetScope())
		if err != nil {
			return err
		}
		if page.Revisions, err = tx.Revisions(policies.ScopeOf(sandbox), below, size+1); len(page.GetRevisions()) > size {
			page.Revisions = page.Revisions[:size]
			page.NextPageToken = makePageToken(request.GetScope(), strconv.FormatInt(page.Revisions[size-1].GetVersion(), 10))
		}
		return err
	})
}

func (s *server) WaitPolicyRevision(ctx context.Context, request *gatewayv1.WaitPolicyRevisionRequest) (*gatewayv1.WaitPolicyRevisionResponse, error) {
	if request.GetScope() == globalScope {
		return nil, fault.InvalidRequest.New("a global revision cannot be waited for; `openshell policy get SANDBOX` shows when a sandbox has it")
	}
	at, err := parseRef(request.GetScope(), "")
	if err != nil {
		return nil, err
	}
	result := &gatewayv1.WaitPolicyRevisionResponse{}
	var asked int64 // the configuration's revision when the wait began
	// A supervisor that stays away puts its sandbox in Error, which bounds this wait.
	return result, s.follow(ctx, at, func(tx store.Tx, sandbox *store.Sandbox) (bool, error) {
		revision, err := findRevision(tx, sandbox.Scope(), request.GetVersion())
		if err != nil {
			return false, err
		}
		if asked == 0 {
			if asked, err = policies.ConfigRevision(tx, sandbox.Scope()); err != nil {
				return false, err
			}
		}
		global, err := tx.ScopeState(store.Global)
		if err != nil {
			return false, err
		}
		settled := revision.Info.GetState() != gatewayv1.RevisionState_REVISION_STATE_PENDING
		// That it once loaded says nothing of now: a global policy may have been in force since.
		if revision.Info.GetState() == gatewayv1.RevisionState_REVISION_STATE_LOADED {
			view, err := s.Sessions.View(tx, sandbox.Run())
			if err != nil {
				return false, err
			}
			report := view.Status
			settled = sandbox.Desired == store.Running && global.PolicyVersion == 0 && activeVersion(sandbox, sandbox.Scope()) == request.GetVersion() &&
				report.GetConfigRevision() >= asked && report.GetPolicyVersion() == request.GetVersion() && !report.GetPolicyGlobal()
		}
		if settled {
			result.Revision, result.ActiveVersion = revision.Info, activeVersion(sandbox, sandbox.Scope())
			result.Warnings = sandbox.Status().GetWarnings()
			return true, nil
		}
		if sandbox.Desired != store.Running {
			return false, fault.NotRunning.New("policy version %d is stored, and loads at the next start: %v", request.GetVersion(), lifecycle.NotRunning(sandbox))
		}
		if global.PolicyVersion != 0 {
			err = fault.ManagedGlobally.New("policy version %d is stored, but a global policy replaces it; it loads after `openshell policy delete --global`", request.GetVersion())
		}
		return false, err
	}, store.Global.ConfigTopic())
}
