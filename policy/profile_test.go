package policy_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/testenv"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

const inspectedAPI = "{host: api.example.com, port: 443, protocol: rest, enforcement: enforce, access: read-only}"

func profileText(credential, endpoints string) string {
	return fmt.Sprintf("id: api\ndisplay_name: API\ncredentials: [{name: key, %s}]\nendpoints: [%s]\nbinaries: [/usr/bin/curl]\n", credential, endpoints)
}

func providerOf(t *testing.T, name, endpoints string) policy.Provider {
	t.Helper()
	profile, _, err := policy.ParseProfile("test", []byte(profileText("env_vars: [KEY]", endpoints)))
	if err != nil {
		t.Fatal(err)
	}
	return policy.Provider{Name: name, Profile: profile}
}

func TestProfileErrorsNameThePlaceAndTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"id: My API\ndisplay_name: API":                                   "p.yaml:1:5: id:",
		"id: api":                                                         "display_name: is required",
		profileText("env_vars: [A, A]", ""):                               "used once",
		profileText("env_vars: [v1_KEY]", ""):                             "v<digits>_",
		profileText("auth_style: header", ""):                             "needs header_name",
		profileText("auth_style: path, path_template: /bot", ""):          "{credential} exactly once",
		profileText("refresh: {strategy: oauth}", ""):                     "oauth2_refresh_token",
		profileText("refresh: {strategy: static, max_lifetime: 0s}", ""):  "above zero",
		profileText("", "{host: api.example.com, port: 443}"):             "p.yaml:4:13: endpoints[0]: gets this profile's credentials",
		profileText("", "{host: api.example.com, port: 443, protcol: x}"): `did you mean "protocol"`,
		profileText("", "") + "discovery: {credentials: [other]}":         "one of credentials",
	} {
		if _, _, err := policy.ParseProfile("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// A slip in the name of a field that limits a key must not leave the key unlimited.
func TestUnknownKeyInACredentialIsAnError(t *testing.T) {
	if _, _, err := policy.ParseProfile("p", []byte(profileText("header_nam: x-key", ""))); err == nil {
		t.Error("it was accepted")
	}
	if _, warnings, err := policy.ParseProfile("p", []byte(profileText("", "")+"homepage: x")); err != nil || len(warnings) != 1 {
		t.Errorf("one at the top gave %v, %v", warnings, err)
	}
}

func checkProfileRoundTrip(t *testing.T, data []byte) (valid bool) {
	first, _, err := policy.ParseProfile("first", data)
	if err != nil {
		return false
	}
	for _, printed := range [][]byte{first.YAML(), first.JSON()} {
		if again, _, err := policy.ParseProfile("again", printed); err != nil || !bytes.Equal(again.YAML(), first.YAML()) {
			t.Fatalf("%s\ndid not survive: %v", printed, err)
		}
	}
	return true
}

func TestPublicProfilesSurviveAPrint(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Dir(t, "OPENSHELL_TEST_CORPUS"), "profiles", "*"))
	for _, file := range files {
		if data, _ := os.ReadFile(file); !checkProfileRoundTrip(t, data) {
			t.Errorf("%s does not load", file)
		}
	}
	if len(files) == 0 {
		t.Fatal("the corpus has no profiles")
	}
}

func FuzzParseProfile(f *testing.F) {
	f.Add([]byte(profileText("refresh: {strategy: oauth2-refresh-token, refresh_before_seconds: 0}", inspectedAPI)))
	f.Fuzz(func(t *testing.T, data []byte) { checkProfileRoundTrip(t, data) })
}

func TestProvidersRules(t *testing.T) {
	composed, err := policy.Default().WithProviders([]policy.Provider{
		providerOf(t, "Team-Tracker", inspectedAPI), providerOf(t, "team.tracker", inspectedAPI), providerOf(t, "--", inspectedAPI), providerOf(t, "bound", ""),
	})
	if err != nil {
		t.Fatal(err)
	}
	if keys := slices.Sorted(maps.Keys(composed.Rules)); fmt.Sprint(keys) != "[_provider_team_tracker _provider_team_tracker_2 _provider_unnamed]" {
		t.Errorf("got %v", keys)
	}
}

func TestBaseURLElsewhereTakesTheProfilesHostsAway(t *testing.T) {
	provider := providerOf(t, "api", inspectedAPI)
	for url, bound := range map[string]int{"https://api.example.com/v1": 1, "https://api.example.com.test": 0, "nonsense": 0} {
		provider.Config = map[string]string{"API_BASE_URL": url}
		if got := provider.Bindings(policy.Default()); len(got) != bound {
			t.Errorf("%s: bound to %v", url, got)
		}
	}
}

func TestBodiesAndMessagesAreSeparatePlaces(t *testing.T) {
	reach := func(bodies, messages bool) policy.Reach {
		return policy.Reach{Bindings: []policy.Binding{{Host: "a.test", Ports: []uint16{443}, InBodies: bodies, InMessages: messages}}}
	}
	bodies, messages, both := reach(true, false), reach(false, true), reach(true, true)
	if bodies.Within(messages) || messages.Within(bodies) || !bodies.Within(both) || !messages.Within(both) {
		t.Error("one stands in for the other, or both do not cover each")
	}
}

func TestWithinNeverHidesAWidening(t *testing.T) {
	binding := rapid.Custom(func(t *rapid.T) policy.Binding {
		return policy.Binding{
			Host:  rapid.SampledFrom([]string{"a.x.test", "b.x.test", "*.x.test", "**.x.test"}).Draw(t, "host"),
			Ports: rapid.SliceOfN(rapid.Uint16Range(1, 2), 1, 2).Draw(t, "ports"),
			Path:  rapid.SampledFrom([]string{"", "/a", "/a/**", "/a**", "/a/b/**", "/*/b", "/**"}).Draw(t, "path"),
		}
	})
	reaches := func(bindings []policy.Binding, name string, port uint16, path string) bool {
		return slices.ContainsFunc(bindings, func(b policy.Binding) bool {
			host, _ := pattern.ParseHost(b.Host)
			exact, _ := pattern.ParseHost(name)
			selector, _ := pattern.Selector(b.Path)
			return host.Overlaps(exact) && slices.Contains(b.Ports, port) && selector.Match(path)
		})
	}
	rapid.Check(t, func(t *rapid.T) {
		next, limit := policy.Reach{Bindings: rapid.SliceOfN(binding, 1, 2).Draw(t, "next")}, policy.Reach{Bindings: rapid.SliceOfN(binding, 1, 4).Draw(t, "limit")}
		if !next.Within(next) {
			t.Fatal("it is not within itself")
		}
		for _, name := range []string{"a.x.test", "c.x.test", "a.b.x.test"} {
			for _, path := range []string{"/", "/a", "/ab", "/a/b", "/a/b/c", "/c/b"} {
				if next.Within(limit) && reaches(next.Bindings, name, 1, path) && !reaches(limit.Bindings, name, 1, path) {
					t.Fatalf("%s%s is new", name, path)
				}
			}
		}
	})
}
