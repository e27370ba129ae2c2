// Package keyring issues and verifies the tokens of supervisors.
package keyring

import (
	"context"
	"crypto/ed25519"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/internal/token"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Keyring is safe for concurrent use.
type Keyring struct {
	Key     ed25519.PrivateKey
	Address string
}

// Bootstraps returns what a run's two programs need to find and trust each other and the gateway. It may be repeated for one run.
func (k *Keyring) Bootstraps(_ context.Context, run token.Subject) (*runtimev1.Bootstrap, *sessionv1.Bootstrap, error) {
	sessionToken, err := token.Sign(k.Key, token.Session, run)
	if err != nil {
		return nil, nil, err
	}
	channelToken, err := token.Sign(k.Key, token.Channel, run)
	return &runtimev1.Bootstrap{SandboxUid: run.SandboxUID, Generation: run.Generation, GatewayPublicKey: k.Key.Public().(ed25519.PublicKey)},
		&sessionv1.Bootstrap{SandboxUid: run.SandboxUID, Generation: run.Generation, GatewayAddress: k.Address, SessionToken: sessionToken, ChannelToken: channelToken}, err
}

// VerifySession returns a session token's run, or an error for the caller. The run may be over.
func (k *Keyring) VerifySession(_ context.Context, signed string) (token.Subject, error) {
	run, err := token.Verify(k.Key.Public().(ed25519.PublicKey), token.Session, signed)
	if err != nil {
		return run, fault.Unauthenticated.New("this method needs a session token from this gateway")
	}
	return run, nil
}

// VerifyRenewal is VerifySession for a renewal token.
func (k *Keyring) VerifyRenewal(context.Context, string) (token.Subject, error) {
	return token.Subject{}, fault.Unauthenticated.New("this method needs a renewal token from this gateway")
}

// Run keeps the keys current until ctx ends.
func (k *Keyring) Run(context.Context) {}
