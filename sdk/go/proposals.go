package openshell

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// proposalsEvery is how often a watch asks. The gateway has no stream of proposals.
const proposalsEvery = 500 * time.Millisecond

// The states by which proposals are listed.
const (
	AnyState = gatewayv1.ProposalState_PROPOSAL_STATE_UNSPECIFIED
	Pending  = gatewayv1.ProposalState_PROPOSAL_STATE_PENDING
	Approved = gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED
	Rejected = gatewayv1.ProposalState_PROPOSAL_STATE_REJECTED
)

// ListProposals yields the rules that denials and the agent have proposed, oldest first. They
// then count as shown to a reviewer, as after `openshell rule get`; those of a watch do not.
func (s *Sandbox) ListProposals(ctx context.Context, state gatewayv1.ProposalState, with ...ListOption) iter.Seq2[*gatewayv1.Proposal, error] {
	return s.proposals(ctx, state, false, with...)
}

func (s *Sandbox) proposals(ctx context.Context, state gatewayv1.ProposalState, peek bool, with ...ListOption) iter.Seq2[*gatewayv1.Proposal, error] {
	return pages(func(token string) ([]*gatewayv1.Proposal, string, error) {
		page, err := s.client.Proposals.ListProposals(ctx, &gatewayv1.ListProposalsRequest{Parent: s.name, State: state, PageSize: pageSizeOf(with), PageToken: token, Peek: peek})
		return page.GetProposals(), page.GetNextPageToken(), err
	})
}

// WatchProposals yields each pending proposal once, those that wait already first, and once more if
// the prover's verdict comes only later, or whenever traffic begins to wait for it (its WaitEndTime is then set).
// It ends with an error: that of ctx, [ErrNotFound] when the sandbox is deleted, or [ErrUnavailable] when
// the gateway has been away for a minute.
func (s *Sandbox) WatchProposals(ctx context.Context) iter.Seq2[*gatewayv1.Proposal, error] {
	return func(yield func(*gatewayv1.Proposal, error) bool) {
		// By id, whether it had a verdict. Only what is pending is kept, and the gateway bounds that.
		var seen map[string]bool
		var waits map[string]time.Time
		for away := (outage{}); ; {
			pending, err := Collect(s.proposals(ctx, Pending, true))
			if mayPass(err) && away.wait(ctx, reattachWithin) {
				continue
			} else if err != nil {
				yield(nil, err)
				return
			}
			before, waited := seen, waits
			seen, waits, away = map[string]bool{}, map[string]time.Time{}, outage{}
			for _, p := range pending {
				id := p.GetId()
				was, known := before[id]
				seen[id], waits[id] = was || p.GetAssessment().GetRisk().GetDecided(), p.GetWaitEndTime().AsTime()
				newWait := p.GetWaitEndTime() != nil && waits[id].After(waited[id])
				if (!known || was != seen[id] || newWait) && !yield(p, nil) {
					return
				}
			}
			sleep(ctx, proposalsEvery)
		}
	}
}

// Approve adds a proposal's rule to the policy, and waits as [Sandbox.SetPolicy] does. The rule is
// checked again first: if that finds more than the id stood for, the error is [ErrSuperseded].
// It overturns no rejection, which someone may have made meanwhile: that is [ErrNotApprovable].
// The rule lasts, unless the setting approval_default_ttl or approval_max_ttl says otherwise.
func (s *Sandbox) Approve(ctx context.Context, id string) (*gatewayv1.ProposalChange, error) {
	return s.approve(ctx, id, nil)
}

// ApproveFor is [Sandbox.Approve] for a rule that ends after ttl, with its connections. The
// proposal's ExpireTime says when. If it is approved already, the time counts anew from now.
func (s *Sandbox) ApproveFor(ctx context.Context, id string, ttl time.Duration) (*gatewayv1.ProposalChange, error) {
	return s.approve(ctx, id, durationpb.New(ttl))
}

func (s *Sandbox) approve(ctx context.Context, id string, ttl *durationpb.Duration) (*gatewayv1.ProposalChange, error) {
	change, err := s.client.Proposals.ApproveProposal(ctx, &gatewayv1.ApproveProposalRequest{Name: s.name + "/proposals/" + segment(id), UnlessRejected: true, Ttl: ttl})
	if err != nil {
		return nil, err
	}
	if ttl != nil && change.GetProposal().GetExpireTime() == nil {
		return change, &Error{Code: codes.Unimplemented, Message: "the gateway is too old for a ttl, so the approval lasts; reject it, and upgrade the gateway"}
	}
	return change, s.enforce(ctx, change.GetRevision(), &change.Warnings)
}

// Reject turns a proposal down, with a reason that the agent gets as written.
// If it was approved, its rule is withdrawn, and Reject waits for that.
func (s *Sandbox) Reject(ctx context.Context, id, reason string) (*gatewayv1.ProposalChange, error) {
	change, err := s.client.Proposals.RejectProposal(ctx, &gatewayv1.RejectProposalRequest{Name: s.name + "/proposals/" + segment(id), Reason: reason})
	if err != nil {
		return nil, err
	}
	return change, s.enforce(ctx, change.GetRevision(), &change.Warnings)
}

// HasConcerns reports whether a proposal needs a closer look: it has a finding or a flag, is held,
// or lacks the prover's verdict. One without concerns may still send what the workload can read to a new host.
func HasConcerns(p *gatewayv1.Proposal) bool {
	a := p.GetAssessment()
	return !a.GetRisk().GetDecided() || len(a.GetRisk().GetFindings()) > 0 || len(p.GetSecurityFlags()) > 0 || a.GetApplicationError() != "" || a.GetHeldReason() != ""
}

// Decision is a reviewer's answer. The zero Decision leaves the proposal to someone else.
type Decision struct {
	state  gatewayv1.ProposalState
	reason string
	ttl    time.Duration
	timed  bool
}

// Approval decides for a proposal.
func Approval() Decision { return Decision{state: Approved} }

// ApprovalFor decides for one, as [Sandbox.ApproveFor] does.
func ApprovalFor(ttl time.Duration) Decision { return Decision{state: Approved, ttl: ttl, timed: true} }

// Rejection decides against one, with a reason for the agent.
func Rejection(reason string) Decision { return Decision{state: Rejected, reason: reason} }

// Review puts each proposal of [Sandbox.WatchProposals] to decide, and carries the answer out. It
// returns nil once the sandbox is deleted, and otherwise the first error, also that of ctx.
//
// A workload cannot end it by what it proposes. A proposal that was superseded meanwhile comes
// back under its new id, and one that was rejected, or that the gateway lets nobody approve, is left as it is.
func (s *Sandbox) Review(ctx context.Context, decide func(context.Context, *gatewayv1.Proposal) (Decision, error)) error {
	for p, err := range s.WatchProposals(ctx) {
		if err == nil {
			id := p.GetId()
			decision, undecided := decide(ctx, p)
			if undecided != nil {
				return undecided
			}
			err = s.carryOut(ctx, id, decision)
		}
		if reasonOf(err) == "SANDBOX_NOT_FOUND" {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) carryOut(ctx context.Context, id string, decision Decision) (err error) {
	switch {
	case decision.timed:
		_, err = s.ApproveFor(ctx, id, decision.ttl)
	case decision.state == Approved:
		_, err = s.Approve(ctx, id)
	case decision.state == Rejected:
		_, err = s.Reject(ctx, id, decision.reason)
	}
	if errors.Is(err, ErrSuperseded) || errors.Is(err, ErrNotApprovable) || reasonOf(err) == "PROPOSAL_NOT_FOUND" {
		return nil
	}
	return err
}
