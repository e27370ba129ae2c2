package sessions

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// ReportDrafts takes the rules that the caller drafted from denials.
func (h *Hub) ReportDrafts(ctx context.Context, request *sessionv1.ReportDraftsRequest) (*sessionv1.ReportDraftsResponse, error) {
	if question := request.GetQuestion(); question != nil {
		run := authz.Caller(ctx).Run
		answer, err := h.config.Proposals.Ask(ctx, store.Scope{Workspace: run.Workspace, ID: run.SandboxUID}, question)
		return &sessionv1.ReportDraftsResponse{Answer: answer}, err
	}
	return &sessionv1.ReportDraftsResponse{}, h.config.Proposals.TakeDrafts(ctx, authz.Caller(ctx).Run.SandboxUID, request.GetDrafts())
}

// SubmitProposals takes the rules of the caller's agent.
func (h *Hub) SubmitProposals(ctx context.Context, request *sessionv1.SubmitProposalsRequest) (*sessionv1.SubmitProposalsResponse, error) {
	return h.config.Proposals.Submit(ctx, authz.Caller(ctx).Run.SandboxUID, request)
}

// GetProposal returns one of the caller's own proposals.
func (h *Hub) GetProposal(ctx context.Context, request *sessionv1.GetProposalRequest) (*gatewayv1.Proposal, error) {
	run := authz.Caller(ctx).Run
	return h.config.Proposals.Follow(ctx, store.Scope{Workspace: run.Workspace, ID: run.SandboxUID}, request.GetId(), request.GetWait())
}
