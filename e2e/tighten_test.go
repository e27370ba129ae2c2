package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const piledUp = `version: 1
network_policies:
  api:
    binaries: ["/**"]
    endpoints:
      - {` + writeAPI + `}
      - {host: old.example.com, port: 443}
  files:
    binaries: [%q]
    endpoints: [{host: files.example.com, port: 443}]
  guard:
    binaries: [/usr/bin/git]
    endpoints: [{host: files.example.com, port: 443, protocol: rest, enforcement: enforce, access: read-only}]
  stale:
    binaries: [/usr/bin/git]
    endpoints: [{host: stale.example.com, port: 443}]
`

func (s sandbox) dryRun(policy string, flags ...string) result {
	s.t.Helper()
	return s.openshell(append([]string{"policy", "set", s.name, "--policy", s.write("next.yaml", policy), "--dry-run"}, flags...)...)
}

func TestTightenKeepsWhatWasUsedAndNothingElse(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	w.serve(api, nil)
	w.serve("files.example.com", nil)
	box := w.sandbox(fmt.Sprintf(piledUp, curl))
	w.openshell("policy", "tighten").ok().says("warning: the trail has no allowed traffic", "# Unused rules: api, files, guard, stale", "network_policies: {}")

	const work = "curl -fsS " + apiURL + "/items/12?token=hush; curl -fsS -d x " + apiURL + "/search; curl -fsS https://files.example.com/a"
	box.sh(work).ok()
	tight := w.openshell("policy", "tighten", "box").ok().omits("hush", "warning").
		says("# Unused rules: stale\n", "old.example.com:443: unused", "guard: files.example.com:443: unused, but cutting it would allow", "--if-revision 1").
		matches(`^# Trail: 3 connection\(s\) and 2 request\(s\) from \S+Z to \S+Z$`).stdout
	w.openshell("policy", "tighten", "--since", "0s").ok().says("no allowed traffic")
	w.openshell("policy", "diff", "box@latest", w.write("tight.yaml", tight)).exits(1).says("- a connection to stale.example.com:443", "allows nothing that box@latest does not")
	box.dryRun(tight).ok().says("Newly denied: nothing", "Newly allowed: nothing").omits("Could not")

	w.openshell("policy", "set", "box", "--policy", "tight.yaml", "--if-revision", "1", "--wait").ok()
	box.sh(work).ok()
	box.curl("-f", apiURL+"/items/13").prints("hello")
	box.curl("-f", "-X", "DELETE", apiURL+"/items/12").fails()
	box.curl("-f", apiURL+"/admin").fails()
	w.openshell("policy", "tighten").ok().says("Nothing to cut from version 2")
	w.openshell("policy", "diff", "box@2", "tight.yaml").ok()
	w.openshell("policy", "diff", "box@2", "box@9").exits(2).says("version 9 not found")

	w.openshell("policy", "set", "--global", "--yes", "--policy", "tight.yaml").ok()
	w.openshell("policy", "tighten").exits(1).says("a global policy is in force").omits("version: 1")
	box.dryRun(tight).exits(1).says("managed globally")
}

func TestTightenLeavesAnApprovalItsExpiry(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.serve("files.example.com", nil)
	box := w.sandbox(rules(anyBinary, "host: stale.example.com, port: 443"))
	approve := func(url, ttl string) {
		box.curl(url).fails()
		w.eventually("there is a draft", func() bool { return len(box.proposals("--status", "pending")) > 0 })
		box.rule("approve", "--chunk-id", box.pending().ID, "--ttl", ttl).ok()
	}
	expiries := func(version string) (times []int64) {
		var got struct {
			Provenance []struct {
				Host    string
				Expires int64 `json:"expires_at_ms"`
			}
		}
		check(t, json.Unmarshal([]byte(w.openshell("policy", "get", "--rev", version, "-o", "json").ok().stdout), &got))
		for _, grant := range got.Provenance {
			if grant.Host == api {
				times = append(times, grant.Expires)
			}
		}
		return times
	}
	stale := w.write("stale.yaml", w.openshell("policy", "get", "--base").ok().stdout)
	approve(apiURL, "1h")
	w.openshell("policy", "set", "--policy", stale, "--if-revision", "1").exits(1).says("revision 2, not 1")
	box.curl(apiURL).prints("hello")
	before := expiries("2")
	box.setPolicy(w.openshell("policy", "tighten").ok().says("Unused rules: test").stdout).ok().says("version 3")
	if after := expiries("3"); len(before) == 0 || before[0] == 0 || fmt.Sprint(after) != fmt.Sprint(before) {
		t.Fatalf("the expiries were %v, and are %v", before, after)
	}

	// Narrowing a user's rule must not give it the wording, and so the fate, of an approval that is over.
	approve("https://files.example.com", "1s")
	w.eventually("the approval expires", func() bool {
		return !strings.Contains(w.openshell("policy", "get", "--base").stdout, "files.example.com")
	})
	box.setPolicy(rules(anyBinary, "host: files.example.com, port: 443")).ok()
	box.curl("https://files.example.com").prints("hello")
	box.setPolicy(w.openshell("policy", "tighten").ok().says("had approved access").stdout).ok()
	box.curl("https://files.example.com").prints("hello")
}

func TestDryRunReplaysTrafficAndStoresNothing(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	for _, host := range []string{api, "files.example.com", "keyed.example.com"} {
		w.serve(host, nil)
	}
	inspected := func(host string) string { return strings.Replace(readAPI, api, host, 1) }
	w.provide(profile(inAuthorization, inspected("keyed.example.com")))
	box := w.sandbox(rules(anyBinary, writeAPI, "host: files.example.com, port: 443"), "--provider", "api")
	box.dryRun("version: 1").ok().says("no recorded traffic")
	box.sh("for url in " + apiURL + "/a https://files.example.com https://keyed.example.com https://new.example.com; do curl -s $url || :; done; curl -d x " + apiURL + "/b; :").ok()

	// Only the shell is listed, whose rules curl shares. The provider's rule stays, so its host is no change.
	next := rules(need(t, "sh"), readAPI, inspected("files.example.com"), "host: new.example.com, port: 443")
	box.dryRun(next).ok().omits("keyed.example.com", "GET "+api).says(
		"Newly denied:\n  POST "+api+":443/b by "+curl+"\n",
		"Newly allowed:\n  new.example.com:443 by "+curl+", under the rule test\n",
		"Could not be replayed:\n  files.example.com:443 by "+curl+"\n")
	box.dryRun(next, "-o", "json").ok().matches(`"newly_denied": \[\s+\{[^}]*"method": "POST"`)
	box.dryRun(next, "--if-revision", "7").exits(1).says("not 7")
	for _, refused := range []string{"version: 1\nlandlock: {compatibility: hard_requirement}", rules(curl, "host: keyed.example.com, port: 443")} {
		equal(t, box.dryRun(refused).exits(1).stderr, box.setPolicy(refused).exits(1).stderr)
	}
	w.openshell("policy", "set", "--global", "--dry-run", "--policy", w.write("global.yaml", next)).ok().says("endpoint keyed.example.com:443 is not allowed")

	w.openshell("policy", "get").ok().says("Version: 1\n", "Source: sandbox")
	box.curl("-f", "-d", "x", apiURL+"/b").prints("hello")
}

func TestPolicyDiff(t *testing.T) {
	w := newWorld(t)
	diff := func(a, b string, flags ...string) result {
		return w.openshell(append([]string{"policy", "diff", filepath.Base(w.write("a.yaml", a)), filepath.Base(w.write("b.yaml", b))}, flags...)...)
	}
	read := rules("/bin/curl", readAPI, "host: a.example.com, port: 443")
	diff(read, strings.Replace(read, "access: read-only", "rules: [{allow: {method: GET, path: /**}}, {allow: {method: OPTIONS, path: /**}}]", 1)).ok().says("are equivalent")
	diff(rules(anyBinary, readAPI), read).exits(1).says("by a program such as /", "one example for each host")
	wider := rules("/bin/curl", writeAPI, "host: b.example.com, port: 22") + "filesystem_policy: {include_workdir: true, read_only: [/bin], read_write: [/srv]}"
	diff(read, wider).exits(1).
		matches(`^Only a.yaml allows.*\n  - a connection to a.example.com:443 by /bin/curl\nOnly b.yaml`).
		matches(`^  \+ [A-Z]+ api.example.com:443/`).says("+ a connection to b.example.com:22", "+ write access to /srv")
	diff("version: 1", read, "-o", "json").exits(1).says(`"result": "wider"`, `"host": "a.example.com"`)
	diff("version: 1\nprocess: {run_as_user: 7}", "version: 1\nprocess: {run_as_user: 8}").exits(3).says("No answer")
	diff(read, "version: 2", "-o", "json").exits(2).says("b.yaml:1:10", `"result": "error"`)
	if files := w.stateFiles(); len(files) > 1 {
		t.Errorf("a gateway was started: %v", files)
	}
}
