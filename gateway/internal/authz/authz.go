// Package authz says who a caller is and whether they may call a method.
//
// A call passes [Door.Admit], which checks its credential, and then [Door.Authorize], which checks
// its request against the method's row. One that lasts is held to both by [Door.Watch].
package authz

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/identity"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Door checks every call.
type Door struct {
	DB      *store.DB
	Keyring *keyring.Keyring
	Warden  *limits.Warden
	// Owner is the subject of a local gateway's own user.
	Owner string

	// verifier is nil on a local gateway.
	verifier *identity.Verifier
	users    identity.Config
}

// Share makes this the door of a gateway for other people, which has no owner.
func (d *Door) Share(users identity.Config) (err error) {
	if users.OIDC.Issuer == "" && users.ClientAuthority == "" {
		return errors.New("a shared gateway never serves without authentication; give it an OIDC issuer, an authority for client certificates, or both")
	}
	d.users = users
	d.verifier, err = identity.New(users)
	return err
}

// Describe fills in the ways in.
func (d *Door) Describe(info *gatewayv1.GatewayInfo) {
	var ways []string
	if d.verifier == nil {
		ways = append(ways, byPeer)
	}
	if d.users.OIDC.Issuer != "" {
		ways = append(ways, byOIDC)
	}
	if d.users.ClientAuthority != "" {
		ways = append(ways, byCertificate)
	}
	ways = append(ways, byServiceToken)
	info.Authentication, info.OidcIssuer = ways, d.users.OIDC.Issuer
}

// Admit returns the call's context with its principal, or the reason to refuse it.
func (d *Door) Admit(ctx context.Context, method string) (context.Context, error) {
	var principal Principal
	var err error
	switch role := table[method].role; {
	case role == 0:
		err = fault.MethodNotAllowed.New("this gateway lets nobody call %.200q; if the client is newer, %s", method, d.upgrade())
	case role == supervisor:
		principal, err = d.supervisor(ctx, d.Keyring.VerifySession)
	case role == renewing:
		principal, err = d.supervisor(ctx, d.Keyring.VerifyRenewal)
	case d.verifier == nil:
		principal, err = d.owner(ctx)
	case role != anyone:
		principal, err = d.user(ctx)
	}
	return withCaller(ctx, principal), err
}

func (d *Door) upgrade() string {
	if d.verifier == nil {
		return "restart it with `openshell gateway stop`"
	}
	return "ask its operator to upgrade it"
}

func peerOf(ctx context.Context) peerInfo {
	if caller, ok := peer.FromContext(ctx); ok {
		if info, ok := caller.AuthInfo.(peerInfo); ok {
			return info
		}
	}
	return peerInfo{refusal: notOnSocket}
}

func (d *Door) owner(ctx context.Context) (Principal, error) {
	// A local supervisor may run as the owner, and must not act as them.
	bearer, present := token.FromCall(ctx)
	if present && !isServiceToken(bearer) {
		return Principal{}, fault.Unauthenticated.New("this method takes no token but a service token; call it as the gateway's owner")
	}
	if refusal := peerOf(ctx).refusal; refusal != "" {
		return Principal{}, fault.Unauthenticated.New("%s; only the user who started this gateway may use it, from outside any sandbox or container of their own", refusal)
	}
	if present {
		return d.serviceToken(ctx, bearer)
	}
	return Principal{Subject: d.Owner, Account: byPeer + ":" + d.Owner, User: identity.User{Provider: byPeer, Admitted: true, Admin: true}}, nil
}

// user never falls back from a token that fails to a certificate: the caller would act as someone they did not mean to.
func (d *Door) user(ctx context.Context) (Principal, error) {
	var user identity.User
	var err error
	bearer, present := token.FromCall(ctx)
	switch chain := peerOf(ctx).chain; {
	case isServiceToken(bearer):
		return d.serviceToken(ctx, bearer)
	case present && d.users.OIDC.Issuer == "":
		err = fault.Unauthenticated.New("that is not a service token, and this gateway has no single sign-on; use a client certificate, or a token from `openshell token create`")
	case present:
		user, err = d.verifier.FromToken(ctx, bearer)
	case len(chain) > 0 && d.users.ClientAuthority != "":
		user, err = d.verifier.FromCertificate(chain)
	case d.users.OIDC.Issuer != "":
		err = fault.Unauthenticated.New("this gateway needs to know who you are; run `openshell gateway login`, or use a service token")
	default:
		err = fault.Unauthenticated.New("this gateway needs to know who you are; use a client certificate or a service token")
	}
	if err != nil {
		return Principal{}, err
	}
	if !validSubject(user.Subject) {
		return Principal{}, fault.Unauthenticated.New("your subject is empty, over %d bytes long or holds control characters; ask for another credential", maxSubjectBytes)
	}
	account := user.Provider + ":" + user.Subject
	return Principal{Subject: d.Subject(account), Account: account, User: user}, nil
}

func (d *Door) supervisor(ctx context.Context, verify func(context.Context, string) (token.Subject, error)) (Principal, error) {
	signed, _ := token.FromCall(ctx)
	run, err := verify(ctx, signed)
	if err != nil {
		return Principal{}, err
	}
	name, current, err := d.DB.IsCurrent(ctx, run)
	if err != nil {
		return Principal{}, err
	}
	if !current {
		return Principal{}, RunOver(run)
	}
	return Principal{Run: run, SandboxName: name}, nil
}

// RunOver is the answer that makes a supervisor end its workload.
func RunOver(run token.Subject) error {
	return fault.Unauthenticated.New("generation %d of this sandbox is over", run.Generation)
}

func expired(at time.Time) error {
	if at.IsZero() || time.Now().Before(at) {
		return nil
	}
	return fault.Unauthenticated.New("your credential expired at %s; log in again, or use a new one", at.UTC().Format(time.RFC3339))
}
