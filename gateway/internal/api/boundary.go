package api

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/boundary"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// boundaryTimeout includes the wait for a turn.
const boundaryTimeout = 30 * time.Second

// maxListedOutside keeps a reply under 2 MiB.
const maxListedOutside = 1000

type boundaries struct {
	gatewayv1.UnimplementedBoundaryServiceServer
	db       *store.DB
	policies *policies.Keeper
	prover   proverv1.ProverServiceClient
	// turns are apart from admission's, so that a member's own checks hold up no change.
	turns boundary.Turns
}

// RegisterBoundaries adds the service that keeps boundaries, and checks callers' own policies.
func RegisterBoundaries(registrar grpc.ServiceRegistrar, db *store.DB, keeper *policies.Keeper, prover proverv1.ProverServiceClient) {
	gatewayv1.RegisterBoundaryServiceServer(registrar, &boundaries{db: db, policies: keeper, prover: prover})
}

func (b *boundaries) CheckBoundary(ctx context.Context, request *gatewayv1.CheckBoundaryRequest) (*proverv1.BoundaryReport, error) {
	workspace, err := parseParent(request.GetParent())
	if err != nil {
		return nil, err
	}
	err = b.db.Read(ctx, func(tx store.Tx) error {
		_, err := findWorkspace(tx, workspace)
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, boundaryTimeout)
	defer cancel()
	done, err := b.turns.Take(ctx, workspace)
	if err != nil {
		return nil, err
	}
	defer done()
	report, err := b.prover.CheckBoundary(ctx, &proverv1.CheckBoundaryRequest{
		Candidate: request.GetCandidate(), Boundary: request.GetBoundary(), Profiles: request.GetProfiles(),
	})
	return report, fault.Passed("PROVER_REFUSED", err)
}

func (b *boundaries) SetBoundary(ctx context.Context, request *gatewayv1.SetBoundaryRequest) (*gatewayv1.BoundaryStatus, error) {
	if strings.TrimSpace(request.GetPolicy()) == "" {
		return nil, fault.InvalidRequest.New("the boundary is empty; give a policy file, or remove the boundary with `openshell boundary delete`")
	}
	var warnings []string
	err := b.change(ctx, request.GetScope(), func(tx store.Tx, workspace string) (err error) {
		warnings, err = b.policies.SetBoundary(tx, workspace, request.GetPolicy(), authz.Caller(ctx).Subject)
		return err
	})
	if err != nil {
		return nil, err
	}
	current, err := b.GetBoundary(ctx, &gatewayv1.GetBoundaryRequest{Scope: request.GetScope()})
	if err == nil {
		current.Warnings = warnings
	}
	return current, err
}

func (b *boundaries) DeleteBoundary(ctx context.Context, request *gatewayv1.DeleteBoundaryRequest) (*gatewayv1.DeleteBoundaryResponse, error) {
	response := &gatewayv1.DeleteBoundaryResponse{}
	return response, b.change(ctx, request.GetScope(), func(tx store.Tx, workspace string) (err error) {
		response.Deleted, response.Warnings, err = b.policies.DeleteBoundary(tx, workspace, authz.Caller(ctx).Subject)
		return err
	})
}

// change edits a scope's boundary, and then finds out which sandboxes are outside.
func (b *boundaries) change(ctx context.Context, scope string, edit func(tx store.Tx, workspace string) error) error {
	var workspace string
	err := b.db.WriteSynced(ctx, func(tx store.Tx) (err error) {
		if workspace, err = findBoundaryScope(tx, scope); err != nil {
			return err
		}
		return edit(tx, workspace)
	})
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, boundaryTimeout)
		defer cancel()
		// The change stands. Those that this misses are listed as such, and the gateway goes on with them.
		_, _ = b.policies.Survey(ctx, b.db, workspace)
	}
	return err
}

func findBoundaryScope(tx store.Tx, scope string) (workspace string, err error) {
	if scope == globalScope {
		return store.AllWorkspaces, nil
	}
	if workspace, err = parseParent(scope); err == nil {
		_, err = findWorkspace(tx, workspace)
	}
	return workspace, err
}

func (b *boundaries) GetBoundary(ctx context.Context, request *gatewayv1.GetBoundaryRequest) (*gatewayv1.BoundaryStatus, error) {
	current := &gatewayv1.BoundaryStatus{}
	return current, b.db.Read(ctx, func(tx store.Tx) error {
		workspace, err := findBoundaryScope(tx, request.GetScope())
		if err != nil {
			return err
		}
		binding, err := tx.Boundaries(workspace)
		if err != nil {
			return err
		}
		for _, stored := range binding {
			described := &gatewayv1.Boundary{Scope: globalScope, Policy: stored.Policy, Hash: stored.Hash, Author: stored.Author, UpdateTime: timestamppb.New(stored.Updated)}
			if stored.Workspace == workspace {
				current.Boundary, described.Scope = described, request.GetScope()
			} else {
				current.GatewayBoundary = described
			}
		}
		return tx.Outsiders(workspace, func(name string, o store.Outsider) {
			if current.OutsideCount++; current.GetOutsideCount() <= maxListedOutside {
				current.Outside = append(current.Outside, &gatewayv1.OutsideSandbox{Sandbox: ref{o.Workspace, name, o.ID}.String(), Reason: o.Reason, TrafficStopped: o.Stopped})
			}
		})
	})
}
