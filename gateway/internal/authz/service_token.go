package authz

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/identity"
	"github.com/openshell/openshell/gateway/internal/store"
)

// secretPrefix tells a service token from a JWT, to the door and to a scanner for leaked secrets.
const secretPrefix = "osh1_"

var errUnknownToken = fault.Unauthenticated.New("this service token is revoked, has expired, or is not from this gateway; get another with `openshell token create`")

// NewSecret returns a service token's secret, and the digest to store. With 256 random bits, it needs no slow hash.
func NewSecret() (secret, digest string) {
	secret = secretPrefix + strings.ToLower(rand.Text()+rand.Text())
	return secret, digestOf(secret)
}

func digestOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return "sha256:" + hex.EncodeToString(sum[:])
}

func isServiceToken(bearer string) bool { return strings.HasPrefix(bearer, secretPrefix) }

func (d *Door) serviceToken(ctx context.Context, secret string) (Principal, error) {
	var found *store.ServiceToken
	err := d.DB.Read(ctx, func(tx store.Tx) (err error) {
		found, err = tx.ServiceTokenWith(digestOf(secret))
		return err
	})
	if err != nil {
		return Principal{}, err
	}
	if found == nil {
		return Principal{}, errUnknownToken
	}
	if err := expired(found.Expires); err != nil {
		return Principal{}, err
	}
	account := byServiceToken + ":" + found.Workspace + "/" + found.Name
	return Principal{Subject: account, Account: account, Token: found, User: identity.User{
		DisplayName: found.Name, Provider: byServiceToken, Scopes: found.Scopes, Scoped: len(found.Scopes) > 0, Admitted: true, Expires: found.Expires,
	}}, nil
}
