package token

import (
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// SignSession returns a session token that names its key, and lasts from now for at least life and less than a second more.
func SignSession(key ed25519.PrivateKey, keyID string, subject Subject, now time.Time, life time.Duration) (string, error) {
	c := newClaims(Session, subject, now)
	c.ExpiresAt = jwt.NewNumericDate(now.Add(life + time.Second - 1))
	unsigned := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	unsigned.Header["kid"] = keyID
	return unsigned.SignedString(key)
}

// VerifySession is [Verify] for what [SignSession] made.
func VerifySession(key ed25519.PublicKey, signed string, now time.Time) (Subject, error) {
	return verify(key, Session, signed, jwt.WithExpirationRequired(), jwt.WithTimeFunc(func() time.Time { return now }))
}

// KeyID returns the id of the key that a token claims to be signed with, which is empty if it names none.
func KeyID(signed string) (string, error) {
	parsed, _, err := peek(signed)
	if err != nil {
		return "", err
	}
	id, _ := parsed.Header["kid"].(string)
	return id, nil
}

// Life returns how long a token claims to last, or zero if it does not say.
func Life(signed string) time.Duration {
	_, c, err := peek(signed)
	if err != nil || c.ExpiresAt == nil || c.IssuedAt == nil {
		return 0
	}
	return max(0, c.ExpiresAt.Sub(c.IssuedAt.Time))
}

// peek reads a token without checking it.
func peek(signed string) (*jwt.Token, *claims, error) {
	if len(signed) > maxLength {
		return nil, nil, ErrInvalid
	}
	var c claims
	parsed, _, err := jwt.NewParser().ParseUnverified(signed, &c)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: not a JWT", ErrInvalid)
	}
	return parsed, &c, nil
}
