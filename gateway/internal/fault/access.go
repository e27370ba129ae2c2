package fault

import "google.golang.org/grpc/codes"

// The kinds of error about workspaces, and who may do what in them.
var (
	NotAMember      = Kind{codes.PermissionDenied, "NOT_A_MEMBER"}
	RoleNeeded      = Kind{codes.PermissionDenied, "ROLE_REQUIRED"}
	ScopeNeeded     = Kind{codes.PermissionDenied, "SCOPE_REQUIRED"}
	NoMember        = Kind{codes.NotFound, "MEMBER_NOT_FOUND"}
	NoToken         = Kind{codes.NotFound, "TOKEN_NOT_FOUND"}
	WorkspaceExists = Kind{codes.AlreadyExists, "WORKSPACE_EXISTS"}
	MemberExists    = Kind{codes.AlreadyExists, "MEMBER_EXISTS"}
	TokenExists     = Kind{codes.AlreadyExists, "TOKEN_EXISTS"}
)

// MissingWorkspace is only for a caller who may know which workspaces there are.
func MissingWorkspace(name string) error {
	return NoWorkspace.New("workspace %.80q not found; see `openshell workspace list`", name)
}
