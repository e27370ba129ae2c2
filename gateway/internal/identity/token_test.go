package identity

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/openshell/openshell/gateway/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newVerifier(t testing.TB, config Config) *Verifier {
	t.Helper()
	config.AdminRole, config.UserRole = "admins", "users"
	v, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	if v.keys != nil {
		v.keys.pause = 0
	}
	return v
}

// issuer publishes what a test tells it to, and signs what no real one would.
type issuer struct {
	*httptest.Server
	keys    atomic.Pointer[[]any]
	fetches atomic.Int32
}

func newIssuer(t testing.TB, keys ...any) (*issuer, *Verifier) {
	i := new(issuer)
	i.keys.Store(&keys)
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			i.fetches.Add(1)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"issuer": i.URL, "jwks_uri": i.URL + "/keys", "keys": *i.keys.Load()})
	}))
	t.Cleanup(i.Close)
	return i, newVerifier(t, Config{OIDC: OIDC{Issuer: i.URL, Audience: "gateway", RolesClaim: "realm.roles", ScopesClaim: "scope"}})
}

type claims = map[string]any

func (i *issuer) sign(algorithm jose.SignatureAlgorithm, id string, key any, changes claims) string {
	all := claims{"iss": i.URL, "aud": "gateway", "sub": "alice", "exp": time.Now().Add(24 * time.Hour).Unix()}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, new(jose.SignerOptions).WithHeader("kid", id)))
	return must(must(signer.Sign(must(json.Marshal(all)))).CompactSerialize())
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func public(id string, key crypto.Signer) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Key: key.Public()}
}

func TestATokenNeedsItsIssuerAudienceEndAndSubject(t *testing.T) {
	key := newKey()
	i, v := newIssuer(t, public("k", key))
	good := claims{"aud": []string{"other", "gateway"}, "realm": claims{"roles": []string{"users"}}, "scope": "openid sandbox:read", "email": "a\x1b@example.com"}
	user, err := v.FromToken(t.Context(), i.sign(jose.EdDSA, "k", key, good))
	if err != nil || !user.Admitted || user.Admin || !user.Scoped || !slices.Equal(user.Scopes, []string{"openid", "sandbox:read"}) || strings.Contains(user.DisplayName, "\x1b") {
		t.Errorf("got %+v, %v", user, err)
	}
	for _, bad := range []claims{
		{"iss": nil}, {"iss": i.URL + "/"}, {"aud": nil}, {"aud": "other"}, {"aud": claims{"gateway": 1}},
		{"exp": nil}, {"exp": "never"}, {"exp": time.Now().Unix() - 1}, {"nbf": time.Now().Unix() + 3600}, {"nbf": "soon"},
		{"sub": nil}, {"sub": 7}, {"sub": "a\nb"}, {"sub": strings.Repeat("a", maxSubject+1)}, {"padding": strings.Repeat("a", maxToken)},
	} {
		if _, err := v.FromToken(t.Context(), i.sign(jose.EdDSA, "k", key, bad)); !fault.Unauthenticated.Is(err) {
			t.Errorf("%.80v: %v", bad, err)
		}
	}
}

func TestTheKeyPicksTheAlgorithm(t *testing.T) {
	strong, weak := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 1024))
	p256, p384 := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	secret := []byte(strings.Repeat("s", 32))
	i, v := newIssuer(t, claims{"kty": "future"}, public("rsa", strong), public("weak", weak), public("p256", p256), public("p384", p384),
		jose.JSONWebKey{KeyID: "rs256", Key: strong.Public(), Algorithm: "RS256"},
		jose.JSONWebKey{KeyID: "enc", Key: strong.Public(), Use: "enc"},
		jose.JSONWebKey{KeyID: "secret", Key: secret})
	for _, c := range []struct {
		algorithm jose.SignatureAlgorithm
		id        string
		key       any
		good      bool
	}{
		{jose.RS512, "rsa", strong, true}, {jose.PS256, "rsa", strong, true}, {jose.RS256, "rs256", strong, true},
		{jose.ES256, "p256", p256, true}, {jose.ES384, "p384", p384, true}, {jose.ES256, "", p256, true},
		{jose.PS256, "rs256", strong, false}, {jose.RS256, "weak", weak, false}, {jose.RS256, "enc", strong, false},
		{jose.ES256, "rsa", p256, false}, {jose.EdDSA, "", newKey(), false}, {jose.HS256, "secret", secret, false},
		{jose.HS256, "rsa", must(x509.MarshalPKIXPublicKey(strong.Public())), false},
	} {
		if _, err := v.FromToken(t.Context(), i.sign(c.algorithm, c.id, c.key, nil)); c.good != (err == nil) || !c.good && !fault.Unauthenticated.Is(err) {
			t.Errorf("%s with key %q: %v", c.algorithm, c.id, err)
		}
	}
	own, other := strings.Split(i.sign(jose.ES256, "p256", p256, nil), "."), strings.Split(i.sign(jose.ES256, "p256", p256, claims{"sub": "root"}), ".")
	for _, token := range []string{own[0] + "." + other[1] + "." + own[2], base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + own[1] + "."} {
		if _, err := v.FromToken(t.Context(), token); !fault.Unauthenticated.Is(err) {
			t.Errorf("%s: %v", token, err)
		}
	}
}

func TestAWithdrawnKeyEndsWithTheKeysTTL(t *testing.T) {
	key := newKey()
	i, v := newIssuer(t, public("old", key))
	token := i.sign(jose.EdDSA, "old", key, nil)
	for range 2 {
		if _, err := v.FromToken(t.Context(), token); err != nil || i.fetches.Load() != 1 {
			t.Fatalf("%v, after %d fetches", err, i.fetches.Load())
		}
		i.keys.Store(&[]any{public("new", newKey())})
	}
	v.now = func() time.Time { return time.Now().Add(defaultKeysTTL) }
	if _, err := v.FromToken(t.Context(), token); !fault.Unauthenticated.Is(err) {
		t.Error(err)
	}
}

func TestUnknownKeysAreFetchedAtMostOnceASecond(t *testing.T) {
	t.Parallel()
	old, next := newKey(), newKey()
	i, v := newIssuer(t, public("old", old))
	v.keys.pause = fetchPause
	began := time.Now()
	must(v.FromToken(t.Context(), i.sign(jose.EdDSA, "old", old, nil)))
	i.keys.Store(&[]any{public("next", next)})
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if _, err := v.FromToken(t.Context(), i.sign(jose.EdDSA, rand.Text(), next, nil)); !fault.Unauthenticated.Is(err) {
				t.Error(err)
			}
		})
	}
	if _, err := v.FromToken(t.Context(), i.sign(jose.EdDSA, "next", next, nil)); err != nil {
		t.Errorf("a key that is new since the last fetch: %v", err)
	}
	callers.Wait()
	if fetches, allowed := int(i.fetches.Load()), 1+int(time.Since(began)/fetchPause); fetches > allowed {
		t.Errorf("%d fetches, of %d allowed", fetches, allowed)
	}
}

func TestAnIssuerThatIsAwayRefusesNobodyForGood(t *testing.T) {
	key := newKey()
	i, v := newIssuer(t, public("k", key))
	known := i.sign(jose.EdDSA, "k", key, nil)
	must(v.FromToken(t.Context(), known))
	i.Close()
	if _, err := v.FromToken(t.Context(), i.sign(jose.EdDSA, "new", newKey(), nil)); !fault.ServiceFailed.Is(err) {
		t.Errorf("an unknown key: %v", err)
	}
	if _, err := v.FromToken(t.Context(), known); err != nil {
		t.Errorf("a known key: %v", err)
	}
}

func TestAConfigurationThatWouldLetAnyoneInIsRefused(t *testing.T) {
	sso := OIDC{Issuer: "https://sso.example.com", Audience: "gateway"}
	must(New(Config{OIDC: sso}))
	for _, config := range []Config{
		{}, {OIDC: sso, UserRole: "users"}, {OIDC: sso, AdminRole: "admins", UserRole: "users"}, {ClientAuthority: "absent.pem"},
		{OIDC: OIDC{Issuer: sso.Issuer}}, {OIDC: OIDC{Issuer: "http://sso.example.com", Audience: "gateway"}},
	} {
		if _, err := New(config); err == nil {
			t.Errorf("%+v is accepted", config)
		}
	}
}

func FuzzFromToken(f *testing.F) {
	i, v := newIssuer(f, public("k", newKey()))
	f.Add(i.sign(jose.EdDSA, "k", newKey(), nil))
	f.Add("..")
	f.Fuzz(func(t *testing.T, token string) {
		if user, err := v.FromToken(t.Context(), token); !fault.Unauthenticated.Is(err) {
			t.Errorf("got %+v, %v", user, err)
		}
	})
}
