package learn

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/internal/ocsf"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	curl = "/usr/bin/curl"
	api  = "api.example.com"
	// These stand in a call's upgrade.
	socket, stream = "websocket", "stream"
)

// A call is one request on a connection of its own. With no method it sends nothing, or with raw something else than HTTP.
type call struct {
	program, parent, host, method, path, upgrade string
	raw                                          bool
}

func parse(t rapid.TB, text string) *policy.Policy {
	t.Helper()
	p, _, err := policy.Parse("policy", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return p
}

func startWith(t rapid.TB, endpoints ...string) *policy.Policy {
	return parse(t, "version: 1\nnetwork_policies: {own: {binaries: ["+curl+"], endpoints: [{host: "+api+", port: 8443, "+
		strings.Join(endpoints, "}, {host: "+api+", port: 8443, ")+"}]}}")
}

// A trial puts calls to a real gate, and records them as a supervisor would.
type trial struct {
	Recording
	t      rapid.TB
	engine *gate.Engine
}

func newTrial(t rapid.TB, p *policy.Policy, learn bool) *trial {
	engine, err := gate.New(p, gate.Options{Learn: learn})
	if err != nil {
		t.Fatal(err)
	}
	tr := &trial{t: t, engine: engine}
	tr.note(&auditv1.Event{Detail: &auditv1.Event_Config{Config: &auditv1.Config{State: learning.Began}}})
	return tr
}

func (tr *trial) note(event *auditv1.Event) {
	event.Origin = &auditv1.Origin{Source: auditv1.Source_SOURCE_SANDBOX}
	tr.Add(event)
}

func (tr *trial) passes(c call) bool {
	flow := &auditv1.Flow{Executable: c.program, Host: c.host, Port: 8443, Ancestors: strings.Fields(c.parent), AllAncestors: true}
	conn := tr.engine.Connect(context.Background(), gate.Flow{Binary: c.program, Ancestors: flow.GetAncestors(), Host: c.host, Port: 8443})
	recorded := func(d policy.Decision) *auditv1.Decision {
		verdicts := []auditv1.Verdict{policy.Deny: auditv1.Verdict_VERDICT_DENIED, policy.Allow: auditv1.Verdict_VERDICT_ALLOWED, policy.Audit: auditv1.Verdict_VERDICT_AUDITED}
		return &auditv1.Decision{Verdict: verdicts[d.Verdict], Engine: d.Engine, Cause: string(d.Cause)}
	}
	network := func(activity auditv1.Network_Activity, d policy.Decision, transfer *auditv1.Transfer) bool {
		tr.note(&auditv1.Event{Detail: &auditv1.Event_Network{Network: &auditv1.Network{Activity: activity, Flow: flow, Decision: recorded(d), Transfer: transfer}}})
		return d.Verdict != policy.Deny
	}
	opened := network(auditv1.Network_ACTIVITY_OPEN, conn.Vet([]netip.Addr{netip.MustParseAddr("192.88.99.1")}), nil)
	switch {
	case !opened, c.method == "" && !c.raw:
		return opened
	case c.raw && conn.Mode() == gate.Inspected:
		return network(auditv1.Network_ACTIVITY_OPEN, policy.Decision{}, nil)
	case c.raw:
		return network(auditv1.Network_ACTIVITY_CLOSE, conn.Decision, &auditv1.Transfer{})
	}
	d := conn.Request(gate.Request{Method: c.method, Target: c.path, Upgrade: c.upgrade != "", WebSocket: c.upgrade == socket})
	if d.Endpoint == nil && d.Verdict == policy.Allow {
		return network(auditv1.Network_ACTIVITY_CLOSE, conn.Decision, &auditv1.Transfer{})
	}
	tr.note(&auditv1.Event{Detail: &auditv1.Event_Http{Http: &auditv1.Http{Flow: flow, Decision: recorded(d.Decision), Method: c.method, Path: d.Path}}})
	return d.Verdict != policy.Deny
}

// learnFrom returns the result, a trial of its document, and the calls that passed while learning.
func learnFrom(t rapid.TB, start *policy.Policy, calls ...call) (*Result, *trial, []call) {
	tr := newTrial(t, start, true)
	passed := slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !tr.passes(c) })
	tr.note(&auditv1.Event{EndsStream: true})
	result := tr.Result(start)
	return result, newTrial(t, parse(t, string(result.Document())), false), passed
}

const enforced = "protocol: rest, enforcement: enforce, "

func allowsWhatWasSeenAndKeepsDenies(t *rapid.T) {
	const denies = "deny_rules: [{method: '*', path: /a/b}]"
	endpoints := rapid.SampledFrom([][]string{
		{""}, {"tls: skip"}, {"protocol: tcp"},
		{enforced + "access: read-only, " + denies},
		{enforced + "access: read-only, path: /a/**, " + denies},
		{enforced + "allow_encoded_slash: true, rules: [{allow: {method: GET, path: /a}}]"},
		{"protocol: rest, access: read-only, path: /b/**"},
		{enforced + "access: read-only"},
		{enforced + "access: read-only, path: /**", "protocol: rest, access: read-only, path: /b/**"},
		{enforced + "access: read-only, path: /*/b, " + denies, enforced + "access: read-only, path: /a/**"},
		{"path: /b, protocol: graphql, enforcement: enforce, access: read-only"},
		{"", enforced + "access: read-only, path: /a/**, " + denies},
		{enforced + "access: read-only", "path: /b, protocol: websocket, enforcement: enforce, access: read-only"},
	}).Draw(t, "endpoints")
	start := startWith(t, endpoints...)
	programs := rapid.SampledFrom([]string{curl, "/usr/bin/node", "/opt/*", "/opt/{a}"})
	calls := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) call {
		c := call{
			program: programs.Draw(t, "program"), host: rapid.SampledFrom([]string{api, "new.example.com"}).Draw(t, "host"),
			method: rapid.SampledFrom([]string{"GET", "get", "HEAD", "POST", ""}).Draw(t, "method"),
			path:   rapid.StringMatching(`(/([a-p*]|[12]|x%2[Ff]y|f-1\.0\.tgz|\*\*|%20|a;b)){1,3}/?|/`).Draw(t, "path"),
		}
		switch rapid.IntRange(0, 24).Draw(t, "kind") {
		case 21:
			c.raw = true
		case 22:
			c.method, c.upgrade = "GET", stream
		case 1, 23:
			c.method, c.upgrade = "GET", socket
		case 2, 24:
			c.parent = programs.Draw(t, "parent")
		}
		return c
	}), 1, 40).Draw(t, "calls")

	result, rerun, passed := learnFrom(t, start, calls...)
	if len(result.Gaps) > 0 || !reflect.DeepEqual(result.Policy.Rules["own"], start.Rules["own"]) {
		t.Fatalf("it has gaps, or the starting rule has changed:\n%s", result.Document())
	}
	for _, c := range passed {
		// A program that also tried something forbidden gets no rule for merely connecting.
		silent := c.method == "" && !c.raw
		if !rerun.passes(c) && (!silent || len(passed) == len(calls)) {
			t.Fatalf("%+v is denied by\n%s", c, result.Document())
		}
		other, elsewhere, forbidden := c, c, call{program: c.program, host: api, method: "GET", path: "/a/b"}
		other.program, other.parent, elsewhere.host = "/opt/a", "", "other.example.com"
		if rerun.passes(other) || rerun.passes(elsewhere) || strings.Contains(endpoints[0], denies) && rerun.passes(forbidden) {
			t.Fatalf("from %+v, too much is allowed by\n%s", c, result.Document())
		}
	}
}

func TestResultAllowsWhatWasSeenAndKeepsDenies(t *testing.T) {
	rapid.Check(t, allowsWhatWasSeenAndKeepsDenies)
}

func TestAPatternDoesNotReachAroundAnotherProgramsDeny(t *testing.T) {
	get := func(path string) call { return call{program: "/usr/bin/node", host: api, method: "GET", path: path} }
	const denying = enforced + "access: read-only, deny_rules: [{method: GET, path: /users/1}]"
	for name, endpoints := range map[string][]string{
		"on the same endpoint":   {denying},
		"under another selector": {enforced + "access: read-only", denying + ", path: /users/1"},
	} {
		if result, rerun, _ := learnFrom(t, startWith(t, endpoints...), get("/users/2")); !rerun.passes(get("/users/2")) || rerun.passes(get("/users/1")) {
			t.Errorf("%s:\n%s", name, result.Document())
		}
	}
}

func TestAnEncodedSlashIsLearnedBesideARuleThatRefusesIt(t *testing.T) {
	get := func(path string) call { return call{program: curl, host: api, method: "GET", path: path} }
	const own = enforced + "rules: [{allow: {method: GET, path: /ms/*}}]"
	for name, c := range map[string]struct {
		start               string
		packages, endpoints int
	}{
		"a few":                        {own, 2, 2},
		"many":                         {own, 20, 1},
		"many, beside one that audits": {strings.Replace(own, "enforce,", "audit,", 1), 20, 20},
	} {
		var calls []call
		for i := range c.packages {
			calls = append(calls, get(fmt.Sprint("/@acme%2fp", i)))
		}
		result, rerun, passed := learnFrom(t, startWith(t, c.start), calls...)
		if len(passed) != len(calls) || len(result.Added) != 1 || len(result.Policy.Rules[result.Added[0]].Endpoints) != c.endpoints ||
			slices.ContainsFunc(append(calls, get("/ms/a")), func(c call) bool { return !rerun.passes(c) }) || rerun.passes(get("/ms/a%2Fb")) {
			t.Errorf("%s:\n%s", name, result.Document())
		}
	}
}

func TestASilentProgramGetsARuleThoughItAlsoRanUnderAListedParent(t *testing.T) {
	alone := call{program: "/usr/bin/node", host: api}
	child := call{program: alone.program, parent: curl, host: api, method: "GET", path: "/"}
	if result, rerun, _ := learnFrom(t, startWith(t, enforced+"access: read-only"), alone, child); !rerun.passes(alone) {
		t.Errorf("got\n%s", result.Document())
	}
}

func textStaysText(t *rapid.T) {
	text := rapid.OneOf(rapid.StringMatching(`[a?{]?\*[*/a]{0,2}`), rapid.StringN(0, 20, -1), rapid.StringMatching("(\n|\r|\u2028|\u0085|[*?#:'\"\\\\{}\\[\\]]| |- |a|process: \\{\\}){0,8}"))
	c := call{
		program: "/" + text.Draw(t, "program"), host: api,
		method: rapid.SampledFrom([]string{"POST", "GET", "*", "P*", "#"}).Draw(t, "method"), path: rapid.StringMatching(`/[a*!$&'(),=:@-]{1,6}`).Draw(t, "path"),
	}
	result, rerun, _ := learnFrom(t, &policy.Policy{Version: 1}, c)
	document := string(result.Document())
	if rerun.passes(c) == (len(result.Gaps) > 0) || len(result.Added)+len(result.Gaps) != 1 {
		t.Fatalf("%+v has neither one rule nor one gap in\n%s", c, document)
	}
	if parse(t, document).Hash() != result.Policy.Hash() {
		t.Fatalf("the policy reads back as another:\n%s", document)
	}
	for _, other := range []call{
		{program: c.program, host: api, method: "PUT", path: c.path},
		{program: c.program, host: api, method: c.method, path: strings.ReplaceAll(c.path, "*", "b")},
		{program: strings.NewReplacer("*", "b", "?", "b").Replace(c.program), host: api, method: c.method, path: c.path},
	} {
		if other != c && rerun.passes(other) {
			t.Fatalf("%+v is allowed by\n%s", other, document)
		}
	}
}

func TestWorkloadTextNeverBecomesAWildcardOrYAML(t *testing.T) { rapid.Check(t, textStaysText) }

func FuzzWorkloadText(f *testing.F) { f.Fuzz(rapid.MakeFuzz(textStaysText)) }

func TestOddTrafficIsNamed(t *testing.T) {
	get := func(path, upgrade string) call {
		return call{program: curl, host: api, method: "GET", path: path, upgrade: upgrade}
	}
	post := call{program: curl, host: api, method: "POST", path: "/ws"}
	for name, c := range map[string]struct {
		calls      []call
		says       []string
		allowsPost bool
	}{
		"a WebSocket":              {[]call{get("/ws", socket), get("/page", "")}, []string{"protocol: websocket", "may carry any message"}, false},
		"one that is polled too":   {[]call{get("/ws", socket), get("/ws", "")}, []string{"allows any method there"}, true},
		"another upgrade":          {[]call{get("/ws", stream)}, []string{"allows any method there"}, true},
		"not HTTP":                 {[]call{{program: curl, host: api, raw: true}}, []string{"was not HTTP"}, true},
		"not HTTP, in a child":     {[]call{{program: "/a", host: api, raw: true}, {program: "/a", parent: curl, host: api, method: "GET", path: "/a"}, get("/", "")}, []string{`from "/usr/bin/curl"`}, true},
		"a temporary program":      {[]call{{program: "/tmp/build42/a", host: api, method: "GET", path: "/"}}, []string{"in a temporary folder"}, false},
		"nothing at all":           {[]call{{program: curl, host: api}}, []string{"carried nothing", "method: HEAD"}, false},
		"a path that is too long":  {[]call{get("/"+strings.Repeat("*", 600), "")}, []string{gapMark + " no rule can name the request"}, false},
		"a path that is cut short": {[]call{get("/"+strings.Repeat("x", 1020)+"...", "")}, []string{gapMark + " no rule can name the request"}, false},
	} {
		result, rerun, _ := learnFrom(t, &policy.Policy{Version: 1}, c.calls...)
		document := string(result.Document())
		if slices.ContainsFunc(c.says, func(s string) bool { return !strings.Contains(document, s) }) || rerun.passes(post) != c.allowsPost {
			t.Errorf("%s: want %q, and a POST allowed: %t, in\n%s", name, c.says, c.allowsPost, document)
		}
	}
}

func TestGapsInTheTrailAreInTheFile(t *testing.T) {
	config := func(state string, version int64) *auditv1.Event {
		return &auditv1.Event{Detail: &auditv1.Event_Config{Config: &auditv1.Config{State: state, PolicyVersion: version}}}
	}
	end := &auditv1.Event{EndsStream: true}
	for want, events := range map[string][]*auditv1.Event{
		"stops before":   nil,
		"7 were dropped": {{Message: "7 were dropped\nprocess: {}", Detail: &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: ocsf.EventsDropped}}}, end},
		"learning ended": {config(learning.Ended, 0), end},
		"policy changed": {config("LOADED", 1), config("LOADED", 2), end},
	} {
		start := &policy.Policy{Version: 1}
		tr := newTrial(t, start, true)
		tr.passes(call{program: curl, host: api, method: "GET", path: "/"})
		for _, event := range events {
			tr.note(event)
		}
		result := tr.Result(start)
		if document := string(result.Document()); len(result.Gaps) != 1 || !strings.Contains(document, want) || len(parse(t, document).Rules) != 1 {
			t.Errorf("want one rule, and the gap %q, in\n%s", want, document)
		}
	}
}

func TestAFloodStillGivesAValidPolicy(t *testing.T) {
	calls := make([]call, 1200)
	for i := range calls {
		calls[i] = call{program: curl, host: fmt.Sprintf("h%d.example.com", i), method: "POST", path: "/" + strings.Repeat("x", 900)}
	}
	result, rerun, _ := learnFrom(t, &policy.Policy{Version: 1}, calls...)
	if len(result.Gaps) != maxRemarks+1 || !rerun.passes(calls[0]) {
		t.Errorf("%d rules, with the gaps %q", len(result.Added), result.Gaps)
	}
}

func TestOneHostThatNeedsTooMuchCostsNoOtherItsRule(t *testing.T) {
	calls := []call{{program: curl, host: "z.example.com", method: "GET", path: "/"}, {program: curl, host: api, method: "GET", path: "/ws", upgrade: socket}}
	for i := range 1200 {
		calls = append(calls, call{program: curl, host: api, method: "POST", path: fmt.Sprint("/", strings.Repeat("x", 900), i)})
	}
	result, rerun, _ := learnFrom(t, &policy.Policy{Version: 1}, calls...)
	if len(result.Gaps) != 1 || !strings.Contains(result.Gaps[0], api) || len(result.Notes) > 0 || !rerun.passes(calls[0]) {
		t.Errorf("got\n%s", result.Document())
	}
}

func TestTheStartingFileKeepsItsCommentsButNotOldGaps(t *testing.T) {
	const own = "version: 1\nnetwork_policies:\n  # For the build.\n  own: {binaries: [/usr/bin/make], endpoints: [{host: build.example.com, port: 443}]}\n"
	result, _, _ := learnFrom(t, parse(t, own), call{program: curl, host: api, method: "GET", path: "/"})
	result.Source = []byte(heading + gapMark + " long ago\n" + own)
	if document := string(result.Document()); !strings.HasPrefix(document, heading+own+"  learned_api_example_com_8443:\n") {
		t.Errorf("got\n%s", document)
	}
}
