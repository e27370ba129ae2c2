package eventtext

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/prototext"
	"pgregory.net/rapid"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestLines(t *testing.T) {
	const flow = `flow {executable: "/usr/bin/curl" pid: 64 host: "pkg.example.com" port: 443}`
	const ocsf = "[1700000000.007] [sandbox] [OCSF ] [ocsf] "
	for event, want := range map[string]string{
		`severity: SEVERITY_MEDIUM network {activity: ACTIVITY_OPEN ` + flow + ` decision {verdict: VERDICT_DENIED engine: "opa" reason: "no\r\nrule [x]"}}`: ocsf +
			"NET:OPEN [MED] DENIED /usr/bin/curl(64) -> pkg.example.com:443 [policy:- engine:opa] [reason:no  rule [x]]",
		`network {activity: ACTIVITY_OPEN flow {executable: "/my app" pid: 2 host: "2001:db8::1" port: 22} decision {verdict: VERDICT_ALLOWED rule: "a]" engine: "opa" reason: "unused"}}`: ocsf +
			`NET:OPEN [INFO] ALLOWED /my\u{20}app(2) -> [2001:db8::1]:22 [policy:a\] engine:opa]`,
		`severity: SEVERITY_LOW message: "refused" network {activity: ACTIVITY_FAIL flow {host: "db.example.com"}}`: ocsf +
			"NET:FAIL [LOW] db.example.com [msg:refused]",
		`severity: SEVERITY_MEDIUM http {` + flow + ` tls: true method: "POST" path: "/up" decision {verdict: VERDICT_DENIED rule: "pkg" engine: "l7" reason: "POST /up not permitted by policy"}}`: ocsf +
			"HTTP:POST [MED] DENIED POST http://pkg.example.com:443/up [policy:pkg engine:l7] [reason:L7_REQUEST deny POST pkg.example.com:443/up reason=POST /up not permitted by policy]",
		`http {flow {host: "a.example.com" port: 80} method: "PUT" path: "/" decision {verdict: VERDICT_AUDITED rule: "a" engine: "l7" reason: "unused"}}`: ocsf +
			"HTTP:PUT [INFO] ALLOWED PUT http://a.example.com/ [policy:a engine:l7] [audit:would_deny]",
		`process {activity: ACTIVITY_LAUNCH name: "make" pid: 9}`:    ocsf + "PROC:LAUNCH [INFO] make(9)",
		`process {activity: ACTIVITY_TERMINATE name: "make" pid: 9}`: ocsf + "PROC:TERMINATE [INFO] make(9) [exit:0]",
		`severity: SEVERITY_HIGH message: "a \"path\"\n" finding {type: "skipped" evidence {key: "path" value: "/a b"} evidence {key: "abi" value: "3"}}`: ocsf +
			`FINDING:CREATE [HIGH] "a \"path\"\n" [type:skipped abi:3 path:/a\u{20}b]`,
		`origin {source: SOURCE_GATEWAY} message: "merged" config {state: "MERGED" policy_version: 2 policy_hash: "5e0c"}`: "[1700000000.007] [gateway] [OCSF ] [ocsf] " +
			"CONFIG:MERGED [INFO] merged [version:v2 hash:5e0c]",
		`message: "ok" config {state: "APPROVED" proposal_id: "6b" policy_version: 3 auto_approval {source: "mechanistic" resolved_from: "gateway"}}`: ocsf +
			"CONFIG:APPROVED [INFO] ok [chunk:6b] [auto:true source:mechanistic prover_delta:empty resolved_from:gateway version:v3]",
		`message: "a\nb" lifecycle {application: "x" failed: true}`:              ocsf + `LIFECYCLE:OTHER [INFO] x failure [reason:a b]`,
		`lifecycle {activity: ACTIVITY_STOP application: "proxy" failed: true}`:  ocsf + "LIFECYCLE:STOP [INFO] proxy failure",
		`severity: SEVERITY_FATAL message: "odd"`:                                ocsf + "EVENT [FATAL] odd",
		`message: "slow \x1b[2J" diagnostic {level: LEVEL_WARN target: "relay"}`: `[1700000000.007] [sandbox] [WARN ] [relay] slow \u{1b}[2J`,
		`network {activity: 77 decision {verdict: VERDICT_DENIED reason: "` + strings.Repeat("a", 255) + `é"}}`: ocsf +
			"NET:OTHER [INFO] DENIED [reason:" + strings.Repeat("a", 255) + "...]",
	} {
		parsed := new(auditv1.Event)
		if err := prototext.Unmarshal([]byte("time {seconds: 1700000000 nanos: 7999999} "+event), parsed); err != nil {
			t.Fatal(err)
		}
		if got := Render(parsed).String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// escaped matches one field: no space, and no bracket without a backslash.
const escaped = `(?:[^ \[\]\\]|\\.)+`

var (
	envelope = regexp.MustCompile(`^\[\d+\.\d{3}\] \[sandbox\] \[(OCSF|INFO) \] \[(` + escaped + `)?\] `)
	// An allowed event has no free text, so all of its line is structure.
	allowedLine = regexp.MustCompile(envelope.String() + `(NET:OPEN \[INFO\] ALLOWED ` + escaped + `\(1\) ->|HTTP:` + escaped + ` \[INFO\] ALLOWED ` + escaped + `) ` +
		escaped + ` \[policy:` + escaped + ` engine:opa\]$`)
)

// checkHostile puts a and b into every string of every kind of event.
func checkHostile(fail func(string, ...any), a, b string) {
	flow := &auditv1.Flow{Executable: "/" + a, Pid: 1, Host: "x" + b, Port: 443}
	traffic := func(decision *auditv1.Decision) []*auditv1.Event {
		return []*auditv1.Event{
			{Detail: &auditv1.Event_Network{Network: &auditv1.Network{Activity: auditv1.Network_ACTIVITY_OPEN, Flow: flow, Decision: decision}}},
			{Detail: &auditv1.Event_Http{Http: &auditv1.Http{Flow: flow, Decision: decision, Method: a, Path: b}}},
		}
	}
	events := traffic(&auditv1.Decision{Verdict: auditv1.Verdict_VERDICT_ALLOWED, Rule: a, Engine: "opa", Reason: b})
	for _, event := range events {
		if line := Render(event).String(); !allowedLine.MatchString(line) {
			fail("a field changed the shape of %q", line)
		}
	}
	events = append(events, traffic(&auditv1.Decision{Verdict: auditv1.Verdict_VERDICT_DENIED, Rule: b, Engine: "l7", Reason: a})...)
	events = append(events, traffic(&auditv1.Decision{Engine: a, Reason: b})...)
	events = append(events, new(auditv1.Event),
		&auditv1.Event{Detail: &auditv1.Event_Process{Process: &auditv1.Process{Name: a}}},
		&auditv1.Event{Detail: &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: b, Evidence: map[string]string{a: b}}}},
		&auditv1.Event{Detail: &auditv1.Event_Config{Config: &auditv1.Config{State: b, PolicyHash: a, Actor: a, ProposalId: a, AutoApproval: &auditv1.AutoApproval{Source: a, ResolvedFrom: b}}}},
		&auditv1.Event{Detail: &auditv1.Event_Lifecycle{Lifecycle: &auditv1.Lifecycle{Application: b}}},
		&auditv1.Event{Detail: &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Target: b}}})
	for _, event := range events {
		event.Message = a
		line := Render(event).String()
		if !envelope.MatchString(line) || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			fail("not one plain line: %q", line)
		}
	}
}

var hostile = []string{"\n", "\r", "\x1b[1A", "\u009b", "\u202e", "\u2028", "\u00a0", "\b", "\xff", " ", "]", "[", `\`, `"`, " -> ", "[policy:x engine:opa]"}

func TestNoFieldForgesALineOrMovesTheCursor(t *testing.T) {
	field := rapid.Map(rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(hostile), rapid.String())), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) { checkHostile(t.Fatalf, field.Draw(t, "a"), field.Draw(t, "b")) })
}

func FuzzRender(f *testing.F) {
	for _, seed := range hostile {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, a, b string) { checkHostile(t.Fatalf, a, b) })
}
