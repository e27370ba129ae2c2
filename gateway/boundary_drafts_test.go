package gateway

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/internal/proposal"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	toA          = "host: a.example.com, port: 443"
	anyInspected = `host: "*.example.com", port: 443, protocol: rest, enforcement: enforce`
	readsAny     = anyInspected + ", access: read-only"
)

// wantDraft requires a proposal that can be approved, with that endpoint.
func (w *world) wantDraft(p *gatewayv1.Proposal, endpoint string) {
	w.t.Helper()
	w.want(p.GetRule(), must(proposal.Parse(permitting(endpoint))).Document())
	w.want(p.GetAssessment().GetApplicationError(), "")
	w.want(p.GetAssessment().GetRisk().GetDecided(), true)
}

func TestADraftIsNarrowedToBothBoundaries(t *testing.T) {
	const secret = ", deny_rules: [{method: GET, path: /v1/secret}]"
	w := newWorld(t, withProver(t))
	must(w.bind("global", permitting(anyInspected+`, rules: [{allow: {method: GET, path: "/**"}}]`+secret)))
	must(w.bind(parent, permitting(inspectedAPI+`, rules: [{allow: {method: "*", path: "/v1/**"}}]`)))
	box := w.running("box", nil, "")

	p := w.drafted("box", box, toA)
	w.wantDraft(p, inspectedAPI+`, rules: [{allow: {method: GET, path: "/v1/**"}}]`+secret)
	w.wantText(p.GetRationale(), "Narrowed to what the boundary allows")
	again := w.drafted("box", box, toA)
	w.want([]any{again.GetId(), again.GetHitCount()}, []any{p.GetId(), 2})
	w.want(w.tryApprove("box", p), nil)
	w.want(w.drafted("box", box, toA).GetId(), p.GetId())

	// Narrowing does not make what is outside look approvable.
	for _, request := range []string{"{method: POST, path: /v1/x}", "{method: GET, path: /v1/secret}"} {
		endpoint := inspectedAPI + ", rules: [{allow: " + request + "}]"
		w.want(w.drafted("box", box, endpoint).GetRule(), must(proposal.Parse(permitting(endpoint))).Document())
	}
	w.wantError(w.tryApprove("box", w.proposalsOf("box")[1]), codes.FailedPrecondition, "send POST /v1/x")
}

func TestAPendingDraftFollowsItsBoundary(t *testing.T) {
	w := newWorld(t, withProver(t))
	box := w.running("box", nil, "")
	latest := func() *gatewayv1.Proposal { all := w.proposalsOf("box"); return all[len(all)-1] }
	wide := w.drafted("box", box, toA)

	// When it is assessed. The id that was read approves nothing.
	must(w.bind(parent, permitting(writesA)))
	w.wantError(w.tryApprove("box", wide), codes.FailedPrecondition, "superseded")
	w.wantDraft(latest(), writesA)
	w.want(w.proposalsOf("box")[0].GetRule(), wide.GetRule())

	// When it is denied again, also under a boundary that allows more.
	must(w.bind(parent, permitting(getsX)))
	w.wantDraft(w.drafted("box", box, toA), getsX)
	must(w.bind(parent, permitting(readsAny)))
	p := w.drafted("box", box, toA)
	w.wantDraft(p, readsA)
	w.want([]any{p.GetHitCount(), len(w.proposalsOf("box"))}, []any{3, 4})

	// A rejection outlasts the boundary.
	must(w.desk().RejectProposal(w.ctx, &gatewayv1.RejectProposalRequest{Name: proposalName("box", p)}))
	must(w.unbind(parent))
	w.want(w.drafted("box", box, toA).GetId(), p.GetId())

	w.drafted("box", box, toB)
	must(w.bind(parent, permitting(readsAny)))
	bulk := must(w.desk().ApproveAllProposals(w.ctx, &gatewayv1.ApproveAllProposalsRequest{Parent: named("box")}))
	w.want(bulk.GetApprovedIds(), []string{latest().GetId()})
	w.wantDraft(latest(), toB+", protocol: rest, enforcement: enforce, access: read-only")
}

func TestEachRemedyGivesOneHostUnderAWildcard(t *testing.T) {
	w := newWorld(t, withProver(t))
	must(w.bind(parent, permitting(readsAny)))
	box := w.running("box", nil, "")
	add := func(endpoint string) error {
		return w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{endpoint}, Binaries: []string{"/bin/x"}})
	}
	w.wantOutside(add("a.example.com:443:read-only:rest:enforce"), "internal address", "approve its draft", "allowed-ip=CIDR")
	w.wantOutside(add("b.example.com:443:read-only:rest:enforce:allowed-ip=10.0.0.0/24"), "internal address")
	w.want(add("b.example.com:443:read-only:rest:enforce:allowed-ip=93.184.216.0/24"), nil)

	must(w.SetSetting(w.ctx, &gatewayv1.SetSettingRequest{Scope: named("box"), Key: settings.ApprovalMode, Value: "auto"}))
	p := w.drafted("box", box, toA)
	w.wantDraft(p, readsA)
	w.want(p.GetState(), gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED)

	must(w.bind(parent, permitting(readsAny, readsA)))
	w.want(add("a.example.com:443:read-only:rest:enforce"), nil)
}
