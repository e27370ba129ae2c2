package identity

import (
	"slices"
	"testing"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/internal/vaulttest"
)

func TestVaultsTokensAreVerifiedAcrossRotationAndAnOutage(t *testing.T) {
	t.Parallel()
	vault := vaulttest.Start(t)
	provider := vault.OIDC()
	v := newVerifier(t, Config{OIDC: OIDC{Issuer: provider.Issuer, Audience: provider.ClientID, RolesClaim: vaulttest.RolesClaim, KeysTTL: time.Minute}})
	alice := provider.AddUser("alice", "admins", "staff")
	before := alice.Token()
	user, err := v.FromToken(t.Context(), before)
	if err != nil || user.Subject != alice.Subject || user.DisplayName != "alice" || !user.Admin || !slices.Contains(user.Roles, "staff") {
		t.Fatalf("alice is %+v, %v", user, err)
	}
	if user, err := v.FromToken(t.Context(), provider.AddUser("guest").Token()); err != nil || user.Admitted {
		t.Errorf("a user with no role is %+v, %v", user, err)
	}

	provider.RotateKey()
	provider.RotateKey() // Vault publishes each key one turn ahead
	after := alice.Token()
	for _, token := range []string{after, before} {
		if _, err := v.FromToken(t.Context(), token); err != nil {
			t.Errorf("after a rotation: %v", err)
		}
	}

	unseal := vault.Seal()
	if _, err := v.FromToken(t.Context(), after); err != nil {
		t.Errorf("with fresh keys and the issuer away: %v", err)
	}
	v.now = func() time.Time { return time.Now().Add(2 * time.Minute) }
	if _, err := v.FromToken(t.Context(), after); !fault.ServiceFailed.Is(err) {
		t.Errorf("with stale keys and the issuer away: %v", err)
	}
	unseal()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := v.FromToken(t.Context(), after); err == nil {
			break
		} else if !fault.ServiceFailed.Is(err) || time.Now().After(deadline) {
			t.Fatalf("once the issuer is back: %v", err)
		}
	}
}
