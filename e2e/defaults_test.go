package e2e

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestWhatTheDefaultPolicyOpens(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	var got struct {
		Policy struct {
			Files struct {
				Workdir   bool     `json:"include_workdir"`
				ReadOnly  []string `json:"read_only"`
				ReadWrite []string `json:"read_write"`
			} `json:"filesystem_policy"`
			Landlock struct{ Compatibility string }
			Rules    map[string]any `json:"network_policies"`
		}
	}
	printed := w.openshell("policy", "get", "box", "--base", "-o", "json").ok()
	check(t, json.Unmarshal([]byte(printed.stdout), &got))
	files := got.Policy.Files
	printed.require(files.Workdir && got.Policy.Landlock.Compatibility == "best_effort" && len(got.Policy.Rules) == 0 &&
		slices.Equal(slices.Sorted(slices.Values(files.ReadOnly)), []string{"/bin", "/dev/urandom", "/etc", "/lib", "/proc", "/usr", "/var/log"}) &&
		slices.Equal(slices.Sorted(slices.Values(files.ReadWrite)), []string{"/dev/null", "/tmp"}), "want the documented default")

	box.curl(apiURL).fails()
	box.logs().says("DENIED")
	w.openshell("logs", "box", "--level", "warn").ok().omits("DENIED")
}

func TestWhatARollbackAndANewSandboxLeaveBehind(t *testing.T) {
	w := newWorld(t)
	w.serveKeys(api)
	w.serve("docs.example.com", nil)
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox("", "--provider", "api")
	first := w.openshell("policy", "get", "box", "--rev", "1", "--base").ok().stdout
	box.setPolicy(rules(anyBinary, "host: other.example.com, port: 443")).ok()
	box.curl(apiURL).prints("hello")
	w.openshell("sandbox", "provider", "detach", "box", "api").ok()
	box.setPolicy(first).ok()
	box.curl(apiURL).fails()

	box.rule("clear").ok()
	box.curl("https://docs.example.com").fails()
	box.approve(box.pending()).ok()
	box.curl("https://docs.example.com").prints("hello")
	w.openshell("sandbox", "delete", "box").ok()
	w.sandbox("").curl("https://docs.example.com").fails()
}

func TestAutoModeApprovesNothingUnderAGlobalPolicy(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	w.openshell("policy", "set", "--global", "--yes", "--policy", w.write("global.yaml", "version: 1\n")).ok()
	box := w.sandbox("", "--approval-mode", "auto")
	box.curl(apiURL).fails()
	box.pending()
	box.curl(apiURL).fails()
	seen.are(t)
}
