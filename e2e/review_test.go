package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

type proposal struct {
	ID, Status, Source string
	RuleName           string `json:"rule_name"`
	Rule               json.RawMessage
	Findings           []struct{ Kind, Method string }
	SecurityFlags      []struct{ Kind string } `json:"security_flags"`
	HitCount           int                     `json:"hit_count"`
	ValidationResult   string                  `json:"validation_result"`
	ApplicationError   string                  `json:"application_error"`
	RejectionReason    string                  `json:"rejection_reason"`
}

// summary is the status, and then the kinds of its findings and flags.
func (p proposal) summary() string {
	words := []string{p.Status}
	for _, finding := range p.Findings {
		words = append(words, strings.TrimSuffix(finding.Kind+":"+finding.Method, ":"))
	}
	for _, flag := range p.SecurityFlags {
		words = append(words, flag.Kind)
	}
	return strings.Join(slices.Compact(words), " ")
}

func (p proposal) has(t *testing.T, rule string) proposal {
	t.Helper()
	var got, want any
	check(t, json.Unmarshal(p.Rule, &got))
	check(t, json.Unmarshal([]byte(rule), &want))
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("the rule is %s, want %s", p.Rule, rule)
	}
	return p
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func (s sandbox) rule(verb string, flags ...string) result {
	s.t.Helper()
	return s.openshell(append([]string{"rule", verb, s.name}, flags...)...)
}

func (s sandbox) proposals(flags ...string) []proposal {
	s.t.Helper()
	var listed struct{ Proposals []proposal }
	check(s.t, json.Unmarshal([]byte(s.rule("get", append(flags, "-o", "json")...).ok().stdout), &listed))
	return listed.Proposals
}

// pending returns the one proposal that is.
func (s sandbox) pending() proposal {
	s.t.Helper()
	found := s.proposals("--status", "pending")
	if len(found) != 1 {
		s.t.Fatalf("want one pending proposal:\n%s", s.rule("get").stdout)
	}
	return found[0]
}

func (s sandbox) approve(p proposal) result {
	s.t.Helper()
	return s.rule("approve", "--chunk-id", p.ID)
}

func (s sandbox) set(key, value string) {
	s.t.Helper()
	s.openshell("settings", "set", s.name, "--key", key, "--value", value).ok()
}

func TestPipIsDeniedDraftedApprovedAndThenWorks(t *testing.T) {
	w := newWorld(t)
	need(t, "pip")
	python, index := need(t, "python3"), testnet.PackageIndex()
	w.serve("pkg.example.com", func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/files/") {
			http.Redirect(rw, r, "https://files.pkg.example.com"+r.URL.Path, http.StatusFound)
			return
		}
		index.ServeHTTP(rw, r)
	})
	files := w.serve("files.pkg.example.com", index.ServeHTTP)
	box := w.sandbox("")
	runtime := box.pid("runtime")
	install := func() result {
		return box.sh("pip install --retries 0 --disable-pip-version-check --index-url https://pkg.example.com/simple --target lib demo")
	}
	box.rule("get").prints("No network rules for sandbox 'box'")

	for i, host := range []string{"pkg.example.com", "files.pkg.example.com"} {
		install().fails()
		draft := box.pending().has(t, fmt.Sprintf(`{"binaries": [{"path": %q}], "endpoints": [{"host": %q, "port": 443}]}`, python, host))
		equal(t, draft.RuleName, "allow_"+strings.ReplaceAll(host, ".", "_")+"_443")
		box.rule("get", "--status", "pending").says("  Chunk: "+draft.ID, "  Rule: "+draft.RuleName, host+":443 [L4]", "Prover: prover: no new findings", "Confidence: 65%")
		files.are(t)
		box.rule("approve", "--chunk-id", draft.ID[:4]).ok().matches(fmt.Sprintf(`^OK Chunk approved. Policy version: %d, hash: \w{12}$`, i+2))
	}
	install().ok().says("Successfully installed demo")
	equal(t, box.pid("runtime"), runtime)

	box.curl("https://pkg.example.com/simple/demo/").fails()
	box.logs().matches(`\[gateway\].* CONFIG:APPROVED \[INFO\] \S+ approved rule allow_pkg_example_com_443 .* \[version:v2 hash:\w+\]$`).omits("auto:true")
	box.rule("history").matches(`approved +\w{8} +allow_files_pkg_example_com_443 +\S+ +3`)
	w.openshell("sandbox", "stop", "box").ok()
	w.openshell("gateway", "stop").ok()
	w.openshell("sandbox", "start", "box").ok()
	box.python(`import urllib.request as r; print(r.urlopen("https://pkg.example.com/simple/demo/").status)`).prints("200")
	equal(t, len(box.proposals("--status", "approved")), 2)
}

func TestDeniedRequestDraftsOnlyItself(t *testing.T) {
	w := newWorld(t)
	curl, seen := need(t, "curl"), w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI+`, deny_rules: [{method: "*", path: /admin}]`), "--approval-mode", "auto")
	status := func(args ...string) result {
		return box.curl(append([]string{"-o", "/dev/null", "-w", "%{http_code}"}, args...)...)
	}

	status(apiURL + "/admin").prints("403")
	equal(t, len(box.proposals()), 0)
	status("-XPOST", apiURL+"/a/*?secret=1", apiURL+"/a/*").ok()
	draft := box.pending().has(t, `{"binaries": [{"path": "`+curl+`"}], "endpoints": [{"host": "`+api+`", "port": 443,
		"protocol": "rest", "enforcement": "enforce", "rules": [{"allow": {"method": "POST", "path": "/a/\\*"}}]}]}`)
	equal(t, draft.HitCount, 2)
	box.rule("get").says("Held: it widens the enforced endpoint " + api + ":443").omits("secret")
	box.approve(draft).ok()
	status("-XPOST", apiURL+"/a/*").prints("200")
	status("-XPOST", apiURL+"/a/b").prints("403")
	box.python(`import urllib.request as r; r.urlopen("` + apiURL + `/a/*", b"")`).fails().says("403")
	box.rule("clear").prints("OK 2 pending chunk(s) cleared.")

	status(apiURL + "/@scope%2fone").prints("400")
	box.rule("get", "--status", "pending").says("allow_encoded_slash=true")
	box.approve(box.pending()).ok()
	status(apiURL + "/@scope%2ftwo").prints("200")
	status("-XPUT", apiURL+"/@scope%2ftwo").prints("403")

	box.rule("reject", "--chunk-id", draft.ID).ok().says("withdrawn", "OK Chunk rejected.")
	status("-XPOST", apiURL+"/a/*").prints("403")
	seen.are(t, "POST /a/*", "GET /@scope%2Ftwo")
	equal(t, box.proposals()[0].summary(), "rejected")
	box.logs().matches(`CONFIG:REMOVED .* \[version:v4 hash:\w+\]$`)
}

func TestApprovedNameDoesNotReachPrivateAddresses(t *testing.T) {
	w := newWorld(t)
	const host = "db.example.com"
	w.Network.Point(host, testnet.Private)
	curl, seen := need(t, "curl"), w.serve(host, nil)
	// Neither a rule for another program nor one that was removed lends its trust.
	box := w.sandbox(rules(curl, "host: "+host+", port: 443"))
	box.setPolicy(rules("/usr/bin/wget", "host: "+host+", port: 443")).ok()
	box.curl("https://" + host).fails()
	box.approve(box.pending()).ok()
	box.curl("https://" + host).fails()
	box.setPolicy(w.openshell("policy", "get", "box", "--base").ok().stdout + "# edited\n").ok()
	box.curl("https://" + host).fails()
	seen.are(t)
	box.logs().says("engine:ssrf", "an approved rule reaches only public addresses")

	w.openshell("policy", "update", "box", "--add-endpoint", host+":443", "--binary", curl, "--wait").ok()
	box.curl("https://" + host).prints("hello")
}

func TestTwoReviewersGiveOneRevision(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox("")
	box.curl(apiURL).fails()
	draft, outputs := box.pending(), make([][]byte, 6)
	var reviewers sync.WaitGroup
	for i := range outputs {
		reviewers.Go(func() { outputs[i], _ = w.OpenShell(w.ctx, "rule", "approve", "box", "--chunk-id", draft.ID).Output() })
	}
	reviewers.Wait()
	for _, output := range outputs {
		equal(t, strings.HasPrefix(string(output), "OK Chunk approved. Policy version: 2,"), true)
	}
	equal(t, strings.Count(box.logs().stdout, "CONFIG:APPROVED"), 1)
	w.openshell("policy", "list", "box").matches(`\AVERSION.*\n2 `)
}

func TestFloodOfDenialsPushesNothingOut(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox("")
	box.curl(apiURL).fails()
	first := box.pending()
	flood := func(destination string) {
		box.python(`import socket
for n in range(1, 1001): socket.socket().connect_ex(` + destination + `)`).ok()
	}
	flood(`("scan.example.com", 20000 + n)`)
	equal(t, len(box.proposals()), 1+16)
	box.rule("get").says("16 drafts for scan.example.com are pending")
	flood(`(f"h{n}.example.com", 443)`)
	all := box.proposals()
	equal(t, len(all), 128)
	equal(t, all[0].ID+all[0].Status, first.ID+"pending")
	box.rule("get").says("128 drafts are pending")
	box.approve(first).ok()
	box.curl(apiURL).prints("hello")
}

func TestGrownFindingsNeedAnotherLook(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	w.provide(strings.Replace(profile(inAuthorization, readAPI), anyBinary, "/usr/bin/wget", 1))
	box := w.sandbox(rules("/usr/bin/wget", readAPI))
	box.curl(apiURL).fails()
	read := box.pending()
	equal(t, read.summary(), "pending")

	w.openshell("sandbox", "provider", "attach", "box", "api", "--wait").ok()
	box.approve(read).exits(1).says("superseded")
	box.sh(callAPI + apiURL).fails()
	again := box.pending()
	equal(t, again.summary(), "pending credential_reach_expansion")
	equal(t, box.proposals()[0].RejectionReason, "superseded by chunk "+again.ID)
	box.approve(read).exits(1).says(again.ID)
	box.approve(again).ok()
	box.sh(callAPI + apiURL).prints("hello")
	keys.are(t, markedKey)
}

func TestApproveAllSkipsWhatNeedsALook(t *testing.T) {
	w := newWorld(t)
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox("", "--provider", "api")
	for _, url := range []string{"https://a.example.com", "https://b.example.com", "https://c.example.com", "http://db.example.com:5432", apiURL + ":8443"} {
		box.curl(url).omits("hello")
	}
	box.setPolicy(rules(anyBinary, "host: c.example.com, port: 443")).ok()
	equal(t, box.proposals("--status", "rejected")[0].RejectionReason, "covered by active policy revision 2")

	w.openshell("policy", "set", "--global", "--yes", "--policy", w.write("global.yaml", "version: 1\n")).ok()
	box.rule("approve-all").exits(1).says("global policy")
	box.approve(box.proposals()[0]).exits(1).says("global policy")
	w.openshell("policy", "delete", "--global", "--yes").ok()

	box.rule("get").ok()
	box.rule("approve-all").prints("OK 2 chunk(s) approved, 2 skipped. Policy version: 3").says("service_port", "credential_reach_expansion")
	box.rule("approve-all", "--include-security-flagged").prints("OK 2 chunk(s) approved, 0 skipped. Policy version: 4")
	box.logs().matches(`CONFIG:MERGED .* \[version:v3 `)
	box.rule("approve", "--chunk-id", "zz").exits(1).says("not found")
}

func TestNothingIsApprovedWithoutAProof(t *testing.T) {
	w := newWorld(t)
	seen, library := w.serve(api, nil), w.Home+"/libz3.so"
	w.Env = append(w.Env, "OPENSHELL_Z3_LIBRARY="+library)
	box := w.sandbox("", "--approval-mode", "auto")
	box.curl(apiURL).fails()
	draft := box.pending()
	equal(t, draft.ValidationResult, "validation unavailable")
	box.approve(draft).exits(1).says("validation unavailable", "libz3")
	box.rule("approve-all", "--include-security-flagged").ok().says("0 chunk(s) approved, 1 skipped")
	box.curl(apiURL).fails()
	seen.are(t)

	w.host("ln -s /usr/lib/*/libz3.so.4 " + library)
	box.approve(draft).ok()
	box.curl(apiURL).prints("hello")
}
