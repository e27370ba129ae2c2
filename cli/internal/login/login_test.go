package login

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/openshell/openshell/internal/oidc"
	"github.com/openshell/openshell/internal/vaulttest"
)

func TestABrowserLoginTakesOnlyItsOwnAnswer(t *testing.T) {
	provider := vaulttest.Start(t).OIDC()
	alice, mallory := provider.AddUser("alice"), provider.AddUser("mallory")
	client := Client{Issuer: provider.Issuer, ID: provider.ClientID}
	// as visits the address with one parameter changed.
	as := func(user *vaulttest.User, address, name, value string) {
		changed, _ := url.Parse(address)
		query := changed.Query()
		query.Set(name, value)
		changed.RawQuery = query.Encode()
		if err := user.Visit(changed.String()); err != nil {
			t.Fatal(err)
		}
	}

	tokens, err := client.WithBrowser(t.Context(), 0, func(address string) {
		as(mallory, address, "state", "another")
		as(alice, address, "ui_locales", "en")
	})
	if err != nil || oidc.ClaimsOf(tokens.Bearer).Text("sub") != alice.Subject {
		t.Errorf("after an answer with another state: %v", err)
	}

	_, err = client.WithBrowser(t.Context(), 0, func(address string) {
		as(mallory, address, "code_challenge", oauth2.S256ChallengeFromVerifier(oauth2.GenerateVerifier()))
	})
	if !strings.Contains(fmt.Sprint(err), "invalid_grant") {
		t.Errorf("with the code of another login: %v", err)
	}

	for answer, want := range map[string]string{"error=access_denied&error_description=no%1b": `access_denied: no\u{1b}`, "code=a&iss=other": "another issuer"} {
		_, err = client.WithBrowser(t.Context(), 0, func(address string) {
			page, _ := url.Parse(address)
			if reply, err := http.Get(page.Query().Get("redirect_uri") + "?state=" + page.Query().Get("state") + "&" + answer); err == nil {
				reply.Body.Close()
			}
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("after %s: %v", answer, err)
		}
	}
}

func TestTheGatewayIsShownATokenThatItCanVerify(t *testing.T) {
	jwt := func(kind, audience string) string {
		return kind + "." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 4000000000, "aud": "`+audience+`"}`)) + "."
	}
	for _, c := range []struct{ access, id, want string }{
		{jwt("access", "gateway"), jwt("id", "gateway"), "access"},
		{jwt("access", "other"), jwt("id", "gateway"), "id"},
		{jwt("access", "other"), jwt("id", "cli"), "access"},
		{"opaque", jwt("id", "cli"), "id"},
		{"opaque", "", ""},
	} {
		tokens, err := Client{ID: "cli", Audience: "gateway"}.tokensOf((&oauth2.Token{AccessToken: c.access}).WithExtra(map[string]any{"id_token": c.id}), nil)
		if (err != nil) != (c.want == "") || err == nil && !strings.HasPrefix(tokens.Bearer, c.want) {
			t.Errorf("%+v: %+v, %v", c, tokens, err)
		}
	}
}

func TestASecretThatTheProviderQuotesIsNotShown(t *testing.T) {
	refused := &oauth2.RetrieveError{Response: &http.Response{StatusCode: http.StatusBadRequest}, Body: []byte("hunter2"), ErrorDescription: "hunter2 is wrong"}
	if said := explain(refused, "hunter2").Error(); said != "the provider refuses: status 400: [secret] is wrong" {
		t.Error(said)
	}
}
