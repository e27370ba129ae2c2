package allinone

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/pki"
	"github.com/openshell/openshell/internal/supervisorenv"
)

func TestDefaultFoldersAreHiddenToo(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("XDG_CONFIG_HOME", "relative")
	other := filepath.Join(user, ".local/state/openshell")
	if err := os.MkdirAll(other, 0o700); err != nil {
		t.Fatal(err)
	}
	if got := hiddenDirs(home.Dirs{State: "/s", Config: "/c"}); !slices.Equal(got, []string{"/s", "/c", other}) {
		t.Errorf("got %q", got)
	}
}

func TestTheAuthorityIsHiddenWithAKeyThatItSigned(t *testing.T) {
	dir := t.TempDir()
	if _, err := pki.Create(dir); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"/gateway/tls.key": dir, "/other/my.key": dir + "/other", "/a/b/tls.key": dir + "/a/b"} {
		if got := (Config{Shared: &Shared{Key: dir + key}}).hidden(home.Dirs{}); got[len(got)-1] != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestSupervisorsGetOnlyListedVariables(t *testing.T) {
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "LOCALDOMAIN", "RES_OPTIONS", "GITHUB_TOKEN", "HTTPS_PROXY"} {
		t.Setenv(name, "x")
	}
	if got := strings.Join(supervisorenv.Current(), " "); got != "SSL_CERT_FILE=x SSL_CERT_DIR=x LOCALDOMAIN=x RES_OPTIONS=x" {
		t.Errorf("got %s", got)
	}
}
