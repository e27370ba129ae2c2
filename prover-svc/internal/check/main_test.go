package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

func needZ3(t *testing.T) {
	t.Helper()
	if err := Ready(); err != nil {
		testenv.Unavailable(t, "%v", err)
	}
}

func boundaryOf(t *testing.T, candidate, boundary string) *proverv1.BoundaryReport {
	needZ3(t)
	return Boundary(t.Context(), &proverv1.CheckBoundaryRequest{Candidate: candidate, Boundary: boundary})
}

func riskOf(t *testing.T, before, after string, credentialed ...string) *proverv1.RiskReport {
	needZ3(t)
	return Risk(t.Context(), &proverv1.CheckRiskRequest{Before: before, After: after, CredentialedHosts: credentialed})
}

// rules returns a policy with one rule for each "BINARY ENDPOINT'S FIELDS".
func rules(texts ...string) string {
	var lines []string
	for i, text := range texts {
		binary, endpoint, _ := strings.Cut(text, " ")
		lines = append(lines, fmt.Sprintf("r%d: {binaries: [%q], endpoints: [{%s}]}", i, binary, endpoint))
	}
	return "version: 1\nnetwork_policies: {" + strings.Join(lines, ",\n  ") + "}\n"
}

// Parts of rules.
const (
	api      = "host: api.example.com, port: 443"
	curl     = "/usr/bin/curl " + api
	enforced = ", enforcement: enforce"
	rest     = ", protocol: rest" + enforced
	readOnly = rest + ", access: read-only"
	full     = rest + ", access: full"
)

func allow(matchers ...string) string {
	return ", rules: [{allow: {" + strings.Join(matchers, "}}, {allow: {") + "}}]"
}

func deny(matcher string) string { return ", deny_rules: [{" + matcher + "}]" }
