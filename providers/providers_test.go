package providers

import (
	"testing"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

func load(t *testing.T, id string) policy.Provider {
	t.Helper()
	data, err := Files.ReadFile(id + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	profile, warnings, err := policy.ParseProfile(id, data)
	if err != nil || len(warnings) > 0 || profile.ID != id {
		t.Fatalf("%s: %v %v", id, warnings, err)
	}
	return policy.Provider{Name: id, Profile: profile}
}

func TestEveryProfileEnforcesAndLimitsWhereItsKeysGo(t *testing.T) {
	for _, id := range []string{"anthropic", "chatgpt", "claude-code", "codex", "copilot", "github", "gitlab", "openai", "opencode", "openrouter"} {
		provider := load(t, id)
		for _, e := range provider.Profile.Endpoints {
			if e.Enforcement != policy.Enforce {
				t.Errorf("%s only audits %s", id, e.Host)
			}
		}
		for _, c := range provider.Profile.Credentials {
			if provider.Reach(c.Variables()[0]).Places.Anywhere {
				t.Errorf("%s lets %s go anywhere in a request", id, c.Name)
			}
		}
	}
}

func TestSourceHostsAreReadOnly(t *testing.T) {
	composed, err := policy.Default().WithProviders([]policy.Provider{load(t, "github"), load(t, "gitlab"), load(t, "copilot")})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		host, method, path string
		want               policy.Verdict
	}{
		{"github.com", "GET", "/a/b.git/info/refs?service=git-upload-pack", policy.Allow},
		{"github.com", "POST", "/a/b.git/git-upload-pack", policy.Allow},
		{"github.com", "GET", "/a/b.git/info/refs?service=git-receive-pack", policy.Deny},
		{"github.com", "POST", "/a/b.git/git-receive-pack", policy.Deny},
		{"api.github.com", "POST", "/gists", policy.Deny},
		{"gitlab.com", "POST", "/a/b/c.git/git-upload-pack", policy.Allow},
		{"gitlab.com", "POST", "/a/b/c.git/git-receive-pack", policy.Deny},
		{"gitlab.com", "GET", "/api/v4/projects/a%2Fb", policy.Allow},
		{"gitlab.com", "POST", "/api/v4/projects/1/repository/files/x.git/git-upload-pack", policy.Deny},
	} {
		d, err := gate.Explain(t.Context(), composed, gate.Query{Flow: gate.Flow{Binary: "/usr/bin/git", Host: c.host, Port: 443}, Method: c.method, Path: c.path})
		if err != nil || d.Verdict != c.want {
			t.Errorf("%s %s%s: %v %s %v", c.method, c.host, c.path, d.Verdict, d.Reason, err)
		}
	}
}
