package api

import (
	"cmp"
	"context"
	"fmt"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const maxMembers = 10_000

var roleNames = map[gatewayv1.WorkspaceRole]string{authz.UserRole: "user", authz.AdminRole: "admin"}

func checkRole(role gatewayv1.WorkspaceRole) error {
	if roleNames[role] == "" {
		return fault.InvalidRequest.New("the role must be user or admin")
	}
	return nil
}

func (c Config) memberResource(m store.Member) *gatewayv1.Member {
	return &gatewayv1.Member{Workspace: "workspaces/" + m.Workspace, Subject: c.Door.Subject(m.Account), Role: m.Role}
}

// changeAccess reads the caller's role again, or one who has just been removed could let themselves back in.
func (s *accessServer) changeAccess(ctx context.Context, change func(store.Tx, authz.Principal) error) error {
	return s.DB.WriteSynced(ctx, func(tx store.Tx) (err error) {
		caller := authz.Caller(ctx)
		if caller.Role, err = caller.RoleNow(tx); err != nil {
			return err
		}
		return change(tx, caller)
	})
}

func (s *accessServer) AddMember(ctx context.Context, request *gatewayv1.AddMemberRequest) (*gatewayv1.Member, error) {
	workspace, parentErr := parseParent(request.GetParent())
	account, subjectErr := s.Door.Account(request.GetSubject())
	if err := cmp.Or(parentErr, subjectErr, checkRole(request.GetRole())); err != nil {
		return nil, err
	}
	member := store.Member{Workspace: workspace, Account: account, Role: request.GetRole()}
	resource := s.memberResource(member)
	return resource, s.changeAccess(ctx, func(tx store.Tx, caller authz.Principal) error {
		refusal := caller.RequireAdmin("add a member")
		if member.Role == authz.AdminRole {
			refusal = caller.RequirePlatformAdmin("name a workspace's admins")
		}
		held, roleErr := tx.RoleOf(workspace, account)
		count, countErr := tx.CountMembers(workspace)
		switch err := cmp.Or(refusal, roleErr, countErr); {
		case err != nil:
			return err
		case held != 0:
			return fault.MemberExists.New("%s is already a member of workspace %q, as %s; to change the role, remove them and add them again", resource.GetSubject(), workspace, roleNames[held])
		case count >= maxMembers:
			return fault.InvalidRequest.New("a workspace has at most %d members; remove some", maxMembers)
		}
		s.record(ctx, tx, workspace, "MEMBER_ADDED", fmt.Sprintf("member %s added to workspace %s as %s", resource.GetSubject(), workspace, roleNames[member.Role]))
		return tx.AddMember(member)
	})
}

func (s *accessServer) RemoveMember(ctx context.Context, request *gatewayv1.RemoveMemberRequest) (*gatewayv1.RemoveMemberResponse, error) {
	workspace, parentErr := parseParent(request.GetParent())
	account, subjectErr := s.Door.Account(request.GetSubject())
	if err := cmp.Or(parentErr, subjectErr); err != nil {
		return nil, err
	}
	subject := s.Door.Subject(account)
	return &gatewayv1.RemoveMemberResponse{}, s.changeAccess(ctx, func(tx store.Tx, caller authz.Principal) error {
		held, roleErr := tx.RoleOf(workspace, account)
		tokens, tokensErr := tx.ServiceTokens(workspace, account, "", maxTokensEach)
		if err := cmp.Or(caller.RequireAdmin("remove a member"), roleErr, tokensErr); err != nil {
			return err
		}
		if held == 0 {
			return fault.NoMember.New("%s is not a member of workspace %q; see `openshell workspace member list`", subject, workspace)
		}
		s.record(ctx, tx, workspace, "MEMBER_REMOVED", fmt.Sprintf("member %s removed from workspace %s", subject, workspace))
		for _, t := range tokens {
			if err := s.revoke(ctx, tx, t); err != nil {
				return err
			}
		}
		return tx.RemoveMember(workspace, account)
	})
}

func (s *accessServer) ListMembers(ctx context.Context, request *gatewayv1.ListMembersRequest) (*gatewayv1.ListMembersResponse, error) {
	list := request.GetParent() + "/members"
	workspace, parentErr := parseParent(request.GetParent())
	size, sizeErr := pageSize(request.GetPageSize(), defaultAccessPage)
	last, tokenErr := parsePageToken(list, request.GetPageToken())
	if err := cmp.Or(parentErr, sizeErr, tokenErr); err != nil {
		return nil, err
	}
	page := &gatewayv1.ListMembersResponse{}
	return page, s.DB.Read(ctx, func(tx store.Tx) error {
		members, err := tx.Members(workspace, last, size+1)
		if len(members) > size {
			members, page.NextPageToken = members[:size], makePageToken(list, members[size-1].Account)
		}
		for _, m := range members {
			page.Members = append(page.Members, s.memberResource(m))
		}
		return err
	})
}

func (s *server) GetIdentity(ctx context.Context, _ *gatewayv1.GetIdentityRequest) (*gatewayv1.Identity, error) {
	caller := authz.Caller(ctx)
	who := &gatewayv1.Identity{
		Subject: caller.Subject, DisplayName: cmp.Or(caller.User.DisplayName, caller.Subject), Provider: caller.User.Provider,
		Roles: caller.User.Roles, Scopes: caller.User.Scopes, PlatformAdmin: caller.User.Admin, ExpireTime: providers.Timestamp(caller.User.Expires),
	}
	if t := caller.Token; t != nil {
		who.Memberships = []*gatewayv1.Member{s.memberResource(store.Member{Workspace: t.Workspace, Account: caller.Account, Role: t.Role})}
		return who, nil
	}
	return who, s.DB.Read(ctx, func(tx store.Tx) error {
		members, err := tx.Memberships(caller.Account, maxPageSize)
		for _, m := range members {
			who.Memberships = append(who.Memberships, s.memberResource(m))
		}
		return err
	})
}
