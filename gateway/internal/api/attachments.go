package api

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) AttachProvider(ctx context.Context, request *gatewayv1.AttachProviderRequest) (*gatewayv1.Attachment, error) {
	return s.changeAttachment(ctx, request.GetSandbox(), request.GetProvider(), policies.Change{Attach: []string{request.GetProvider()}})
}

func (s *server) DetachProvider(ctx context.Context, request *gatewayv1.DetachProviderRequest) (*gatewayv1.Attachment, error) {
	return s.changeAttachment(ctx, request.GetSandbox(), request.GetProvider(), policies.Change{Detach: request.GetProvider()})
}

func (s *server) changeAttachment(ctx context.Context, name, provider string, change policies.Change) (attachment *gatewayv1.Attachment, err error) {
	at, err := parseRef(name, "")
	if err != nil {
		return nil, err
	}
	change.From = byCaller(ctx)
	err = s.DB.WriteSynced(ctx, func(tx store.Tx) (err error) {
		if change.Sandbox, err = at.find(tx); err != nil {
			return err
		}
		// A mistyped name must not pass for a provider that is now revoked.
		if _, err := policies.FindProvider(tx, at.workspace, provider); err != nil {
			return err
		}
		if err := checkDetach(tx, authz.Caller(ctx), change.Sandbox, change.Detach); err != nil {
			return err
		}
		if _, err := s.Policies.Admit(tx, change); err != nil {
			return err
		}
		attachment, err = s.attachment(tx, change.Sandbox, provider, "")
		return err
	})
	return attachment, err
}

func (s *server) GetAttachment(ctx context.Context, request *gatewayv1.GetAttachmentRequest) (attachment *gatewayv1.Attachment, err error) {
	at, err := parseRef(request.GetSandbox(), "")
	if err != nil {
		return nil, err
	}
	err = s.follow(ctx, at, func(tx store.Tx, sandbox *store.Sandbox) (done bool, err error) {
		if _, err := policies.FindProvider(tx, at.workspace, request.GetProvider()); err != nil {
			return false, err
		}
		attachment, err = s.attachment(tx, sandbox, request.GetProvider(), request.GetReceiptId())
		return !request.GetWait() || attachment.GetState() != gatewayv1.Attachment_STATE_PENDING, err
	})
	return attachment, err
}

func (s *server) ListSandboxProviders(ctx context.Context, request *gatewayv1.ListSandboxProvidersRequest) (*gatewayv1.ListProvidersResponse, error) {
	at, err := parseRef(request.GetSandbox(), "")
	if err != nil {
		return nil, err
	}
	response := &gatewayv1.ListProvidersResponse{}
	return response, s.DB.Read(ctx, func(tx store.Tx) error {
		sandbox, err := at.find(tx)
		if err != nil {
			return err
		}
		attached, err := policies.AttachedTo(tx, sandbox)
		for _, a := range attached {
			response.Providers = append(response.Providers, providerResource(tx, a.Record))
		}
		return err
	})
}

func (s *server) attachmentsOf(ctx context.Context, record *store.Provider) (described []*gatewayv1.Attachment, err error) {
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		attachments, err := tx.AttachmentsOf(record)
		for _, a := range attachments {
			sandbox, err := tx.Sandbox(a.Scope.ID)
			if err != nil {
				return err
			}
			attachment, err := s.attachment(tx, sandbox, record.Name, "")
			if err != nil {
				return err
			}
			described = append(described, attachment)
		}
		return err
	})
	return described, err
}

// attachment says how far the latest change has got. Only the supervisor's own word makes it ready or revoked.
func (s *server) attachment(tx store.Tx, sandbox *store.Sandbox, provider, receipt string) (*gatewayv1.Attachment, error) {
	a := &gatewayv1.Attachment{Sandbox: sandbox.Resource.GetName(), Provider: provider, State: gatewayv1.Attachment_STATE_REVOKED}
	stored, err := tx.Attachment(sandbox.Scope(), provider)
	if err != nil || stored == nil {
		a.Message = "it has never been attached"
		return a, err
	}
	a.Attached, a.ReceiptId = stored.Attached, strconv.FormatInt(stored.ConfigRevision, 10)
	view, err := s.Sessions.View(tx, sandbox.Run())
	if err != nil {
		return nil, err
	}
	report := view.Status
	switch asked, malformed := strconv.ParseInt(receipt, 10, 64); {
	case receipt != "" && (malformed != nil || asked > stored.ConfigRevision):
		return nil, fault.InvalidRequest.New("no change had the receipt %.40q; the latest has %s", receipt, a.GetReceiptId())
	case receipt != "" && receipt != a.GetReceiptId():
		a.State, a.Message = gatewayv1.Attachment_STATE_SUPERSEDED, "the latest change has the receipt "+a.GetReceiptId()
	case sandbox.Stage == store.Over:
		if stored.Attached {
			a.State, a.Message = gatewayv1.Attachment_STATE_PERSISTED, "it applies from the sandbox's next start"
		}
	case report.GetConfigRevision() < stored.ConfigRevision:
		if a.State = gatewayv1.Attachment_STATE_PENDING; !stored.Attached {
			a.LeaseEndTime = stored.LeaseEnd
		}
	case !stored.Attached:
		if cause := report.GetConfigError(); cause != "" {
			a.Message = "what is left of the policy did not load: " + cause
		}
	case report.GetCredentialsError() != "" || report.GetConfigError() != "":
		a.State, a.Message = gatewayv1.Attachment_STATE_FAILED, cmp.Or(report.GetCredentialsError(), report.GetConfigError())
	default:
		a.State = gatewayv1.Attachment_STATE_READY
		attached, base, err := policies.AttachedUnder(tx, sandbox)
		if i := slices.IndexFunc(attached, func(p policies.Attached) bool { return p.Name == provider }); i >= 0 {
			var withheld bool
			if a.Message, withheld = attached[i].Gap(base); withheld {
				a.State = gatewayv1.Attachment_STATE_WITHHELD
			}
		}
		return a, err
	}
	return a, nil
}
