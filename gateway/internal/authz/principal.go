package authz

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/identity"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// The providers of identities.
const (
	byPeer         = "local"
	byOIDC         = "oidc"
	byCertificate  = "mtls"
	byServiceToken = "service-token"
)

const maxSubjectBytes = 512

// Principal is a caller who was let in.
type Principal struct {
	// Subject names a person or a service token, in records and events.
	Subject string
	// Account is PROVIDER:SUBJECT. Unlike Subject, it does not depend on which providers the gateway has.
	Account string
	// User is what the credential says. Its Admin is a platform admin.
	User identity.User
	// Token is set for a service token.
	Token *store.ServiceToken

	// Workspace is the one that the request is about, if any, and Role is the caller's in it. A stream's handler sees neither.
	Workspace string
	Role      gatewayv1.WorkspaceRole
	// Bounded lets a user choose a policy, since a boundary binds the workspace. The call's writes fail once none does.
	Bounded bool

	// Run and SandboxName are set for a supervisor, which can speak for nothing else.
	Run         token.Subject
	SandboxName string
}

type principalKey struct{}

// Caller returns the principal of a call that passed [Door.Admit].
func Caller(ctx context.Context) Principal {
	principal, _ := ctx.Value(principalKey{}).(Principal)
	return principal
}

func withCaller(ctx context.Context, principal Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, principal)
}

// mainProvider is the one whose subjects are written without a prefix.
func (d *Door) mainProvider() string {
	if d.users.OIDC.Issuer == "" && d.users.ClientAuthority != "" {
		return byCertificate
	}
	return byOIDC
}

// hasPrefix also covers sandbox:, which is how events name a supervisor.
func hasPrefix(subject string) bool {
	prefix, _, found := strings.Cut(subject, ":")
	return found && slices.Contains([]string{byPeer, byOIDC, byCertificate, byServiceToken, "sandbox"}, prefix)
}

// Subject returns how people write an account. On a shared gateway, no two accounts give the same.
func (d *Door) Subject(account string) string {
	if d.Owner != "" && account == byPeer+":"+d.Owner {
		return d.Owner
	}
	if bare, ok := strings.CutPrefix(account, d.mainProvider()+":"); ok && !hasPrefix(bare) {
		return bare
	}
	return account
}

// Account is the reverse of [Door.Subject], for those who can be members.
func (d *Door) Account(subject string) (string, error) {
	provider, bare := d.mainProvider(), subject
	if hasPrefix(subject) {
		provider, bare, _ = strings.Cut(subject, ":")
	}
	switch {
	case !validSubject(bare):
		return "", fault.InvalidRequest.New("%.80q cannot be a subject; give the one that `openshell whoami` shows to that person", subject)
	case provider != byOIDC && provider != byCertificate:
		return "", fault.InvalidRequest.New("%.80q cannot be a member; only someone who logs in or has a certificate can, and a service token has its own role", subject)
	}
	return provider + ":" + bare, nil
}

func validSubject(subject string) bool {
	return subject != "" && len(subject) <= maxSubjectBytes && utf8.ValidString(subject) && !strings.ContainsFunc(subject, unicode.IsControl)
}
