package authz

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/gateway/internal/identity"
)

var doors = []*Door{{}, {users: identity.Config{ClientAuthority: "ca"}}, {users: identity.Config{ClientAuthority: "ca", OIDC: identity.OIDC{Issuer: "issuer"}}}}

func TestNoSubjectPassesForAnotherProviders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		door := rapid.SampledFrom(doors).Draw(t, "door")
		account := rapid.StringMatching(`(oidc|mtls):((oidc|mtls|local|service-token|sandbox|x)?:){0,2}[a-z/]{1,4}`).Draw(t, "account")
		// A token, a supervisor and the owner have subjects that Account refuses, so this also keeps people from theirs.
		if back, err := door.Account(door.Subject(account)); back != account || err != nil {
			t.Fatalf("%q is shown as %q, which is read as %q, %v", account, door.Subject(account), back, err)
		}
	})
}

func FuzzAccount(f *testing.F) {
	for _, seed := range []string{"alice", "mtls:alice", "oidc:mtls:alice", "service-token:default/ci", "sandbox:lab", "oidc:", "a\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, subject string) {
		for _, door := range doors {
			if account, err := door.Account(subject); err == nil {
				if back, err := door.Account(door.Subject(account)); back != account || err != nil {
					t.Fatalf("%q is %q, and then %q, %v", subject, account, back, err)
				}
			}
		}
	})
}
