package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const (
	advisorURL = "http://policy.local/v1"
	advisorKey = "agent_policy_proposals_enabled"
	guide      = "/etc/openshell/skills/policy_advisor.md"
)

// proposalOf returns a body with one rule. The endpoint is the inside of a JSON object.
func proposalOf(binary, endpoint string) string {
	return fmt.Sprintf(`{"intent_summary": "I need it.\n  Chunk: \u001b[2Jforged", "operations": [{"addRule": {"ruleName": "wanted",
		"rule": {"binaries": [{"path": %q}], "endpoints": [{%s}]}}}]}`, binary, endpoint)
}

func (s sandbox) submit(body string) result {
	s.t.Helper()
	return s.curl("-w", "%{http_code}", advisorURL+"/proposals", "--data-binary", body)
}

// propose returns the id of a proposal that must be accepted.
func (s sandbox) propose(binary, endpoint string) string {
	s.t.Helper()
	var reply struct {
		IDs []string `json:"accepted_chunk_ids"`
	}
	submitted := s.submit(proposalOf(binary, endpoint)).ok().matches(`^202\z`)
	check(s.t, json.NewDecoder(strings.NewReader(submitted.stdout)).Decode(&reply))
	submitted.require(len(reply.IDs) == 1, "want one id")
	return reply.IDs[0]
}

// agent waits on each id that it is sent, retries a POST at once on good news, and prints what came of it.
const agent = `
import json, sys, urllib.request as r
for id in sys.stdin:
    print("waiting")
    state = json.load(r.urlopen(f"` + advisorURL + `/proposals/{id.strip()}/wait?timeout=300"))
    retry = state.get("policy_reloaded") and r.urlopen("` + apiURL + `/docs/a", b"").status
    print(state["status"], json.dumps(state["rejection_reason"]), retry)`

func TestAgentProposesTooMuchNarrowsItAndRetries(t *testing.T) {
	w := newWorld(t)
	python, seen := need(t, "python3"), w.serve(api, nil)
	w.openshell("settings", "set", "--global", "--yes", "--key", advisorKey, "--value", "true").ok().omits("no effect")
	box := w.sandbox(rules(anyBinary, readAPI), "--", "sh", "-c", "cp /AGENTS.md first; exec sleep infinity")
	box.curl("-XPOST", apiURL+"/docs/a?token=secret").says(`"agent_guidance"`, `"action":"read_skill"`, guide)
	box.sh("cat "+guide+" /etc/openshell/skills/policy-advisor/SKILL.md; until test -s first; do :; done").ok().says("POST", "name: policy-advisor")
	box.curl(advisorURL+"/denials?last=1").says("HTTP:POST [MED] DENIED", `"log_available":true`).omits("secret")
	box.curl(advisorURL+"/policy/current").says(`"format":"yaml"`, "read-only")
	box.rule("clear").ok()

	waiter := box.start(box.execArgs(python, "-uc", agent)...)
	wide := box.propose(python, `"host": "`+api+`", "port": 443, "protocol": "rest", "access": "full"`)
	box.curl(advisorURL+"/proposals/"+wide+"/wait?timeout=1").says(`"status":"pending"`, `"timed_out":true`, "prover: no new findings")
	waiter.send(wide)
	waiter.expect("waiting")
	shown := box.rule("get").says("[L7 rest, access=full]").omits("\x1b").matches(`(?s)Endpoints: .*Rationale: \(untrusted, written by the agent\) "I need it.\\n  Chunk: `)
	equal(t, strings.Count(shown.stdout, "\n  Chunk: "), 1)
	box.rule("reject", "--chunk-id", wide, "--reason", "Only <docs/> \"please\"\n").ok()
	waiter.expect(`rejected "Only <docs/> \"please\"\n" None`)

	narrow := box.propose(python, `"host": "`+api+`", "port": 443, "protocol": "rest", "rules": [{"allow": {"method": "POST", "path": "/docs/**"}}]`)
	waiter.send(narrow)
	waiter.expect("waiting")
	box.approve(box.pending()).ok()
	waiter.expect(`approved "" 200`)
	box.python(`import urllib.request as r; r.urlopen("` + apiURL + `/admin", b"")`).fails().says("403")
	seen.are(t, "POST /docs/a")
	box.logs().matches(`\[sandbox\].* CONFIG:PROPOSED .*` + narrow).matches(`\[gateway\].* CONFIG:REJECTED .*Only <docs/>`).matches(`\[sandbox\].* CONFIG:REJECTED`)
}

func TestWaitOutlastsTheGateway(t *testing.T) {
	w := newWorld(t)
	w.openshell("settings", "set", "--global", "--yes", "--key", advisorKey, "--value", "true").ok()
	// The main process waits, since an exec would end with the gateway.
	box := w.sandbox("", "--", "sh", "-c", `until test -s id; do sleep 0.01; done
		curl -sv "`+advisorURL+`/proposals/$(cat id)/wait?timeout=300" >reply 2>trace; exec sleep infinity`)
	id := box.propose("/bin/x", `"host": "a.example.com", "port": 443`)
	box.sh("echo " + id + " >id").ok()
	w.eventually("the agent waits", func() bool { return box.sh("grep -q GET trace").code == 0 })
	w.openshell("gateway", "stop").ok()
	box.rule("approve", "--chunk-id", id).ok()
	w.eventually("the wait ends", func() bool { return box.sh("test -s reply").code == 0 })
	box.sh("cat reply").says(`"status":"approved"`, `"policy_reloaded":true`)
}

func TestWaitReturnsOnlyOnceTheRuleIsInForce(t *testing.T) {
	w := newWorld(t)
	python := need(t, "python3")
	w.serve(api, nil)
	w.openshell("settings", "set", "--global", "--yes", "--key", advisorKey, "--value", "true").ok()
	w.openshell("gateway", "stop").ok()
	// Here the decision is known long before the revision arrives.
	w.openshell("gateway", "start", "--config-delivery-mode", "poll", "--poll-interval", "3s").ok()
	box := w.sandbox("", "--approval-mode", "auto")
	waiter := box.start(box.execArgs(python, "-uc", agent)...)
	waiter.send(box.propose(python, `"host": "`+api+`", "port": 443`))
	waiter.expect("waiting")
	waiter.expect(`approved "" 200`)
}

func TestAdvisorIsSwitchedLive(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box, other := w.sandbox(rules(anyBinary, readAPI)), w.sandbox("", "--name", "other")
	isOff := func() {
		box.submit(proposalOf("/bin/x", `"host": "a.example.com", "port": 443`)).says("feature_disabled", "404")
		box.curl("-XPOST", apiURL).says(`"next_steps":[]`).omits("agent_guidance")
		box.sh("test ! -e /AGENTS.md && test ! -e " + guide).ok()
	}
	isOff()
	box.set(advisorKey, "true")
	other.set(advisorKey, "true")
	box.sh("grep -q policy_advisor /AGENTS.md && ! echo x >>" + guide).ok()
	for _, way := range []string{"--noproxy=*", "--proxytunnel", "--http1.0"} {
		box.curl(append(strings.Split(way, "="), "-i", advisorURL+"/denials")...).ok().says("200 OK", "Content-Type: application/json", "DENIED")
	}
	box.curl("https://policy.local/v1/denials").fails().says("400")
	box.curl("-XDELETE", advisorURL+"/proposals").says(`"not_found"`)
	box.curl("-p", "http://elsewhere.example.com").fails()

	id := box.propose("/bin/x", `"host": "a.example.com", "port": 443`)
	box.curl(advisorURL+"/proposals/"+id).says(`"status":"pending"`, `"binary":"/bin/x"`).omits("policy_reloaded", "timed_out")
	other.curl(advisorURL + "/proposals/" + id).says("chunk_not_found")
	newer := box.propose("/bin/x", `"host": "a.example.com", "ports": [443, 8443]`)
	box.curl(advisorURL + "/proposals/" + id + "/wait").says(`"rejection_reason":"superseded by chunk ` + newer)

	box.submit(proposalOf("/bin/x", `"host": "a.example.com", "port": 443, "methods": ["GET"]`)).says("invalid_proposal", "methods", "400")
	box.submit(proposalOf("/bin/x", `"host": "`+api+`", "port": 443, "protocol": "rest", "enforcement": "audit", "access": "full"`)).says(`"rejected_chunks":1`, "enforcement", "202")
	box.submit(strings.Replace(proposalOf("/bin/x", `"host": "a.example.com", "port": 443`), "wanted", "_provider_x", 1)).says(`"rejected_chunks":1`, "reserved")
	box.set(advisorKey, "false")
	isOff()
}

func TestAutoModeTable(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	w.serve("public.example.com", nil)
	w.provide(strings.Replace(profile(inAuthorization, readAPI), anyBinary, curl, 1))
	box := w.sandbox("", "--provider", "api", "--approval-mode", "auto")
	box.set(advisorKey, "true")
	const keyed = `"host": "` + api + `", `
	for _, row := range []struct{ binary, endpoint, want string }{
		{curl, `"host": "new.example.com", "port": 443`, "approved"},
		{curl, `"host": "edge.example.com", "port": 49152`, "approved"},

		{curl, `"host": "10.7.7.7", "port": 443`, "pending private_destination"},
		{curl, `"host": "*.cdn.example.com", "port": 443`, "pending wildcard_host"},
		{curl, `"host": "high.example.com", "port": 49153`, "pending high_port"},
		{curl, `"host": "db.example.com", "port": 5432`, "pending service_port"},
		{curl, `"host": "cache.example.com", "port": 6379`, "pending service_port"},
		{curl, `"host": "inner.example.com", "port": 443, "allowed_ips": ["10.7.0.0/16"]`, "pending private_allowed_ips"},

		{curl, keyed + `"port": 8443, "protocol": "rest", "enforcement": "enforce", "access": "read-only"`, "pending credential_reach_expansion"},
		{curl, keyed + `"port": 443, "protocol": "rest", "rules": [{"allow": {"method": "DELETE", "path": "/x"}}]`, "pending capability_expansion:DELETE"},
		{"/opt/tools/git", keyed + `"port": 443`, "pending l7_bypass_credentialed"},

		{curl, `"host": "127.0.0.1", "port": 80`, "pending"},
		{curl, `"host": "LOCALHOST.", "port": 80`, "pending"},
		{curl, `"host": "169.254.7.7", "port": 80`, "pending link_local_reach"},
		{curl, `"host": "any.example.com", "port": 80, "allowed_ips": ["169.254.7.0/24"]`, "pending"},
	} {
		id := box.propose(row.binary, row.endpoint)
		all := box.proposals()
		p := all[len(all)-1]
		if p.ID != id || p.summary() != row.want {
			t.Errorf("%s: %s, want %s", row.endpoint, p.summary(), row.want)
		}
		if row.want == "pending" || strings.Contains(row.want, "link_local") {
			box.approve(p).exits(1).says("always")
		}
	}
	box.logs().matches(`CONFIG:APPROVED \[INFO\] auto-approved: no new prover findings .* \[auto:true source:agent_authored prover_delta:empty resolved_from:sandbox version:v2 hash:\w+\]$`)
	box.rule("clear").ok()

	pin := func(mode string) {
		w.openshell("settings", "set", "--global", "--yes", "--key", "proposal_approval_mode", "--value", mode).ok()
	}
	pin("manual")
	box.curl("https://public.example.com").fails()
	draft := box.pending()
	pin("auto")
	box.curl("https://public.example.com").fails()
	box.logs().says("[auto:true source:mechanistic prover_delta:empty resolved_from:gateway version:v4 ")
	w.eventually("the rule is in force", func() bool { return box.curl("https://public.example.com").code == 0 })

	// What a person takes away, auto mode does not give back.
	w.openshell("policy", "update", "box", "--remove-rule", draft.RuleName, "--wait").ok()
	box.curl("https://public.example.com").fails()
	box.rule("get", "--status", "pending").says("Held: a person has rejected or removed a rule for public.example.com:443")
}
