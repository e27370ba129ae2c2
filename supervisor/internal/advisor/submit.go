package advisor

import (
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	maxBodyBytes = 64 << 10
	bodyTimeout  = 15 * time.Second
)

func (a *Advisor) submit(w http.ResponseWriter, r *http.Request) reply {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil || len(body) > maxBodyBytes {
		return failure(http.StatusBadRequest, "invalid_proposal", "the body must be at most %d bytes, and arrive whole within %v", maxBodyBytes, bodyTimeout)
	}
	_ = control.SetReadDeadline(time.Time{})
	request, err := parseBody(body)
	if err != nil {
		return failure(http.StatusBadRequest, "invalid_proposal", "%v", err)
	}
	if err := a.submitting.Acquire(r.Context(), 1); err != nil {
		return gatewayFailure("proposal_submit_failed", err)
	}
	defer a.submitting.Release(1)
	response, err := a.gateway.SubmitProposals(r.Context(), request)
	if err != nil {
		return gatewayFailure("proposal_submit_failed", err)
	}
	for _, id := range response.GetAcceptedIds() {
		a.record("PROPOSED", id, "the agent proposed a rule")
	}
	return reply{http.StatusAccepted, map[string]any{
		"status": "submitted", "accepted_chunks": len(response.GetAcceptedIds()), "rejected_chunks": len(response.GetRefusals()),
		"accepted_chunk_ids": append([]string{}, response.GetAcceptedIds()...), "rejection_reasons": append([]string{}, response.GetRefusals()...),
	}}
}

func (a *Advisor) record(state, id, message string) {
	a.journal.Record(&auditv1.Event{
		Severity: auditv1.Severity_SEVERITY_INFO, Message: strings.TrimSuffix(message, ": "),
		Detail: &auditv1.Event_Config{Config: &auditv1.Config{State: state, ProposalId: id}},
	})
}

func gatewayFailure(code string, err error) reply {
	switch status.Code(err) {
	case codes.Unavailable:
		return failure(http.StatusServiceUnavailable, "gateway_unavailable", "the gateway is not running, so nobody can review a rule now; try again later")
	case codes.NotFound:
		return failure(http.StatusNotFound, "chunk_not_found", "this sandbox has no such proposal; a person may have cleared it")
	case codes.FailedPrecondition:
		return disabled
	}
	return failure(http.StatusBadGateway, code, "%s", status.Convert(err).Message())
}
