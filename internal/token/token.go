// Package token signs and verifies the JWTs that tie a supervisor to one run of one
// sandbox. The verifier compares the generation with the current one, so a token dies
// with its run. Session tokens also expire, and are renewed.
package token

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/metadata"
)

// Audience says who accepts a token. Neither kind works in the other's place.
type Audience string

const (
	// Session tokens are for a supervisor's calls to the gateway.
	Session Audience = "openshell-gateway"
	// Channel tokens are for a supervisor's calls to its runtime.
	Channel Audience = "openshell-sandbox"
)

const (
	issuer    = "openshell-gateway"
	header    = "authorization"
	scheme    = "Bearer "
	maxLength = 4096
)

// ErrInvalid is wrapped by every refusal. Its text never holds the token.
var ErrInvalid = errors.New("invalid token")

// Subject is one run of one sandbox.
type Subject struct {
	Workspace  string `json:"workspace"`
	SandboxUID string `json:"sandbox_id"`
	Generation int64  `json:"runtime_generation"`
}

type claims struct {
	jwt.RegisteredClaims
	Subject
}

// Sign returns a token for the subject that does not expire.
func Sign(key ed25519.PrivateKey, audience Audience, subject Subject) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, newClaims(audience, subject, time.Now())).SignedString(key)
}

func newClaims(audience Audience, subject Subject, now time.Time) claims {
	return claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer:   issuer,
			Subject:  "spiffe://openshell/sandbox/" + subject.SandboxUID,
			Audience: jwt.ClaimStrings{string(audience)},
			IssuedAt: jwt.NewNumericDate(now),
		},
		Subject: subject,
	}
}

// Verify returns a token's subject. The caller must check that its run is the current one.
func Verify(key ed25519.PublicKey, audience Audience, signed string) (Subject, error) {
	return verify(key, audience, signed)
}

func verify(key ed25519.PublicKey, audience Audience, signed string, options ...jwt.ParserOption) (Subject, error) {
	if len(signed) > maxLength || len(key) != ed25519.PublicKeySize {
		return Subject{}, ErrInvalid
	}
	var c claims
	_, err := jwt.ParseWithClaims(signed, &c, func(*jwt.Token) (any, error) { return key, nil }, append(options,
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}),
		jwt.WithAudience(string(audience)), jwt.WithIssuer(issuer))...)
	if err != nil || c.SandboxUID == "" || c.Generation <= 0 {
		return Subject{}, fmt.Errorf("%w: not issued by this gateway for %s", ErrInvalid, audience)
	}
	return c.Subject, nil
}

// Attach makes a token the only metadata of the calls made with the returned context.
// Whatever ctx carried was meant for another peer, and must not reach this one.
func Attach(ctx context.Context, signed string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs(header, scheme+signed))
}

// AttachWith is [Attach] for calls that have metadata of their own.
func AttachWith(ctx context.Context, signed string, own metadata.MD) context.Context {
	all := own.Copy()
	all.Set(header, scheme+signed)
	return metadata.NewOutgoingContext(ctx, all)
}

// FromCall returns the token of an incoming call, and whether it tried to carry one.
func FromCall(ctx context.Context) (signed string, present bool) {
	values := metadata.ValueFromIncomingContext(ctx, header)
	if len(values) != 1 {
		return "", len(values) > 0
	}
	return strings.TrimPrefix(values[0], scheme), true
}
