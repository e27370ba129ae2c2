// Package identity verifies what people show to a shared gateway: an OIDC token or a client certificate.
package identity

import (
	"context"
	"crypto/x509"
	"errors"
	"time"
)

// Config must have an issuer, a client authority, or both.
type Config struct {
	OIDC OIDC
	// ClientAuthority is a PEM file with what signs users' certificates. It is read again when it changes.
	ClientAuthority string
	// AdminRole makes a platform admin, and UserRole lets a person in at all. They are found in a token's
	// roles claim, or a certificate's organisational units. If both are empty, every user is a platform admin.
	AdminRole, UserRole string
}

// OIDC is unused if it has no issuer.
type OIDC struct {
	Issuer, Audience string
	// RolesClaim and ScopesClaim are dotted paths. Without a ScopesClaim, scopes are not checked.
	RolesClaim, ScopesClaim string
	// KeysTTL is how long the issuer's keys are used before they are fetched again.
	KeysTTL time.Duration
	// Authority is a PEM file with what signs the issuer's certificate. Empty means the system's roots.
	Authority string
}

// User is a verified person or program.
type User struct {
	Subject, DisplayName string
	// Provider is oidc or mtls.
	Provider      string
	Roles, Scopes []string
	// Scoped means that only Scopes may be used.
	Scoped bool
	// Admitted users have the user role or the admin role.
	Admitted, Admin bool
	Expires         time.Time
}

// Verifier is safe for concurrent use. Its errors are of the kind [fault.Unauthenticated] or, while the issuer is away, [fault.ServiceFailed].
type Verifier struct{}

// New checks the configuration. The issuer need not answer yet.
func New(Config) (*Verifier, error) { return &Verifier{}, nil }

// FromToken verifies a bearer token.
func (v *Verifier) FromToken(context.Context, string) (User, error) {
	return User{}, errors.ErrUnsupported
}

// FromCertificate verifies the chain of a client that has proved that it holds the first one's key.
func (v *Verifier) FromCertificate([]*x509.Certificate) (User, error) {
	return User{}, errors.ErrUnsupported
}
