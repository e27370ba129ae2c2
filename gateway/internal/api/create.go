package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) CreateSandbox(ctx context.Context, request *gatewayv1.CreateSandboxRequest) (*gatewayv1.CreateSandboxResponse, error) {
	sandbox, err := s.newSandbox(ctx, request)
	if err != nil {
		return nil, err
	}
	// A name that is taken should not wait for a download, nor a repeat depend on what has changed since.
	var response *gatewayv1.CreateSandboxResponse
	if err := s.DB.Read(ctx, func(tx store.Tx) (err error) {
		response, err = checkNew(tx, sandbox)
		return err
	}); err != nil || response != nil {
		return response, err
	}
	// What a template adds is its author's doing, not the caller's.
	ownSpec := proto.CloneOf(request.GetSpec())
	if err := s.applyTemplate(ctx, sandbox); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.checkDriverConfig(sandbox.Resource.GetSpec().GetDriverConfig()), s.Warden.Shape(ctx, sandbox)); err != nil {
		return nil, err
	}
	values := map[string]string{}
	for key, value := range request.GetSettings() {
		if values[key], err = settings.Parse(key, value); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(mayWiden(authz.Caller(ctx), widerRequest(ownSpec, values)), mayChoose(authz.Caller(ctx), widerChoice(ownSpec, values))); err != nil {
		return nil, err
	}
	change := policies.Change{Sandbox: sandbox, From: byCaller(ctx), Document: new(request.GetPolicy()), Attach: request.GetProviders()}
	warnings, err := s.rehearse(ctx, &change)
	if err != nil {
		return nil, err
	}
	err = s.DB.Write(ctx, func(tx store.Tx) (err error) {
		if response, err = checkNew(tx, sandbox); err != nil || response != nil {
			return err
		}
		if err := s.Warden.Fit(tx, sandbox); err != nil {
			return err
		}
		created := journal.Lifecycle(auditv1.Lifecycle_ACTIVITY_INSTALL, false, "created by "+change.From.Author)
		created.GetLifecycle().Actor = change.From.Author
		s.Journal.RecordOnCommit(tx, sandbox, created)
		outcome, err := s.Policies.Admit(tx, change)
		if err != nil {
			return err
		}
		response = &gatewayv1.CreateSandboxResponse{Sandbox: sandbox.Resource, Warnings: append(warnings, outcome.Warnings...)}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if err := s.putSetting(ctx, tx, sandbox, key, new(values[key])); err != nil {
				return err
			}
		}
		if len(values) > 0 {
			resolved, err := settings.Resolve(tx, sandbox.Scope())
			if err != nil {
				return err
			}
			response.Warnings = append(response.Warnings, resolved.GetWarnings()...)
		}
		if err := lifecycle.Create(tx, s.Policies, sandbox); err != nil {
			return err
		}
		s.Reconciler.Adopt(tx, sandbox.UID())
		return tx.PutSandbox(sandbox)
	})
	return response, err
}

func byCaller(ctx context.Context) policy.Provenance {
	return policy.Provenance{Origin: policy.OriginUser, Author: authz.Caller(ctx).Subject}
}

func (s *server) newSandbox(ctx context.Context, request *gatewayv1.CreateSandboxRequest) (*store.Sandbox, error) {
	workspace, err := parseParent(request.GetParent())
	if err != nil {
		return nil, err
	}
	at := ref{workspace, cmp.Or(request.GetSandboxId(), generateName()), uuid.NewString()}
	if err := cmp.Or(checkName(at.name), checkCreate(request)); err != nil {
		return nil, err
	}
	return &store.Sandbox{
		Workspace: workspace, Name: at.name, RequestID: request.GetRequestId(),
		Resource: &gatewayv1.Sandbox{
			Name: at.String(), Uid: at.uid, Labels: request.GetLabels(),
			Spec:       cmp.Or(request.GetSpec(), &gatewayv1.SandboxSpec{}),
			Status:     &gatewayv1.SandboxStatus{},
			CreateTime: timestamppb.Now(), Creator: authz.Caller(ctx).Subject,
		},
	}, nil
}

// checkNew returns the answer to an earlier copy of the request, or refuses a name that is taken.
func checkNew(tx store.Tx, sandbox *store.Sandbox) (*gatewayv1.CreateSandboxResponse, error) {
	if _, err := findWorkspace(tx, sandbox.Workspace); err != nil {
		return nil, err
	}
	if sandbox.RequestID != "" {
		earlier, err := tx.SandboxMadeBy(sandbox.Workspace, sandbox.RequestID)
		if err != nil {
			return nil, err
		}
		if earlier != nil {
			return &gatewayv1.CreateSandboxResponse{Sandbox: earlier.Resource}, nil
		}
	}
	other, err := tx.SandboxNamed(sandbox.Workspace, sandbox.Name)
	switch {
	case other == nil:
		return nil, err
	case other.Desired == store.Deleted:
		return nil, fault.SandboxExists.New("sandbox %q already exists and is being deleted; try again once it is gone", sandbox.Name)
	}
	return nil, fault.SandboxExists.New("sandbox %q already exists; choose another name, or run `openshell sandbox delete %s`", sandbox.Name, sandbox.Name)
}

// rehearse settles a sandbox's driver, image and policy, and asks admission and the driver about it.
// It stores nothing, so a refusal leaves nothing.
func (s *server) rehearse(ctx context.Context, change *policies.Change) (warnings []string, err error) {
	sandbox := change.Sandbox
	imagePolicy, err := s.place(ctx, sandbox)
	asked, source := *change.Document, "the policy"
	if err == nil && imagePolicy != nil && asked == "" {
		warnings = make([]string, 1)
		*change.Document, warnings[0], err = adoptPolicy(sandbox.Status().GetImage().GetName(), imagePolicy)
		// A driver's default image is the operator's choice, and so is its policy.
		if sandbox.Resource.GetSpec().GetImage() != "" {
			asked, source = *change.Document, "the image's "+imagePolicyPath+", which applies without --policy,"
		}
	}
	if err == nil {
		err = checkWidening(authz.Caller(ctx), sandbox, asked, source)
	}
	if err != nil {
		return nil, err
	}
	trial := *change
	trial.DryRun = true
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		outcome, err := s.Policies.Admit(tx, trial)
		if err != nil {
			return err
		}
		global, _, err := policies.Applicable(tx, nil)
		if err != nil {
			return err
		}
		return s.Policies.FixWorkloadUnder(cmp.Or(global, outcome.Revision), sandbox)
	})
	if err != nil {
		return nil, err
	}
	verdict, err := s.Drivers.Of(sandbox.Status().GetDriver()).ValidateSandbox(ctx, &driverv1.ValidateSandboxRequest{Spec: lifecycle.DriverSpec(sandbox)})
	return slices.Concat(warnings, unusedSettings(sandbox), verdict.GetWarnings()), fault.Passed("DRIVER_REFUSED", err)
}
