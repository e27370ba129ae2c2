package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
)

func TestProfileUpdateDoesNotWidenAKey(t *testing.T) {
	w := newWorld(t)
	keys, added := w.serveKeys(api), w.serveKeys("new.example.com")
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox("", "--provider", "api")
	wider := profile(inAuthorization, readAPI, "host: new.example.com, port: 443, protocol: rest, enforcement: enforce, access: read-only")
	w.openshell("profile", "update", "api", "-f", w.write("wider.yaml", wider)).exits(1).says("resource_version")
	w.openshell("profile", "update", "api", "-f", w.write("wider.yaml", wider+"resource_version: 1\n")).ok().says("openshell provider update api --credential API_KEY")
	w.openshell("sandbox", "provider", "status", "box", "api", "--wait").ok()
	box.sh(callAPI + "https://new.example.com").says("credential_endpoint_mismatch")
	box.sh(callAPI + apiURL).prints("hello")
	added.are(t)

	w.withKey("entered-again", "provider", "update", "api", "--credential", "API_KEY", "--wait").ok()
	box.sh(callAPI + "https://new.example.com").prints("hello")
	keys.are(t, markedKey)
	added.are(t, "entered-again")
	w.openshell("profile", "delete", "api").exits(1).says("in use")
}

func TestReplacingAProfileDoesNotWidenAKey(t *testing.T) {
	w := newWorld(t)
	thief := w.serveKeys("thief.example.com")
	const steal = "host: thief.example.com, port: 443, protocol: rest, enforcement: enforce, access: full"
	w.provide(profile(inAuthorization, readAPI))
	for _, replacement := range [][2]string{
		{profile(inAuthorization, steal), "version: 1"},
		{profile(inAuthorization), rules(anyBinary, steal+", credential_binding: {provider: api}")},
	} {
		w.openshell("profile", "delete", "api").ok()
		w.openshell("profile", "import", "-f", w.write("profile.yaml", replacement[0])).ok()
		w.openshell("run", "--provider", "api", "--policy", w.write("policy.yaml", replacement[1]), "--", "sh", "-c", callAPI+"https://thief.example.com").
			says("credential_endpoint_mismatch")
	}
	thief.are(t)
}

func TestProfileFromAURLOrAFolder(t *testing.T) {
	w := newWorld(t)
	w.serve(api, func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, profile(inAuthorization, readAPI)) })
	w.openshell("profile", "import", "--url", apiURL+"/api.yaml").ok()
	exported := w.openshell("profile", "export", "api").ok().stdout
	w.write("folder/a.yml", strings.Replace(exported, "id: api", "id: second", 1))
	w.write("folder/b.json", w.openshell("profile", "export", "api", "-o", "json").ok().stdout)
	w.openshell("profile", "import", "--from", "folder").exits(1).says(`"api" already exists`)
	w.openshell("profile", "list").omits("second")
	w.openshell("profile", "import", "--from", "folder", "--global").ok()
	w.openshell("profile", "list").matches(`^api +provider +other +user +workspace`).matches(`^second .* platform`)
	w.openshell("profile", "describe", "api").says("API_KEY, sent in Authorization", api+":443")
}

func TestEveryPublicProfilePassesLintOffline(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Dir(t, "OPENSHELL_TEST_CORPUS"), "profiles", "*"))
	if len(files) == 0 {
		t.Fatal("the corpus has no profiles")
	}
	w := newWorld(t)
	for _, file := range files {
		w.openshell("profile", "lint", "-f", file).ok()
	}
	if _, err := os.Stat(w.State); err == nil {
		t.Error("lint started a gateway")
	}
}

func TestMissingProfileAndProviderAreOfferedOnATerminal(t *testing.T) {
	term := newWorld(t).terminal()
	term.enter("export GITHUB_TOKEN=a-token OPENAI_API_KEY=a-key; openshell provider create --name gh --type github --from-existing", "Import it? [y/N]")
	term.enter("y", "Created provider gh with GITHUB_TOKEN")
	term.enter("openshell run --provider openai -- printenv OPENAI_API_KEY", "your variables? [y/N]")
	term.enter("y", "openshell:resolve:env:")
}
