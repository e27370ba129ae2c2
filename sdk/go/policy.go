package openshell

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Policy returns the policy that applies now. Its Base is what [Sandbox.SetPolicy] takes.
func (s *Sandbox) Policy(ctx context.Context) (*gatewayv1.Policy, error) { return s.PolicyAt(ctx, 0) }

// PolicyAt returns one of the sandbox's own revisions.
func (s *Sandbox) PolicyAt(ctx context.Context, version int64) (*gatewayv1.Policy, error) {
	return s.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: s.name, Version: version})
}

// SetPolicy replaces the policy with the text of a policy file, and waits until it is in force.
//
// A sandbox that is not running loads it at its next start, and a warning says so. If
// only the wait fails, the change is stored, and is returned with the error.
func (s *Sandbox) SetPolicy(ctx context.Context, policy string) (*gatewayv1.PolicyChange, error) {
	return s.setPolicy(ctx, &gatewayv1.SetPolicyRequest{Scope: s.name, Policy: policy})
}

// SetPolicyIfRevision is [Sandbox.SetPolicy], but only while the sandbox's latest revision has that
// version, so that it overwrites no approval made meanwhile. Otherwise the error is [ErrStaleRevision].
func (s *Sandbox) SetPolicyIfRevision(ctx context.Context, policy string, version int64) (*gatewayv1.PolicyChange, error) {
	if err := s.checkConditionsKnown(ctx); err != nil {
		return nil, err
	}
	return s.setPolicy(ctx, &gatewayv1.SetPolicyRequest{Scope: s.name, Policy: policy, IfRevision: &version})
}

// ValidatePolicy returns what [Sandbox.SetPolicy] would, with the effective policy, and stores nothing.
func (s *Sandbox) ValidatePolicy(ctx context.Context, policy string) (*gatewayv1.PolicyChange, error) {
	if err := s.checkConditionsKnown(ctx); err != nil {
		return nil, err
	}
	return s.client.Policies.SetPolicy(ctx, &gatewayv1.SetPolicyRequest{Scope: s.name, Policy: policy, ValidateOnly: true})
}

// checkConditionsKnown fails on a gateway that would ignore if_revision and validate_only, and store
// the policy. It sends an invalid one, which only a gateway that knows them refuses for its revision.
func (s *Sandbox) checkConditionsKnown(ctx context.Context) error {
	impossible := int64(math.MaxInt64)
	_, err := s.client.Policies.SetPolicy(ctx, &gatewayv1.SetPolicyRequest{Scope: s.name, Policy: "version: 0", IfRevision: &impossible, ValidateOnly: true})
	if errors.Is(err, ErrStaleRevision) {
		return nil
	}
	if err == nil || errors.Is(err, ErrInvalidArgument) {
		return &Error{Code: codes.Unimplemented, Message: "the gateway is too old to validate a policy or compare its revision, so nothing was changed; upgrade it"}
	}
	return err
}

func (s *Sandbox) setPolicy(ctx context.Context, request *gatewayv1.SetPolicyRequest) (*gatewayv1.PolicyChange, error) {
	change, err := s.client.Policies.SetPolicy(ctx, request)
	if err != nil {
		return nil, err
	}
	return change, s.enforce(ctx, change.GetRevision(), &change.Warnings)
}

// UpdatePolicy edits the network rules as one revision, and waits as [Sandbox.SetPolicy] does. The edit needs no Scope.
func (s *Sandbox) UpdatePolicy(ctx context.Context, edit *gatewayv1.UpdatePolicyRequest) (*gatewayv1.PolicyChange, error) {
	request := new(gatewayv1.UpdatePolicyRequest)
	proto.Merge(request, edit)
	request.Scope = s.name
	change, err := s.client.Policies.UpdatePolicy(ctx, request)
	if err != nil || request.GetValidateOnly() {
		return change, err
	}
	return change, s.enforce(ctx, change.GetRevision(), &change.Warnings)
}

// ListRevisions yields the policy's revisions, newest first.
func (s *Sandbox) ListRevisions(ctx context.Context, with ...ListOption) iter.Seq2[*gatewayv1.PolicyRevision, error] {
	return pages(func(token string) ([]*gatewayv1.PolicyRevision, string, error) {
		page, err := s.client.Policies.ListPolicyRevisions(ctx, &gatewayv1.ListPolicyRevisionsRequest{Scope: s.name, PageSize: pageSizeOf(with), PageToken: token})
		return page.GetRevisions(), page.GetNextPageToken(), err
	})
}

// enforce returns once the revision or a later one is in force, or at once if none can be for now.
// It brings the revision up to date, and adds to the warnings.
func (s *Sandbox) enforce(ctx context.Context, revision *gatewayv1.PolicyRevision, warnings *[]string) error {
	for version := revision.GetVersion(); version != 0; version++ {
		settled, err := s.client.Policies.WaitPolicyRevision(ctx, &gatewayv1.WaitPolicyRevisionRequest{Scope: s.name, Version: version})
		if reason := reasonOf(err); reason == "SANDBOX_NOT_RUNNING" || reason == "MANAGED_GLOBALLY" {
			*warnings = append(*warnings, err.Error())
			return nil
		} else if err != nil {
			return err
		}
		if version == revision.GetVersion() {
			proto.Merge(revision, settled.GetRevision())
		}
		if settled.GetRevision().GetState() == gatewayv1.RevisionState_REVISION_STATE_FAILED {
			return notInForce(fmt.Sprintf("policy version %d is stored, but failed to load: %s", version, settled.GetRevision().GetLoadError()))
		}
		if settled.GetActiveVersion() >= version {
			*warnings = append(*warnings, settled.GetWarnings()...)
			return nil
		}
	}
	return nil
}

func notInForce(message string) error {
	return &Error{Code: codes.Aborted, Reason: reasonNotInForce, Message: message}
}

// Settings returns every setting, with its value for this sandbox.
func (s *Sandbox) Settings(ctx context.Context) (*gatewayv1.Settings, error) {
	return s.client.Settings.GetSettings(ctx, &gatewayv1.GetSettingsRequest{Scope: s.name})
}

// SetSetting sets one, such as proposal_approval_mode. A global value still wins.
func (s *Sandbox) SetSetting(ctx context.Context, key, value string) (*gatewayv1.Settings, error) {
	return s.client.Settings.SetSetting(ctx, &gatewayv1.SetSettingRequest{Scope: s.name, Key: key, Value: value})
}
