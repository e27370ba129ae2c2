package api

import (
	"cmp"
	"context"
	"path"
	"strconv"
	"strings"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/proposals"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const defaultProposalPage = 100

// reviewed returns the sandbox that a request is about. With flush, its supervisor has reported every denial by then.
func (s *server) reviewed(ctx context.Context, parent string, flush bool) (*store.Sandbox, error) {
	at, err := parseRef(parent, "")
	if err != nil {
		return nil, err
	}
	sandbox, err := s.read(ctx, at)
	if err != nil || !flush {
		return sandbox, err
	}
	at.uid = sandbox.UID()
	return sandbox, s.flush(ctx, at)
}

func (s *server) findProposal(ctx context.Context, name string) (uid, id string, err error) {
	collection, prefix := path.Split(name)
	parent, named := strings.CutSuffix(collection, "/proposals/")
	if !named || prefix == "" {
		return "", "", fault.InvalidRequest.New("%.200q does not name a proposal; write workspaces/WORKSPACE/sandboxes/SANDBOX/proposals/ID", name)
	}
	sandbox, err := s.reviewed(ctx, parent, false)
	if err != nil {
		return "", "", err
	}
	id, err = s.Proposals.Resolve(ctx, sandbox.UID(), prefix)
	return sandbox.UID(), id, err
}

func (s *server) ListProposals(ctx context.Context, request *gatewayv1.ListProposalsRequest) (*gatewayv1.ListProposalsResponse, error) {
	list := request.GetParent() + "/proposals"
	size, sizeErr := pageSize(request.GetPageSize(), defaultProposalPage)
	after, err := parsePosition(list, request.GetPageToken())
	if err := cmp.Or(sizeErr, err); err != nil {
		return nil, err
	}
	sandbox, err := s.reviewed(ctx, request.GetParent(), after == 0)
	if err == nil && after == 0 {
		err = s.Proposals.Refresh(ctx, sandbox.UID())
	}
	if err != nil {
		return nil, err
	}
	page, next, err := s.Proposals.List(ctx, sandbox.UID(), request.GetState(), after, size, request.GetPeek())
	if next != 0 {
		page.NextPageToken = makePageToken(list, strconv.FormatInt(next, 10))
	}
	return page, err
}

func (s *server) ApproveProposal(ctx context.Context, request *gatewayv1.ApproveProposalRequest) (*gatewayv1.ProposalChange, error) {
	uid, id, err := s.findProposal(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	return s.Proposals.Approve(ctx, uid, id, authz.Caller(ctx).Subject, request.GetUnlessRejected(), proposals.Life{TTL: request.GetTtl(), Permanent: request.GetPermanent()})
}

func (s *server) RejectProposal(ctx context.Context, request *gatewayv1.RejectProposalRequest) (*gatewayv1.ProposalChange, error) {
	uid, id, err := s.findProposal(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	return s.Proposals.Reject(ctx, uid, id, authz.Caller(ctx).Subject, request.GetReason())
}

func (s *server) ApproveAllProposals(ctx context.Context, request *gatewayv1.ApproveAllProposalsRequest) (*gatewayv1.ApproveAllProposalsResponse, error) {
	sandbox, err := s.reviewed(ctx, request.GetParent(), true)
	if err != nil {
		return nil, err
	}
	return s.Proposals.ApproveAll(ctx, sandbox.UID(), authz.Caller(ctx).Subject, request.GetIncludeFlagged(), proposals.Life{TTL: request.GetTtl(), Permanent: request.GetPermanent()})
}

func (s *server) ClearProposals(ctx context.Context, request *gatewayv1.ClearProposalsRequest) (*gatewayv1.ClearProposalsResponse, error) {
	sandbox, err := s.reviewed(ctx, request.GetParent(), true)
	if err != nil {
		return nil, err
	}
	count, err := s.Proposals.Clear(ctx, sandbox.UID(), authz.Caller(ctx).Subject)
	return &gatewayv1.ClearProposalsResponse{ClearedCount: int32(count)}, err
}

func (s *server) ListProposalDecisions(ctx context.Context, request *gatewayv1.ListProposalDecisionsRequest) (*gatewayv1.ListProposalDecisionsResponse, error) {
	list := request.GetParent() + "/decisions"
	size, sizeErr := pageSize(request.GetPageSize(), maxPageSize)
	after, err := parsePosition(list, request.GetPageToken())
	if err := cmp.Or(sizeErr, err); err != nil {
		return nil, err
	}
	sandbox, err := s.reviewed(ctx, request.GetParent(), after == 0)
	if err != nil {
		return nil, err
	}
	page := &gatewayv1.ListProposalDecisionsResponse{}
	return page, s.DB.Read(ctx, func(tx store.Tx) error {
		return tx.DecisionsAfter(sandbox.Scope(), after, func(position int64, decision *gatewayv1.ProposalDecision) bool {
			if len(page.GetDecisions()) == size {
				page.NextPageToken = makePageToken(list, strconv.FormatInt(after, 10))
				return false
			}
			page.Decisions, after = append(page.Decisions, decision), position
			return true
		})
	})
}
