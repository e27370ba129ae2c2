package sdkcheck

import (
	"os"
	"testing"

	"github.com/openshell/openshell/internal/client/gateways"
)

func TestALoginOfTheFirstFormatIsUsed(t *testing.T) {
	registry := gateways.Registry{User: t.TempDir(), System: t.TempDir()}
	check(os.CopyFS(registry.User, os.DirFS("testdata/config-v1")))
	check(os.Chmod(registry.Folder("office")+"/oidc_token.json", 0o600))
	office := must(registry.Get("office"))
	if token := must(office.Token(t.Context(), "")); token != "bearer-1" || office.OIDC.Audience != "openshell" || len(office.OIDC.Scopes) != 1 {
		t.Errorf("got %q from %+v", token, office)
	}
	if login := must(office.Forget()); login.Refresh != "refresh-1" || login.Expires.Year() != 2200 {
		t.Errorf("the login was read as %+v", login)
	}
}
