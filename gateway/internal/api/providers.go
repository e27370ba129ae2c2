package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func parseProviderName(name string) (providers.Ref, error) {
	parts := strings.Split(name, "/")
	if len(parts) != 4 || parts[0] != "workspaces" || parts[2] != "providers" || parts[3] == "" {
		return providers.Ref{}, fault.InvalidRequest.New("%.120q does not name a provider; write workspaces/WORKSPACE/providers/PROVIDER", name)
	}
	return providers.Ref{Workspace: parts[1], Name: parts[3]}, checkWorkspace(parts[1])
}

func providerResource(tx store.Tx, record *store.Provider) *gatewayv1.Provider {
	resource := &gatewayv1.Provider{
		Name: "workspaces/" + record.Workspace + "/providers/" + record.Name, Uid: record.UID, Type: record.Type,
		GlobalProfile: record.GlobalProfile, Config: record.Config, ResourceVersion: record.Version, CreateTime: timestamppb.New(record.Created),
		StoreLocation: record.Location,
	}
	// A provider whose profile is gone can still be listed and deleted.
	described, noProfile := policies.Describe(tx, record)
	for _, variable := range slices.Sorted(maps.Keys(record.Keys)) {
		key := record.Keys[variable]
		shown := &gatewayv1.ProviderKey{
			Variable: variable, ExpireTime: providers.Timestamp(key.Expires),
			NeedsReentry: noProfile == nil && !described.Reach(variable).Within(key.Entered),
		}
		if r := key.Refresh; r != nil {
			shown.Refresh = &gatewayv1.RefreshStatus{
				Strategy: r.Strategy, Recovery: r.Recovery, FailureCode: r.FailureCode, LastError: r.LastError,
				LastRefreshTime: providers.Timestamp(r.Last), NextRefreshTime: providers.Timestamp(r.Next),
			}
		}
		resource.Keys = append(resource.Keys, shown)
	}
	return resource
}

// withProvider returns the provider that an operation on the named one gives.
func (s *server) withProvider(ctx context.Context, name string, operation func(author string, at providers.Ref) (*store.Provider, error)) (resource *gatewayv1.Provider, err error) {
	at, err := parseProviderName(name)
	if err != nil {
		return nil, err
	}
	record, err := operation(authz.Caller(ctx).Subject, at)
	if err != nil {
		return nil, err
	}
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		resource = providerResource(tx, record)
		return nil
	})
	return resource, err
}

func (s *server) CreateProvider(ctx context.Context, request *gatewayv1.CreateProviderRequest) (*gatewayv1.Provider, error) {
	// The id is checked in Create, which says what a name may hold.
	return s.withProvider(ctx, request.GetParent()+"/providers/new", func(author string, at providers.Ref) (*store.Provider, error) {
		record := &store.Provider{Workspace: at.Workspace, Name: request.GetProviderId(), Type: request.GetType(), GlobalProfile: request.GetGlobalProfile()}
		values := providers.Values{Credentials: request.GetCredentials(), Config: request.GetConfig()}
		return s.Providers.Create(ctx, author, record, values, request.GetRuntimeCredentials())
	})
}

// expiry reads 1970, and a missing time, as none.
func expiry(t *timestamppb.Timestamp) (time.Time, error) {
	switch {
	case t.GetSeconds() == 0 && t.GetNanos() == 0:
		return time.Time{}, nil
	case t.AsTime().Year() < 2000 || t.AsTime().Year() > 2200:
		return time.Time{}, fault.InvalidRequest.New("that expiry is in the year %d; give it in RFC 3339, or in milliseconds since 1970", t.AsTime().Year())
	}
	return t.AsTime(), nil
}

func (s *server) UpdateProvider(ctx context.Context, request *gatewayv1.UpdateProviderRequest) (_ *gatewayv1.UpdateProviderResponse, err error) {
	values := providers.Values{Credentials: request.GetCredentials(), Config: request.GetConfig(), Expiries: map[string]time.Time{}}
	for variable, t := range request.GetExpireTimes() {
		if values.Expiries[variable], err = expiry(t); err != nil {
			return nil, err
		}
	}
	response := &gatewayv1.UpdateProviderResponse{}
	response.Provider, err = s.withProvider(ctx, request.GetName(), func(author string, at providers.Ref) (*store.Provider, error) {
		record, err := s.Providers.Update(ctx, author, at, values)
		if err != nil {
			return nil, err
		}
		response.Attachments, err = s.attachmentsOf(ctx, record)
		return record, err
	})
	return response, err
}

func (s *server) GetProvider(ctx context.Context, request *gatewayv1.GetProviderRequest) (*gatewayv1.Provider, error) {
	return s.withProvider(ctx, request.GetName(), func(_ string, at providers.Ref) (record *store.Provider, err error) {
		err = s.DB.Read(ctx, func(tx store.Tx) error {
			record, err = policies.FindProvider(tx, at.Workspace, at.Name)
			return err
		})
		return record, err
	})
}

func (s *server) ListProviders(ctx context.Context, request *gatewayv1.ListProvidersRequest) (_ *gatewayv1.ListProvidersResponse, err error) {
	workspace, list := store.AllWorkspaces, request.GetParent()+"/providers"
	if request.GetParent() != "workspaces/"+store.AllWorkspaces {
		if workspace, err = parseParent(request.GetParent()); err != nil {
			return nil, err
		}
	}
	size, sizeErr := pageSize(request.GetPageSize(), 100)
	last, tokenErr := parsePageToken(list, request.GetPageToken())
	if err := cmp.Or(sizeErr, tokenErr); err != nil {
		return nil, err
	}
	afterWorkspace, afterName, _ := strings.Cut(last, "/")
	response := &gatewayv1.ListProvidersResponse{}
	return response, s.DB.Read(ctx, func(tx store.Tx) error {
		records, err := tx.Providers(workspace, afterWorkspace, afterName, size+1)
		if len(records) > size {
			records = records[:size]
			response.NextPageToken = makePageToken(list, records[size-1].Workspace+"/"+records[size-1].Name)
		}
		for _, record := range records {
			response.Providers = append(response.Providers, providerResource(tx, record))
		}
		return err
	})
}

func (s *server) DeleteProvider(ctx context.Context, request *gatewayv1.DeleteProviderRequest) (*gatewayv1.DeleteProviderResponse, error) {
	at, err := parseProviderName(request.GetName())
	if err != nil {
		return nil, err
	}
	warnings, err := s.Providers.Delete(ctx, authz.Caller(ctx).Subject, at)
	return &gatewayv1.DeleteProviderResponse{Warnings: warnings}, err
}

func (s *server) ConfigureRefresh(ctx context.Context, request *gatewayv1.ConfigureRefreshRequest) (*gatewayv1.Provider, error) {
	return s.withProvider(ctx, request.GetName(), func(author string, at providers.Ref) (_ *store.Provider, err error) {
		plan := providers.RefreshPlan{Variable: request.GetCredentialKey(), Strategy: request.GetStrategy(), Material: request.GetMaterial()}
		if plan.Expires, err = expiry(request.GetExpireTime()); err != nil {
			return nil, err
		}
		return s.Providers.ConfigureRefresh(ctx, author, at, plan)
	})
}

func (s *server) RotateCredential(ctx context.Context, request *gatewayv1.RotateCredentialRequest) (*gatewayv1.Provider, error) {
	return s.withProvider(ctx, request.GetName(), func(_ string, at providers.Ref) (*store.Provider, error) {
		return s.Providers.Rotate(ctx, at, request.GetCredentialKey())
	})
}

func (s *server) DeleteRefresh(ctx context.Context, request *gatewayv1.DeleteRefreshRequest) (*gatewayv1.Provider, error) {
	return s.withProvider(ctx, request.GetName(), func(author string, at providers.Ref) (*store.Provider, error) {
		return s.Providers.DeleteRefresh(ctx, author, at, request.GetCredentialKey())
	})
}

func (s *server) RotateStoreKey(ctx context.Context, _ *gatewayv1.RotateStoreKeyRequest) (*gatewayv1.RotateStoreKeyResponse, error) {
	count, err := s.Providers.RotateStoreKey(ctx, authz.Caller(ctx).Subject)
	return &gatewayv1.RotateStoreKeyResponse{Secrets: count}, err
}

func (s *server) GetStoreLocation(ctx context.Context, _ *gatewayv1.GetStoreLocationRequest) (*gatewayv1.GetStoreLocationResponse, error) {
	location, err := s.Providers.Location(ctx)
	return &gatewayv1.GetStoreLocationResponse{Location: location}, err
}
