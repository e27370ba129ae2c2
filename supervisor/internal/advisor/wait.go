package advisor

import (
	"context"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	defaultWaitSeconds = 60
	maxWaitSeconds     = 300
	// lookupTimeout outlasts the proof that a look-up may need.
	lookupTimeout = 45 * time.Second
	// leastLoadWait gives a rule that was approved at the last moment the time to arrive.
	leastLoadWait = 500 * time.Millisecond
	// retryDelay is for a gateway that went away during a wait.
	retryDelay = 100 * time.Millisecond

	maxIDBytes           = 64
	maxLoggedReasonBytes = 200
)

func (a *Advisor) lookUp(ctx context.Context, id string) (*gatewayv1.Proposal, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return a.gateway.GetProposal(ctx, &sessionv1.GetProposalRequest{Id: safetext.Clip(id, maxIDBytes)})
}

func (a *Advisor) status(ctx context.Context, id string) reply {
	p, err := a.lookUp(ctx, id)
	if err != nil {
		return gatewayFailure("gateway_lookup_failed", err)
	}
	state, _ := a.current()
	return describe(p, state)
}

// await returns on the decision, or for an approval once the rule is in force. It outlasts a restart of the gateway.
func (a *Advisor) await(ctx context.Context, id string, seconds int) reply {
	deadline := time.Now().Add(time.Duration(seconds) * time.Second)
	p, err := a.awaitDecision(ctx, id, deadline)
	if err != nil {
		return gatewayFailure("gateway_lookup_failed", err)
	}
	state, changed := a.current()
	expired := time.After(max(time.Until(deadline), leastLoadWait))
	for state.lags(p) {
		select {
		case <-changed:
			state, changed = a.current()
		case <-expired:
			return describe(p, state)
		case <-ctx.Done():
			return describe(p, state)
		}
	}
	answer := describe(p, state)
	switch p.GetState() {
	case gatewayv1.ProposalState_PROPOSAL_STATE_PENDING:
		answer.body["timed_out"] = true
	case gatewayv1.ProposalState_PROPOSAL_STATE_REJECTED:
		a.record("REJECTED", p.GetId(), "the agent was told that rule "+p.GetRuleName()+" was rejected: "+safetext.Clip(p.GetRejectionReason(), maxLoggedReasonBytes))
	}
	return answer
}

func (a *Advisor) awaitDecision(ctx context.Context, id string, deadline time.Time) (*gatewayv1.Proposal, error) {
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		p, err := a.gateway.GetProposal(waiting, &sessionv1.GetProposalRequest{Id: safetext.Clip(id, maxIDBytes), Wait: true})
		switch code := status.Code(err); {
		case code == codes.DeadlineExceeded || err != nil && waiting.Err() != nil:
			return a.lookUp(ctx, id)
		case code != codes.Unavailable && code != codes.Aborted:
			return p, err
		}
		select {
		case <-waiting.Done():
		case <-time.After(retryDelay):
		}
	}
}

// lags reports whether the agent would retry too early if it were told of the decision now.
func (s State) lags(p *gatewayv1.Proposal) bool {
	if p.GetState() != gatewayv1.ProposalState_PROPOSAL_STATE_REJECTED || p.GetDecider() != "" || p.GetSupersededBy() != "" {
		return p.GetState() == gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED && !s.hasReached(p)
	}
	// The gateway closed it because the policy covers it.
	return !s.covers(p)
}

func (s State) covers(p *gatewayv1.Proposal) bool {
	rule, err := proposal.Parse(p.GetRule())
	return err == nil && s.Policy != nil && rule.CoveredBy(s.Policy)
}

// hasReached reports whether the sandbox runs the revision of an approval, or a later one.
func (s State) hasReached(p *gatewayv1.Proposal) bool {
	return s.Policy != nil && !s.Global && s.Version >= p.GetPolicyVersion()
}

func describe(p *gatewayv1.Proposal, state State) reply {
	assessment, binary := p.GetAssessment(), ""
	if rule, err := proposal.Parse(p.GetRule()); err == nil {
		binary = rule.Binaries[0].Path
	}
	body := map[string]any{
		"chunk_id": p.GetId(), "status": strings.ToLower(strings.TrimPrefix(p.GetState().String(), "PROPOSAL_STATE_")),
		"rule_name": p.GetRuleName(), "binary": binary, "rejection_reason": p.GetRejectionReason(),
		"validation_result": assessment.GetValidationResult(), "application_error": assessment.GetApplicationError(), "review_token": assessment.GetReviewToken(),
		"current_effective_policy_hash": assessment.GetCurrentPolicyHash(), "candidate_effective_policy_hash": assessment.GetCandidatePolicyHash(),
	}
	if p.GetState() == gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED {
		body["policy_reloaded"] = state.hasReached(p) && state.covers(p)
	}
	if successor := p.GetSupersededBy(); successor != "" {
		body["superseded_by"] = successor
	}
	return reply{http.StatusOK, body}
}
