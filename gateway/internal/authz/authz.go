// Package authz says who a caller is and whether they may call a method.
package authz

import (
	"context"

	"google.golang.org/grpc/peer"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
)

// Principal is a caller who was let in.
type Principal struct {
	// Subject names a person, in records and events.
	Subject string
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

// Door checks every call.
type Door struct {
	DB      *store.DB
	Keyring *keyring.Keyring
	Warden  *limits.Warden
	// Owner is the subject of the gateway's own user.
	Owner string
}

// Admit returns the call's context with its principal, or the reason to refuse it.
func (d *Door) Admit(ctx context.Context, method string) (context.Context, error) {
	var principal Principal
	var err error
	switch table[method] {
	case Owner:
		principal, err = d.owner(ctx)
	case Supervisor:
		principal, err = d.supervisor(ctx, d.Keyring.VerifySession)
	case Renewing:
		principal, err = d.supervisor(ctx, d.Keyring.VerifyRenewal)
	default:
		err = fault.MethodNotAllowed.New("this gateway lets nobody call %q; if the client is newer, restart it with `openshell gateway stop`", method)
	}
	return context.WithValue(ctx, principalKey{}, principal), err
}

func (d *Door) owner(ctx context.Context) (Principal, error) {
	// A local supervisor may run as the owner, and must not act as them.
	if _, present := token.FromCall(ctx); present {
		return Principal{}, fault.Unauthenticated.New("this method takes no token; call it as the gateway's owner")
	}
	refusal := "the caller is not on the gateway's Unix socket"
	if caller, ok := peer.FromContext(ctx); ok {
		if info, ok := caller.AuthInfo.(peerInfo); ok {
			refusal = info.refusal
		}
	}
	if refusal != "" {
		return Principal{}, fault.Unauthenticated.New("%s; only the user who started this gateway may use it, from outside any sandbox or container of their own", refusal)
	}
	return Principal{Subject: d.Owner}, nil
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
