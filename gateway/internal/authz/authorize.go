package authz

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// The roles within a workspace. The greater may do all that the lesser may.
const (
	UserRole  = gatewayv1.WorkspaceRole_WORKSPACE_ROLE_USER
	AdminRole = gatewayv1.WorkspaceRole_WORKSPACE_ROLE_ADMIN
)

var workspaceName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// NeedsRequest reports whether [Door.Authorize] reads a method's request, or a stream's first message.
func NeedsRequest(method string) bool { return len(table[method].fields) > 0 }

// Authorize returns an admitted call's context with the caller's role, or the reason to refuse its request.
func (d *Door) Authorize(ctx context.Context, method string, request any) (context.Context, error) {
	row, caller := table[method], Caller(ctx)
	switch {
	case row.role == anyone || row.role == supervisor || row.role == renewing || row.role == known:
		return ctx, nil
	case !caller.User.Admitted:
		return ctx, fault.RoleNeeded.New("%s may not use this gateway without the role %q; whoever manages your sign-on or certificate can give it", caller.Subject, d.users.UserRole)
	case row.role == owner && d.verifier != nil:
		return ctx, fault.MethodNotAllowed.New("a shared gateway cannot be stopped by a call; its operator stops its process")
	case row.role == owner || row.role == platformAdmin:
		if err := caller.RequirePlatformAdmin("do this"); err != nil {
			return ctx, err
		}
	}
	if err := caller.RequireScope(row.scope); err != nil || len(row.fields) == 0 {
		return ctx, err
	}

	// A client may have held back its command since it was admitted.
	if method == gatewayv1.SandboxService_ExecSandbox_FullMethodName {
		if err := d.recheckCertificate(ctx); err != nil {
			return ctx, err
		}
	}

	name := row.resource(request)
	rest, inWorkspace := strings.CutPrefix(name, "workspaces/")
	caller.Workspace, _, _ = strings.Cut(rest, "/")
	switch {
	case inWorkspace && workspaceName.MatchString(caller.Workspace):
	case caller.User.Admin:
		// The handler knows best what else its request may name.
		return ctx, nil
	case name == "" || name == "global" || inWorkspace && caller.Workspace == store.AllWorkspaces:
		return ctx, caller.RequirePlatformAdmin("act on the whole gateway, or on every workspace at once")
	default:
		return ctx, fault.InvalidRequest.New("%.120q is not in a workspace; start it with workspaces/WORKSPACE, where that is one from `openshell workspace list`", name)
	}
	err := d.DB.Read(ctx, func(tx store.Tx) (err error) {
		if caller.Role, err = caller.RoleNow(tx); err == nil && caller.Role != AdminRole && (row.role == bounded || slices.Contains(choosing, method)) {
			caller.Bounded, err = tx.IsBounded(caller.Workspace)
		}
		return err
	})
	switch {
	case err != nil:
	case caller.Bounded:
		ctx = store.Provided(ctx, caller.stillBounded)
	case row.role == admin || row.role == bounded:
		err = caller.RequireAdmin("do this")
	}
	// Only now, so that nobody can use up the calls of a workspace that is not theirs.
	if err == nil && !caller.User.Admin {
		err = d.count(ctx, caller, method)
	}
	return withCaller(ctx, caller), err
}

// choosing are the methods that any user may call, and in which a boundary lets them ask for more.
var choosing = []string{gatewayv1.SandboxService_CreateSandbox_FullMethodName, gatewayv1.ProviderService_DetachProvider_FullMethodName}

func (p Principal) stillBounded(tx store.Tx) error {
	if bound, err := tx.IsBounded(p.Workspace); bound || err != nil {
		return err
	}
	return fault.RoleNeeded.New("the boundary that let a user of workspace %q choose a policy was deleted just now; try again, or ask an admin", p.Workspace)
}

// revoking are the methods that it takes to find a runaway caller and cut them off.
var revoking = []string{
	gatewayv1.TokenService_ListTokens_FullMethodName, gatewayv1.TokenService_RevokeToken_FullMethodName,
	gatewayv1.WorkspaceService_ListMembers_FullMethodName, gatewayv1.WorkspaceService_RemoveMember_FullMethodName,
}

func (d *Door) count(ctx context.Context, caller Principal, method string) error {
	if caller.Token == nil && slices.Contains(revoking, method) {
		return d.Warden.AllowApart(ctx, caller.Workspace, caller.Account)
	}
	return d.Warden.Allow(ctx, caller.Workspace)
}

// resource returns the name of what a request is about.
func (r row) resource(request any) string {
	message, ok := request.(proto.Message)
	if !ok {
		return ""
	}
	reflected := message.ProtoReflect()
	for _, name := range r.fields {
		if field := reflected.Descriptor().Fields().ByName(name); field != nil && reflected.Has(field) {
			return reflected.Get(field).String()
		}
	}
	return ""
}

// RoleNow returns the caller's role in the request's workspace as of a transaction, or why they have none.
// Only a platform admin learns whether the workspace exists.
func (p Principal) RoleNow(tx store.Tx) (role gatewayv1.WorkspaceRole, err error) {
	if err := expired(p.User.Expires); err != nil {
		return 0, err
	}
	switch {
	case p.User.Admin:
		found, err := tx.Workspace(p.Workspace)
		if err == nil && found == nil {
			err = fault.MissingWorkspace(p.Workspace)
		}
		return AdminRole, err
	case p.Token == nil:
		if role, err = tx.RoleOf(p.Workspace, p.Account); err == nil && role == 0 {
			err = fault.NotAMember.New("%s is not a member of a workspace %q; choose one from `openshell workspace list` with --workspace, "+
				"or ask its admin to run `openshell workspace member add`", p.Subject, p.Workspace)
		}
		return role, err
	case p.Token.Workspace != p.Workspace:
		return 0, fault.NotAMember.New("this service token is only for workspace %q; choose that with --workspace", p.Token.Workspace)
	}
	current, err := tx.ServiceTokenWith(p.Token.Digest)
	if err == nil && current == nil {
		err = errUnknownToken
	}
	return p.Token.Role, err
}

// RequireAdmin refuses all but an admin of the request's workspace. The deed completes "only an admin can".
func (p Principal) RequireAdmin(deed string) error {
	if p.User.Admin || p.Role == AdminRole {
		return nil
	}
	return fault.RoleNeeded.New("only an admin of workspace %q can %s, and %s is a user there; `openshell workspace member list` shows who to ask", p.Workspace, deed, p.Subject)
}

// RequirePlatformAdmin is like [Principal.RequireAdmin].
func (p Principal) RequirePlatformAdmin(deed string) error {
	if p.User.Admin {
		return nil
	}
	return fault.RoleNeeded.New("only a platform admin can %s, and %s is not one; ask the gateway's operator", deed, p.Subject)
}

// RequireScope refuses a credential that is limited to other scopes.
func (p Principal) RequireScope(scope string) error {
	if scope == "" || !p.User.Scoped || slices.Contains(p.User.Scopes, scope) || slices.Contains(p.User.Scopes, AllScopes) {
		return nil
	}
	return fault.ScopeNeeded.New("this needs the scope %s, which your credential lacks; log in with it, or use a token that has it", scope)
}
