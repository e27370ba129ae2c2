package token

import (
	"crypto/ed25519"
	"errors"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/metadata"
)

func TestVerify(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	subject := Subject{Workspace: "default", SandboxUID: "a1", Generation: 3}
	sign := func(key ed25519.PrivateKey, audience Audience) string {
		signed, err := Sign(key, audience, subject)
		if err != nil {
			t.Fatal(err)
		}
		return signed
	}
	if got, err := Verify(public, Session, sign(private, Session)); err != nil || got != subject {
		t.Fatalf("got %+v, %v", got, err)
	}

	forged := claims{jwt.RegisteredClaims{Issuer: issuer, Audience: jwt.ClaimStrings{string(Session)}}, subject}
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, forged).SignedString(jwt.UnsafeAllowNoneSignatureType)
	keyedByPublicKey, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, forged).SignedString([]byte(public))
	for name, signed := range map[string]string{
		"other audience": sign(private, Channel),
		"other key":      sign(stranger, Session),
		"unsigned":       unsigned,
		"HMAC":           keyedByPublicKey,
		"oversized":      strings.Repeat("a", maxLength+1),
	} {
		_, err := Verify(public, Session, signed)
		if !errors.Is(err, ErrInvalid) || strings.Contains(err.Error(), signed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnePeersTokenNeverReachesAnother(t *testing.T) {
	sent, _ := metadata.FromOutgoingContext(Attach(Attach(t.Context(), "for the gateway"), "for the runtime"))
	if got, _ := FromCall(metadata.NewIncomingContext(t.Context(), sent)); got != "for the runtime" {
		t.Errorf("sent %v", sent)
	}
}
