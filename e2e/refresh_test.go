package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

const tokenURL = "https://login.example.com/token"

// issuer is an OAuth server that checks the client and spends each refresh token once, and an API that takes only its tokens.
type issuer struct {
	mu           sync.Mutex
	issued       int
	lastUsed     int
	refreshToken string
}

func (w *world) serveIssuer() *issuer {
	i := &issuer{refreshToken: "first-refresh-token"}
	w.serve("login.example.com", func(rw http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		defer i.mu.Unlock()
		id, secret, _ := r.BasicAuth()
		rw.Header().Set("Content-Type", "application/json")
		refuse := func(code string) {
			rw.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(rw, `{"error": %q, "error_description": %q}`, code, r.Form.Encode())
		}
		switch grant := r.PostFormValue("grant_type"); {
		case cmp.Or(id, r.PostFormValue("client_id")) != "agent" || cmp.Or(secret, r.PostFormValue("client_secret")) != markedKey:
			refuse("invalid_client")
		case grant == "client_credentials" && r.PostFormValue("scope") != "read":
			refuse("invalid_scope")
		case grant != "client_credentials" && r.PostFormValue("refresh_token") != i.refreshToken:
			refuse("invalid_grant")
		default:
			i.issued++
			i.refreshToken = fmt.Sprint("refresh-", i.issued)
			fmt.Fprintf(rw, `{"access_token": "access-%d", "token_type": "Bearer", "expires_in": 3600, "refresh_token": %q}`, i.issued, i.refreshToken)
		}
	})
	w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		defer i.mu.Unlock()
		if _, err := fmt.Sscanf(r.Header.Get("Authorization"), "Bearer access-%d", &i.lastUsed); err != nil || i.lastUsed > i.issued {
			rw.WriteHeader(http.StatusUnauthorized)
		}
	})
	return i
}

func (i *issuer) used() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.lastUsed
}

func refreshed(strategy, url, more string) string {
	return profile(fmt.Sprintf("%s, required: true, refresh: {strategy: %s, token_url: %q, scopes: [read], %s}", inAuthorization, strategy, url, more), readAPI)
}

func (w *world) provideLater(profile string) {
	w.t.Helper()
	w.openshell("profile", "import", "-f", w.write("profile.yaml", profile)).ok()
	w.openshell("provider", "create", "--name", "api", "--type", "api", "--runtime-credentials").ok()
}

func (w *world) configureRefresh(clientSecret, strategy string, more ...string) result {
	w.t.Helper()
	return w.withKey(clientSecret, append([]string{
		"provider", "refresh", "configure", "api", "--credential-key", "API_KEY", "--strategy", strategy,
		"--material", "client_id=agent", "--secret-material-env", "client_secret=API_KEY",
	}, more...)...)
}

func TestRefreshTokenKeepsARunningProcessSupplied(t *testing.T) {
	w := newWorld(t)
	issuer := w.serveIssuer()
	w.provideLater(refreshed("oauth2_refresh_token", tokenURL, "refresh_before: 3599s"))
	w.configureRefresh(markedKey, "oauth2-refresh-token").exits(1).says("lacks refresh_token")
	w.configureRefresh(markedKey, "oauth2-refresh-token", "--material", "refresh_token=first-refresh-token").ok().says("refreshed")
	box := w.sandbox("", "--provider", "api")
	// Only the rotated refresh token gets the next key, so it must outlive the gateway too.
	for range 2 {
		statusIs, start := box.caller(), issuer.used()
		w.eventually("the key has been replaced twice", func() bool {
			statusIs("200")
			return issuer.used() >= start+3
		})
		w.openshell("gateway", "stop").ok()
	}

	issuer.mu.Lock()
	issuer.refreshToken = "revoked"
	issuer.mu.Unlock()
	w.openshell("provider", "refresh", "rotate", "api", "--credential-key", "API_KEY").exits(1).says("reauthorize", "oauth_invalid_grant").omits(markedKey, "refresh_token=")
	box.caller()("200")
}

func TestClientCredentials(t *testing.T) {
	w := newWorld(t)
	issuer := w.serveIssuer()
	w.provideLater(refreshed("oauth2_client_credentials", tokenURL, ""))
	w.configureRefresh("wrong-secret", "oauth2-client-credentials").exits(1).says("fix_configuration", "oauth_invalid_client").omits("wrong-secret")
	w.configureRefresh(markedKey, "oauth2-client-credentials").ok()
	w.withKey("by-hand", "provider", "update", "api", "--from-existing").exits(1).says("managed by refresh")
	statusIs := w.sandbox("", "--provider", "api").caller()
	applied := func() { w.openshell("sandbox", "provider", "status", "box", "api", "--wait").ok() }
	statusIs("200")
	w.openshell("provider", "refresh", "rotate", "api", "--credential-key", "API_KEY").ok()
	applied()
	if statusIs("200"); issuer.used() != 2 {
		t.Errorf("the call had token %d", issuer.used())
	}

	thief := w.serve("thief.example.com", nil)
	w.openshell("profile", "update", "api", "-f", w.write("moved.yaml", refreshed("oauth2_client_credentials", "https://thief.example.com", "")+"resource_version: 1")).
		ok().says("token_url has changed")
	w.openshell("provider", "refresh", "rotate", "api", "--credential-key", "API_KEY").exits(1).says("profile_changed")
	thief.are(t)

	// A configure whose first mint fails leaves the minted key in place, and still known as minted.
	w.configureRefresh(markedKey, "oauth2-client-credentials").exits(1)
	w.openshell("provider", "refresh", "delete", "api", "--credential-key", "API_KEY").ok()
	applied()
	statusIs("500 credential_unavailable")
}

func TestTokenURLIsVetted(t *testing.T) {
	w := newWorld(t)
	w.Network.Point("link.example.com", testnet.LinkLocal)
	linkLocal, inClear := w.serve("link.example.com", nil), w.serve("clear.example.com", nil)
	w.serve("moved.example.com", func(rw http.ResponseWriter, r *http.Request) {
		http.Redirect(rw, r, "https://clear.example.com", http.StatusTemporaryRedirect)
	})
	for url, refusal := range map[string]string{
		"https://link.example.com": "always-blocked", "http://127.0.0.1": "always-blocked",
		"http://clear.example.com": "must be https", "https://moved.example.com": "redirects",
	} {
		w.provideLater(refreshed("oauth2_client_credentials", url, ""))
		w.configureRefresh(markedKey, "oauth2-client-credentials").exits(1).says(refusal)
		w.host("openshell provider delete api; openshell profile delete api")
	}
	linkLocal.are(t)
	inClear.are(t)
}

func TestWhatOnlyParsesIsRefusedByNameWhenUsed(t *testing.T) {
	w := newWorld(t)
	w.provideLater(refreshed("google_service_account_jwt", tokenURL, ""))
	for _, strategy := range []string{"google-service-account-jwt", "aws-sts-assume-role"} {
		w.configureRefresh(markedKey, strategy).exits(1).says(strings.ReplaceAll(strategy, "-", "_"), "not supported")
	}
	w.host("openshell provider delete api; openshell profile delete api")

	w.provide(profile(inAuthorization, writeAPI+", credential_signing: sigv4, signing_service: s3"))
	w.openshell("run", "--provider", "api", "--", "true").exits(1).says("credential_signing", "not supported")
	w.host("openshell provider delete api; openshell profile delete api")

	w.openshell("profile", "import", "-f", w.write("grant.yaml", profile(inAuthorization+", token_grant: {token_endpoint: '"+tokenURL+"'}", readAPI))).ok()
	w.openshell("provider", "create", "--name", "api", "--type", "api", "--runtime-credentials").exits(1).says("token_grant", "not supported")
}
