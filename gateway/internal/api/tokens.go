package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	day                            = 24 * time.Hour
	defaultTokenLife, maxTokenLife = 30 * day, 365 * day
	// maxTokensEach is for one creator in one workspace.
	maxTokensEach      = 100
	maxTokenNameLength = 63
)

func (s *accessServer) tokenResource(t *store.ServiceToken) *gatewayv1.ServiceToken {
	return &gatewayv1.ServiceToken{
		Name: "workspaces/" + t.Workspace + "/tokens/" + t.Name, Role: t.Role, Scopes: t.Scopes, Creator: s.Door.Subject(t.Creator),
		CreateTime: timestamppb.New(t.Created), ExpireTime: timestamppb.New(t.Expires),
	}
}

// tokenScopes returns those asked for or, if none were, the creator's own.
func tokenScopes(creator authz.Principal, asked []string) ([]string, error) {
	if len(asked) == 0 && creator.User.Scoped {
		// This leaves at least the scope that the call itself needed.
		asked = slices.DeleteFunc(slices.Clone(authz.Scopes), func(scope string) bool { return !slices.Contains(creator.User.Scopes, scope) })
	}
	for _, scope := range asked {
		if !slices.Contains(authz.Scopes, scope) {
			return nil, fault.InvalidRequest.New("%.80q is not a scope; the scopes are %s", scope, strings.Join(authz.Scopes, ", "))
		}
		if err := creator.RequireScope(scope); err != nil {
			return nil, fault.Within("a token cannot do more than its creator", err)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(asked))), nil
}

func newToken(creator authz.Principal, request *gatewayv1.CreateTokenRequest) (*store.ServiceToken, error) {
	if creator.Token != nil {
		return nil, fault.RoleNeeded.New("a service token cannot create tokens, which could outlive it; a member of the workspace can")
	}
	life := cmp.Or(request.GetTtl().AsDuration(), defaultTokenLife)
	if life < 0 || life > maxTokenLife {
		return nil, fault.InvalidRequest.New("a token's life must be more than nothing and at most %d days", maxTokenLife/day)
	}
	workspace, parentErr := parseParent(request.GetParent())
	scopes, scopesErr := tokenScopes(creator, request.GetScopes())
	now := time.Now()
	t := &store.ServiceToken{
		Workspace: workspace, Name: request.GetTokenId(), Role: cmp.Or(request.GetRole(), authz.UserRole), Scopes: scopes,
		Creator: creator.Account, Created: now, Expires: now.Add(life),
	}
	return t, cmp.Or(parentErr, checkLabel("token", t.Name, maxTokenNameLength), checkRole(t.Role), scopesErr)
}

func (s *accessServer) CreateToken(ctx context.Context, request *gatewayv1.CreateTokenRequest) (*gatewayv1.CreateTokenResponse, error) {
	t, err := newToken(authz.Caller(ctx), request)
	if err != nil {
		return nil, err
	}
	response := &gatewayv1.CreateTokenResponse{Token: s.tokenResource(t)}
	response.Secret, t.Digest = authz.NewSecret()
	return response, s.changeAccess(ctx, func(tx store.Tx, caller authz.Principal) error {
		if t.Role > caller.Role {
			return caller.RequireAdmin("create a token with the admin role")
		}
		if err := tx.DeleteExpiredServiceTokens(t.Workspace, t.Created); err != nil {
			return err
		}
		other, otherErr := tx.ServiceToken(t.Workspace, t.Name)
		own, ownErr := tx.ServiceTokens(t.Workspace, t.Creator, "", maxTokensEach)
		switch err := cmp.Or(otherErr, ownErr); {
		case err != nil:
			return err
		case other != nil:
			return fault.TokenExists.New("token %q already exists; choose another name, or run `openshell token revoke %s`", t.Name, t.Name)
		case len(own) == maxTokensEach:
			return fault.InvalidRequest.New("you have %d tokens in this workspace, which is the limit; revoke some", maxTokensEach)
		}
		s.record(ctx, tx, t.Workspace, "TOKEN_CREATED", fmt.Sprintf("token %s (role %s, scopes %s, until %s) created",
			t.Name, roleNames[t.Role], cmp.Or(strings.Join(t.Scopes, " "), authz.AllScopes), t.Expires.UTC().Format(time.RFC3339)))
		return tx.AddServiceToken(t)
	})
}

func (s *accessServer) ListTokens(ctx context.Context, request *gatewayv1.ListTokensRequest) (*gatewayv1.ListTokensResponse, error) {
	list := request.GetParent() + "/tokens"
	workspace, parentErr := parseParent(request.GetParent())
	size, sizeErr := pageSize(request.GetPageSize(), defaultAccessPage)
	last, tokenErr := parsePageToken(list, request.GetPageToken())
	if err := cmp.Or(parentErr, sizeErr, tokenErr); err != nil {
		return nil, err
	}
	var creator string
	if caller := authz.Caller(ctx); caller.Role != authz.AdminRole {
		creator = caller.Account
	}
	page := &gatewayv1.ListTokensResponse{}
	return page, s.DB.Read(ctx, func(tx store.Tx) error {
		tokens, err := tx.ServiceTokens(workspace, creator, last, size+1)
		if err != nil {
			return err
		}
		if len(tokens) > size {
			tokens, page.NextPageToken = tokens[:size], makePageToken(list, tokens[size-1].Name)
		}
		for _, t := range tokens {
			page.Tokens = append(page.Tokens, s.tokenResource(t))
		}
		return nil
	})
}

func (s *accessServer) RevokeToken(ctx context.Context, request *gatewayv1.RevokeTokenRequest) (*gatewayv1.RevokeTokenResponse, error) {
	parts := strings.Split(request.GetName(), "/")
	if len(parts) != 4 || parts[0] != "workspaces" || parts[2] != "tokens" {
		return nil, fault.InvalidRequest.New("%.160q does not name a token; write workspaces/WORKSPACE/tokens/TOKEN", request.GetName())
	}
	workspace, name := parts[1], parts[3]
	if err := cmp.Or(checkWorkspace(workspace), checkLabel("token", name, maxTokenNameLength)); err != nil {
		return nil, err
	}
	return &gatewayv1.RevokeTokenResponse{}, s.changeAccess(ctx, func(tx store.Tx, caller authz.Principal) error {
		t, err := tx.ServiceToken(workspace, name)
		switch {
		case err != nil:
			return err
		case t == nil:
			return fault.NoToken.New("token %q not found; see `openshell token list`", name)
		case t.Creator != caller.Account && (caller.Token == nil || caller.Token.Digest != t.Digest):
			if err := caller.RequireAdmin("revoke someone else's token"); err != nil {
				return err
			}
		}
		return s.revoke(ctx, tx, t)
	})
}

func (s *accessServer) revoke(ctx context.Context, tx store.Tx, t *store.ServiceToken) error {
	s.record(ctx, tx, t.Workspace, "TOKEN_REVOKED", "token "+t.Name+" of "+s.Door.Subject(t.Creator)+" revoked")
	return tx.DeleteServiceToken(t)
}
