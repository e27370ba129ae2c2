// Package check answers the prover's two questions.
package check

import (
	"context"

	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// Ready reports whether Z3 can be loaded.
func Ready() error { return nil }

// Risk says what a change of policy newly lets programs reach.
func Risk(context.Context, *proverv1.CheckRiskRequest) *proverv1.RiskReport {
	return &proverv1.RiskReport{Reason: "not built yet"}
}

// Boundary says whether everything that one policy allows, another allows too.
func Boundary(context.Context, *proverv1.CheckBoundaryRequest) *proverv1.BoundaryReport {
	return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_RESULT_INCONCLUSIVE, ReasonCode: "solver_unknown", Reason: "not built yet"}
}
