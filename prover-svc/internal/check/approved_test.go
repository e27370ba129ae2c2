package check

import (
	"testing"

	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

func TestAnApprovedNameReachesOnlyPublicAddresses(t *testing.T) {
	needZ3(t)
	const within, exceeds = proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY, proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY
	exact, wildcard, name := rules(curl), rules(`/usr/bin/curl host: "*.example.com", port: 443`), []string{"api.example.com"}
	for what, c := range map[string]struct {
		request *proverv1.CheckBoundaryRequest
		want    proverv1.BoundaryReport_Result
	}{
		"written, under a wildcard":  {&proverv1.CheckBoundaryRequest{Candidate: exact, Boundary: wildcard}, exceeds},
		"approved, under a wildcard": {&proverv1.CheckBoundaryRequest{Candidate: exact, Boundary: wildcard, CandidateApprovedHosts: name}, within},
		"another is approved":        {&proverv1.CheckBoundaryRequest{Candidate: exact, Boundary: wildcard, CandidateApprovedHosts: []string{"b.example.com"}}, exceeds},
		"approved, with a range": {
			&proverv1.CheckBoundaryRequest{Candidate: rules(curl + ", allowed_ips: [10.0.0.0/8]"), Boundary: wildcard, CandidateApprovedHosts: name}, exceeds,
		},
		"written, under approved":  {&proverv1.CheckBoundaryRequest{Candidate: exact, Boundary: exact, BoundaryApprovedHosts: name}, exceeds},
		"approved, under approved": {&proverv1.CheckBoundaryRequest{Candidate: exact, Boundary: exact, CandidateApprovedHosts: name, BoundaryApprovedHosts: name}, within},
		"an approved address": {&proverv1.CheckBoundaryRequest{
			Candidate: rules("/usr/bin/curl host: 10.1.2.3, port: 443"), Boundary: wildcard, CandidateApprovedHosts: []string{"10.1.2.3"},
		}, exceeds},
	} {
		if report := Boundary(t.Context(), c.request); report.GetResult() != c.want {
			t.Errorf("%s: got %v, want %v", what, report, c.want)
		}
	}
}
