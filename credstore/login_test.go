package credstore

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/internal/vaulttest"
)

// leastPolicy is the one that the manual gives.
const leastPolicy = `
path "secret/data/openshell/*"     { capabilities = ["create", "read"] }
path "secret/metadata/openshell/*" { capabilities = ["delete"] }`

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for ticks, deadline := time.Tick(50*time.Millisecond), time.After(time.Minute); !holds(); {
		select {
		case <-ticks:
		case <-deadline:
			t.Fatal("gave up waiting")
		}
	}
}

func loginStore(t *testing.T, server *vaulttest.Server, auth, role, proof string) store {
	server.Write("sys/policies/acl/openshell", "policy", leastPolicy)
	path := filepath.Join(t.TempDir(), "proof")
	check(t, os.WriteFile(path, []byte(proof), 0o600))
	env := onVault(server, backendKV)
	maps.Copy(env, map[string]string{"VAULT_AUTH": auth, "VAULT_ROLE": role, "VAULT_SECRET_FILE": path})
	return start(t, t.TempDir(), env)
}

func TestTokenIsRenewedWhileIdle(t *testing.T) {
	server := vaulttest.Start(t)
	token := server.Write("auth/token/create", "policies", "openshell", "ttl", "6s").Auth.ClientToken
	// This one is as old, and nobody renews it.
	witness := server.Write("auth/token/create", "ttl", "7s").Auth.ClientToken
	s := loginStore(t, server, "token", "", token)
	eventually(t, func() bool {
		_, err := server.Auth().Token().Lookup(witness)
		return err != nil
	})
	check(t, s.create("a/1", value))
	check(t, s.delete("a/1"))
}

func TestAppRoleLogsInAgainWhenItsTokenIsRevoked(t *testing.T) {
	server := vaulttest.Start(t)
	server.Write("sys/auth/approle", "type", "approle")
	server.Write("auth/approle/role/gateway", "token_policies", "openshell", "role_id", "gateway")
	secretID := server.Write("auth/approle/role/gateway/secret-id").Data["secret_id"].(string)

	fails(t, loginStore(t, server, "approle", "gateway", "hunter2").get("a/1"), codes.FailedPrecondition, "refused the approle login")
	s := loginStore(t, server, "approle", "gateway", secretID)
	check(t, s.create("a/1", value))
	server.Write("sys/leases/revoke-prefix/auth/approle", "sync", "true")
	check(t, s.get("a/1"))
}

// Vault is real; the cluster that it asks about the token is a stand-in.
func TestKubernetesLogin(t *testing.T) {
	const account = "system:serviceaccount:agents:gateway"
	sign := func() string {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		check(t, err)
		signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"sub": account, "aud": []string{"vault"}, "kubernetes.io": map[string]any{
			"namespace": "agents", "serviceaccount": map[string]string{"name": "gateway", "uid": "1"},
		}}).SignedString(key)
		check(t, err)
		return signed
	}
	genuine := sign()
	cluster := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Spec struct{ Token string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		fmt.Fprintf(w, `{"status": {"authenticated": %v, "audiences": ["vault"], "user": {"username": %q, "uid": "1"}}}`, review.Spec.Token == genuine, account)
	}))
	defer cluster.Close()
	server := vaulttest.Start(t)
	server.Write("sys/auth/kubernetes", "type", "kubernetes")
	server.Write("auth/kubernetes/config", "kubernetes_host", cluster.URL, "disable_local_ca_jwt", "true",
		"kubernetes_ca_cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cluster.Certificate().Raw})))
	server.Write("auth/kubernetes/role/gateway", "token_policies", "openshell", "audience", "vault",
		"bound_service_account_names", "gateway", "bound_service_account_namespaces", "agents")

	check(t, loginStore(t, server, "kubernetes", "gateway", genuine).create("a/1", value))
	fails(t, loginStore(t, server, "kubernetes", "gateway", sign()).get("a/1"), codes.FailedPrecondition, "refused the kubernetes login")
}
