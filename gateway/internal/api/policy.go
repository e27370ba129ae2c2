package api

import (
	"context"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) GetPolicy(ctx context.Context, request *gatewayv1.GetPolicyRequest) (*gatewayv1.Policy, error) {
	found := &gatewayv1.Policy{}
	return found, s.DB.Read(ctx, func(tx store.Tx) error {
		sandbox, err := findScope(tx, request.GetScope())
		if err != nil {
			return err
		}
		revision, scope, err := policies.Applicable(tx, sandbox)
		if err != nil {
			return err
		}
		if sandbox == nil && revision != nil && revision.Info.GetState() == gatewayv1.RevisionState_REVISION_STATE_LOADED {
			found.ActiveVersion = revision.Info.GetVersion()
		}
		if request.GetVersion() != 0 {
			scope = policies.ScopeOf(sandbox)
			if revision, err = findRevision(tx, scope, request.GetVersion()); err != nil {
				return err
			}
		}
		if revision == nil {
			return fault.NoRevision.New("there is no global policy; set one with `openshell policy set --global`")
		}
		found.Revision, found.Global = revision.Info, scope == store.Global
		found.Base = revision.Policy
		if found.Effective, _, err = s.Policies.Effective(tx, scope, revision, sandbox); err != nil {
			return err
		}
		if sandbox != nil {
			found.ActiveVersion = activeVersion(sandbox, scope)
		}
		if found.ConfigRevision, err = policies.ConfigRevision(tx, policies.ScopeOf(sandbox)); err != nil {
			return err
		}
		if found.Warnings, err = s.Policies.Drift(tx, sandbox); err != nil {
			return err
		}
		if sandbox != nil && learning.InForce(sandbox.Status().GetWarnings()) {
			found.Warnings = append(found.Warnings, learning.Warning)
		}
		if found.Approvals, err = policies.Approvals(tx, scope, revision); err != nil {
			return err
		}
		if request.GetIncludeGrants() {
			found.Grants, err = policies.Grants(tx, scope, revision)
		}
		return err
	})
}

// activeVersion is the version in force in a sandbox, if that is one of the scope's.
func activeVersion(sandbox *store.Sandbox, scope store.Scope) int64 {
	if sandbox.Status().GetPolicyGlobal() != (scope == store.Global) {
		return 0
	}
	return sandbox.Status().GetPolicyVersion()
}

func findRevision(tx store.Tx, scope store.Scope, version int64) (*store.Revision, error) {
	revision, err := tx.Revision(scope, version)
	if err == nil && revision == nil {
		err = fault.NoRevision.New("policy version %d not found; `openshell policy list` shows the versions that are kept", version)
	}
	return revision, err
}

func (s *server) SetPolicy(ctx context.Context, request *gatewayv1.SetPolicyRequest) (*gatewayv1.PolicyChange, error) {
	return s.changePolicy(ctx, request.GetScope(), request.IfRevision, policies.Change{Document: new(request.GetPolicy()), DryRun: request.GetValidateOnly()})
}

func (s *server) UpdatePolicy(ctx context.Context, request *gatewayv1.UpdatePolicyRequest) (*gatewayv1.PolicyChange, error) {
	if request.GetScope() == globalScope {
		return nil, fault.InvalidRequest.New("the global policy cannot be edited in parts; replace it with `openshell policy set --global`")
	}
	return s.changePolicy(ctx, request.GetScope(), nil, policies.Change{DryRun: request.GetValidateOnly(), Update: &policy.Update{
		AddEndpoints: request.GetAddEndpoints(), Binaries: request.GetBinaries(), RuleName: request.GetRuleName(),
		AddAllow: request.GetAddAllow(), AddDeny: request.GetAddDeny(),
		RemoveEndpoints: request.GetRemoveEndpoints(), RemoveRules: request.GetRemoveRules(),
		AnyBinary: request.GetAnyBinary(), EndpointPath: request.EndpointPath,
	}})
}

func (s *server) DeleteGlobalPolicy(ctx context.Context, _ *gatewayv1.DeleteGlobalPolicyRequest) (*gatewayv1.DeleteGlobalPolicyResponse, error) {
	change, err := s.changePolicy(ctx, globalScope, nil, policies.Change{Lift: true})
	return &gatewayv1.DeleteGlobalPolicyResponse{Deleted: !change.GetUnchanged(), Warnings: change.GetWarnings()}, err
}

// changePolicy reads and writes in one transaction, so concurrent edits lose nothing.
func (s *server) changePolicy(ctx context.Context, scope string, ifRevision *int64, change policies.Change) (*gatewayv1.PolicyChange, error) {
	transact := s.DB.WriteSynced
	if change.DryRun {
		transact = s.DB.Read
	}
	change.From = byCaller(ctx)
	result := &gatewayv1.PolicyChange{}
	return result, transact(ctx, func(tx store.Tx) (err error) {
		if change.Sandbox, err = findScope(tx, scope); err != nil {
			return err
		}
		if err := checkRevision(tx, change.Sandbox, ifRevision); err != nil {
			return err
		}
		outcome, err := s.Policies.Admit(tx, change)
		if err != nil {
			return err
		}
		result.Unchanged, result.Warnings = outcome.Unchanged, outcome.Warnings
		if outcome.Revision != nil {
			result.Revision, result.Policy = outcome.Revision.Info, outcome.Revision.Policy
		}
		if !change.DryRun {
			return nil
		}
		result.PublicCidrs = s.Policies.PublicCIDRs
		if result.Grants, err = policies.Grants(tx, policies.ScopeOf(change.Sandbox), outcome.Revision); err != nil {
			return err
		}
		result.Effective, _, err = s.Policies.Effective(tx, policies.ScopeOf(change.Sandbox), outcome.Revision, change.Sandbox)
		return err
	})
}

// checkRevision refuses a change that rests on another revision than the scope's latest.
func checkRevision(tx store.Tx, sandbox *store.Sandbox, expected *int64) error {
	if expected == nil {
		return nil
	}
	if *expected < 0 {
		return fault.InvalidRequest.New("--if-revision cannot be %d; give the version that `openshell policy get` shows, or 0 for no policy", *expected)
	}
	state, err := tx.ScopeState(policies.ScopeOf(sandbox))
	if err != nil || state.PolicyVersion == *expected {
		return err
	}
	if state.PolicyVersion == 0 {
		return fault.StaleRevision.New("there is no global policy now, so revision %d is not the latest and nothing was changed; to set one, use --if-revision 0", *expected)
	}
	target := "--global"
	if sandbox != nil {
		target = sandbox.Name
	}
	return fault.StaleRevision.New("the policy is at revision %d, not %d, so nothing was changed; read it with `openshell policy get %s --base`, "+
		"make your change on that, and use --if-revision %[1]d", state.PolicyVersion, *expected, target)
}
