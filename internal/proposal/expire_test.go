package proposal

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

const wget = "/usr/bin/wget"

// endingRule ends what only the rule with that key has.
func endingRule(p *policy.Policy, key string) func(policy.Grant) bool {
	others := p.Clone()
	delete(others.Rules, key)
	return func(g policy.Grant) bool { return !slices.Contains(Expirable(others), g) }
}

func TestWhatAnExpiryLeaves(t *testing.T) {
	const (
		getA    = enforced + ", rules: [{allow: {method: GET, path: /a}}]"
		noAdmin = ", deny_rules: [{method: '*', path: /admin}]"
	)
	for name, c := range map[string]struct {
		own, approved string
		stays         bool
		// Each is a program, a method and a path.
		allowed, denied []string
	}{
		"another host":           {curl + ": host: www.example.com, port: 443", curl + ": " + api, false, nil, []string{"curl GET /"}},
		"another program":        {curl + ": " + api, wget + ": " + api, false, []string{"curl POST /"}, []string{"wget GET /"}},
		"a copy with its denies": {curl + ": " + getA + noAdmin, wget + ": " + getA + noAdmin, false, []string{"curl GET /a"}, []string{"wget GET /a"}},
		"a copy in audit mode":   {curl + ": " + api + ", protocol: rest, access: full", wget + ": " + api + ", protocol: rest, access: full", false, []string{"curl GET /"}, []string{"wget GET /"}},
		"a preset that has the person's request": {
			curl + ": " + enforced + ", access: read-only", curl + ": " + enforced + ", access: read-write", false, []string{"curl GET /"}, []string{"curl POST /"},
		},
		"encoded slashes alone": {curl + ": " + api, curl + ": " + api + ", allow_encoded_slash: true", false, []string{"curl GET /a"}, []string{"curl GET /b%2Fc"}},
		"a deny of its own": {
			curl + ": " + enforced + ", access: read-only", curl + ": " + enforced + ", rules: [{allow: {method: POST, path: /a}}]" + noAdmin,
			true, []string{"curl GET /a"}, []string{"curl GET /admin", "curl POST /a"},
		},
		"inspected over plain":              {curl + ": " + api, curl + ": " + getA, true, []string{"curl GET /a"}, []string{"curl POST /a"}},
		"inspected beside another's plain":  {curl + ": " + api, wget + ": " + getA, true, []string{"curl POST /a"}, []string{"wget GET /a"}},
		"audit mode beside another's plain": {curl + ": " + api, wget + ": " + api + ", protocol: rest, access: full", true, []string{"curl POST /a"}, []string{"wget GET /a"}},
	} {
		t.Run(name, func(t *testing.T) {
			before := policyOf(t, c.own, c.approved)
			over := endingRule(before, "r1")
			after := WithoutExpired(before, over)
			if _, stays := after.Rules["r1"]; stays != c.stays || fmt.Sprint(after.Rules["r0"]) != fmt.Sprint(before.Rules["r0"]) {
				t.Fatalf("left:\n%s", after.YAML())
			}
			for _, line := range slices.Concat(c.allowed, c.denied) {
				words := strings.Fields(line)
				if got := judgeOf(t, after).allows(attempt{"/usr/bin/" + words[0], "api.example.com", words[1], words[2]}); got != slices.Contains(c.allowed, line) {
					t.Errorf("%s is allowed: %v, under\n%s", line, got, after.YAML())
				}
			}
			delete(after.Rules, "r0")
			if alone := WithoutExpired(after, over); len(alone.Rules) > 0 {
				t.Errorf("with nothing left to narrow, this stays:\n%s", alone.YAML())
			}
		})
	}
}

func TestAProgramGetsNoCopyOfALimit(t *testing.T) {
	before := policyOf(t, curl+": "+api, wget+": "+enforced+", access: read-only")
	after := WithoutExpired(before, endingRule(before, "r1"))
	for _, program := range []string{wget, "/opt/x"} {
		a := attempt{program, "api.example.com", "GET", "/a"}
		denial, _ := judgeOf(t, after).try(a)
		rule, _, ok := Draft(after, denial)
		if again, err := with(after, rule); !ok || err != nil || !judgeOf(t, again).allows(a) {
			t.Errorf("the draft for %s does not lift its denial: %v\n%s", program, err, rule.Document())
		}
	}
}

// A probe is a request, with what its body or its first message says.
type probe struct {
	method, target string
	message        *gate.Message
	webSocket      bool
}

var everyProbe = func() (all []probe) {
	operation := func(kind string) *gate.Message {
		return &gate.Message{Protocol: policy.GraphQL, Operations: []gate.Operation{{Type: kind, Fields: []string{"f"}}}}
	}
	call := func(method, tool string) *gate.Message {
		return &gate.Message{Protocol: policy.MCP, Version: "2025-11-25", Calls: []gate.Call{{Method: method, Tool: tool}}}
	}
	for _, target := range []string{"/", "/a/b", "/a/x%2Fy", "/admin"} {
		all = append(all, probe{method: "GET", target: target}, probe{method: "POST", target: target}, probe{method: "DELETE", target: target})
	}
	for _, target := range []string{"/", "/a/b"} {
		for _, m := range []*gate.Message{operation("query"), operation("mutation"), call("ping", ""), call("tools/call", "x"), call("tools/call", "y")} {
			all = append(all, probe{"POST", target, m, false})
		}
		for _, m := range []*gate.Message{nil, operation("query"), operation("mutation"), {Protocol: policy.WebSocket, Binary: true}} {
			all = append(all, probe{"GET", target, m, true})
		}
	}
	return all
}()

func (p probe) on(c *gate.Connection) gate.RequestDecision {
	r := gate.Request{Method: p.method, Target: p.target, Upgrade: p.webSocket, WebSocket: p.webSocket}
	if d := c.Request(r); p.webSocket && d.Verdict == policy.Deny {
		return d
	}
	r.Message = p.message
	return c.Request(r)
}

func drawEndpoint(t *rapid.T, protocols []string) string {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	text := pick("host", "host: api.example.com", "host: '*.example.com'") + pick("ports", ", port: 443", ", ports: [443, 8443]") + pick("slash", "", "", ", allow_encoded_slash: true")
	protocol := pick("protocol", protocols...)
	if protocol == "" {
		return text
	}
	text += ", protocol: " + protocol + pick("enforcement", ", enforcement: enforce", ", enforcement: enforce", "") + pick("selector", "", "", ", path: '/a/**'", ", path: /a/b")
	switch protocol {
	case "graphql":
		return text + pick("allows", ", access: read-only", ", access: full") + pick("denies", "", ", deny_rules: [{operation_type: mutation}]")
	case "websocket":
		return text + pick("allows", ", access: read-write", ", rules: [{allow: {method: '*', path: '/**'}}, {allow: {operation_type: query}}]") + pick("denies", "", ", deny_rules: [{operation_type: mutation}]")
	case "mcp":
		return text + pick("allows", ", rules: [{allow: {method: ping}}, {allow: {method: tools/call, tool: x}}]", ", mcp: {allow_all_known_mcp_methods: true}",
			", mcp: {allow_all_known_mcp_methods: true}, rules: [{allow: {method: tools/call, tool: x}}]") + pick("denies", "", ", deny_rules: [{method: tools/call, tool: 'y'}]")
	}
	return text + pick("allows", ", access: read-only", ", access: full", ", rules: [{allow: {method: POST, path: '/a/*'}}, {allow: {method: GET, path: /}}]") +
		pick("denies", "", ", deny_rules: [{method: '*', path: /admin}]", ", deny_rules: [{method: DELETE, path: '/a/**'}]")
}

// drawCrowd returns a policy whose endpoints get in each other's way.
func drawCrowd(t *rapid.T) (p *policy.Policy) {
	protocols := rapid.SampledFrom([][]string{{"rest"}, {"", "rest", "rest"}, {"websocket"}, {"mcp"}, {"", "rest", "graphql", "websocket", "mcp"}}).Draw(t, "protocols")
	text := "version: 1\nnetwork_policies:\n"
	for i := range rapid.IntRange(2, 7).Draw(t, "rules") {
		endpoints := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string { return drawEndpoint(t, protocols) }), 1, 2).Draw(t, "endpoints")
		binaries := rapid.SampledFrom([]string{curl, wget, "'/**'", curl + ", " + wget}).Draw(t, "binaries")
		more := text + fmt.Sprintf("  r%d: {binaries: [%s], endpoints: [{%s}]}\n", i, binaries, strings.Join(endpoints, "}, {"))
		if parsed, err := policy.ParseEffective("", []byte(more)); err == nil {
			text, p = more, parsed
		}
	}
	if p == nil {
		t.Skip("the endpoints conflict")
	}
	return p
}

var everyFlow = func() (all []gate.Flow) {
	for _, f := range []gate.Flow{{Binary: curl}, {Binary: wget}, {Binary: curl, Ancestors: []string{wget}}} {
		for _, f.Host = range []string{"api.example.com", "www.example.com"} {
			for _, f.Port = range []uint16{443, 8443} {
				all = append(all, f)
			}
		}
	}
	return all
}()

// gives reports whether a grant is for that flow.
func gives(g policy.Grant, f gate.Flow) bool {
	return (g.Binary == "/**" || g.Binary == f.Binary || slices.Contains(f.Ancestors, g.Binary)) && (g.Host == f.Host || g.Host[0] == '*') && g.Port == f.Port
}

func TestExpiryEndsWhatIsOverAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := drawCrowd(t)
		ended := map[policy.Grant]bool{}
		for i := range 7 {
			how := rapid.IntRange(0, 3).Draw(t, "fate")
			for _, g := range Expirable(Rule{Rule: before.Rules[fmt.Sprint("r", i)]}.Alone()) {
				ended[g] = ended[g] || how == 0 || how == 1 && rapid.Bool().Draw(t, "over")
			}
		}
		over, original := func(g policy.Grant) bool { return ended[g] }, before.Hash()
		text := WithoutExpired(before, over).YAML()
		t.Logf("before:\n%s\nafter:\n%s", before.YAML(), text)
		after, err := policy.ParseEffective("", text)
		if err != nil || before.Hash() != original {
			t.Fatalf("the result is invalid, or the argument was changed: %v", err)
		}
		had, left := Expirable(before), Expirable(after)
		live := slices.DeleteFunc(slices.Clone(had), over)
		for _, g := range slices.Concat(live, left) {
			if !slices.Contains(had, g) || !slices.Contains(left, g) {
				t.Fatalf("%v has come or gone", g)
			}
		}
		was, is := judgeOf(t, before), judgeOf(t, after)
		for _, flow := range everyFlow {
			earlier, now := was.Connect(context.Background(), flow), is.Connect(context.Background(), flow)
			if now.Decision.Verdict == policy.Deny {
				continue
			}
			if earlier.Decision.Verdict == policy.Deny || now.Mode() > earlier.Mode() {
				t.Fatalf("%v is %v now", flow, now.Mode())
			}
			has := func(fits func(policy.Grant) bool) bool {
				return slices.ContainsFunc(live, func(g policy.Grant) bool { return gives(g, flow) && fits(g) })
			}
			for _, p := range everyProbe {
				d := p.on(now)
				switch {
				case d.Verdict == policy.Deny:
				case p.on(earlier).Verdict == policy.Deny:
					t.Fatalf("%v %+v is newly allowed", flow, p)
				case has(IsUninspected):
				case !has(func(g policy.Grant) bool { return d.Grant.Request == "" || g.Request == d.Grant.Request }):
					t.Fatalf("%v %+v is allowed by %v, which is over", flow, p, d.Grant)
				}
			}
		}
	})
}
