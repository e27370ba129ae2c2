package openshell

import (
	"context"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// CheckBoundary has the prover say whether the boundary allows everything that the candidate does, with the
// rules of these provider profiles. All are the texts of files. Only [WithinBoundary] is a pass: a
// policy that does not parse, or a check that runs out of time, gives a report and no error.
func (w *Workspace) CheckBoundary(ctx context.Context, candidate, boundary string, profiles ...string) (*proverv1.BoundaryReport, error) {
	return w.client.Boundaries.CheckBoundary(ctx, &gatewayv1.CheckBoundaryRequest{Parent: w.parent, Candidate: candidate, Boundary: boundary, Profiles: profiles})
}

// CheckBoundary is [Workspace.CheckBoundary] for the sandbox's effective policy, its providers' rules included.
func (s *Sandbox) CheckBoundary(ctx context.Context, boundary string) (*proverv1.BoundaryReport, error) {
	policy, err := s.Policy(ctx)
	if err != nil {
		return nil, err
	}
	return s.workspace().CheckBoundary(ctx, policy.GetEffective(), boundary)
}

// WithinBoundary reports whether the check proved that.
func WithinBoundary(report *proverv1.BoundaryReport) bool {
	return report.GetResult() == proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY
}

// SetBoundary gives the workspace a ceiling, from the text of a policy file. From then on a change that is not
// proved to be within it fails with [ErrOutsideBoundary]. The result lists the sandboxes that are outside already.
func (w *Workspace) SetBoundary(ctx context.Context, policy string) (*gatewayv1.BoundaryStatus, error) {
	return w.client.Boundaries.SetBoundary(ctx, &gatewayv1.SetBoundaryRequest{Scope: w.parent, Policy: policy})
}

// Boundary returns the workspace's boundary and the gateway's, either of which may be nil, and the sandboxes outside them.
func (w *Workspace) Boundary(ctx context.Context) (*gatewayv1.BoundaryStatus, error) {
	return w.client.Boundaries.GetBoundary(ctx, &gatewayv1.GetBoundaryRequest{Scope: w.parent})
}

// DeleteBoundary removes the workspace's own. It is no error if there is none.
func (w *Workspace) DeleteBoundary(ctx context.Context) (*gatewayv1.DeleteBoundaryResponse, error) {
	return w.client.Boundaries.DeleteBoundary(ctx, &gatewayv1.DeleteBoundaryRequest{Scope: w.parent})
}

// wholeGateway is the scope of the boundary that binds every workspace.
const wholeGateway = "global"

// SetGlobalBoundary is [Workspace.SetBoundary] for every workspace at once. Like the next two, it takes a platform admin.
func (c *Client) SetGlobalBoundary(ctx context.Context, policy string) (*gatewayv1.BoundaryStatus, error) {
	return c.Boundaries.SetBoundary(ctx, &gatewayv1.SetBoundaryRequest{Scope: wholeGateway, Policy: policy})
}

// GlobalBoundary returns the gateway's boundary, which may be nil, and the sandboxes of any workspace that are outside a boundary.
func (c *Client) GlobalBoundary(ctx context.Context) (*gatewayv1.BoundaryStatus, error) {
	return c.Boundaries.GetBoundary(ctx, &gatewayv1.GetBoundaryRequest{Scope: wholeGateway})
}

// DeleteGlobalBoundary removes the gateway's boundary. Those of workspaces stay.
func (c *Client) DeleteGlobalBoundary(ctx context.Context) (*gatewayv1.DeleteBoundaryResponse, error) {
	return c.Boundaries.DeleteBoundary(ctx, &gatewayv1.DeleteBoundaryRequest{Scope: wholeGateway})
}
