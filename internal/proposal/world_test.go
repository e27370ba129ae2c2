package proposal

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

const (
	api      = "host: api.example.com, port: 443"
	enforced = api + ", protocol: rest, enforcement: enforce"
	curl     = "/usr/bin/curl"
)

// document has one rule for each "BINARY: ENDPOINT".
func document(rules ...string) string {
	text := "version: 1\nnetwork_policies:\n"
	for i, rule := range rules {
		binary, endpoint, _ := strings.Cut(rule, ": ")
		text += fmt.Sprintf("  r%d: {binaries: [{path: %q}], endpoints: [{%s}]}\n", i, binary, endpoint)
	}
	return text
}

func policyOf(t *testing.T, rules ...string) *policy.Policy {
	t.Helper()
	p, err := policy.ParseEffective("", []byte(document(rules...)))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func ruleOf(t *testing.T, rule string) Rule {
	t.Helper()
	parsed, err := Parse(document(rule))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// with returns the policy that an approval would give, through its stored form.
func with(p *policy.Policy, r Rule) (*policy.Policy, error) {
	rules := map[string]policy.Rule{"approved": r.Rule}
	maps.Copy(rules, p.Rules)
	return policy.ParseEffective("", (&policy.Policy{Version: 1, Rules: rules}).YAML())
}

type attempt struct{ binary, host, method, target string }

// A judge is the real pair of gates.
type judge struct{ *gate.Engine }

func judgeOf(t rapid.TB, p *policy.Policy) judge {
	engine, err := gate.New(p, gate.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return judge{engine}
}

// try returns the denial as a supervisor reports it.
func (j judge) try(a attempt) (denial Denial, denied bool) {
	denial = Denial{Binary: a.binary, Host: a.host, Port: 443}
	connection := j.Connect(context.Background(), gate.Flow{Binary: a.binary, Host: a.host, Port: 443})
	if connection.Decision.Verdict == policy.Deny {
		denial.Cause = connection.Decision.Cause
		return denial, true
	}
	d := connection.Request(gate.Request{Method: a.method, Target: a.target})
	denial.Cause, denial.Method, denial.Path, denial.Endpoint = d.Cause, a.method, d.Path, d.Endpoint
	return denial, d.Verdict == policy.Deny
}

func (j judge) allows(a attempt) bool {
	_, denied := j.try(a)
	return !denied
}

// everyAttempt is small enough to try whole, and has names that would be patterns if they were not escaped.
var everyAttempt = func() (all []attempt) {
	for _, binary := range []string{curl, "/opt/*", "/opt/x"} {
		for _, host := range []string{"api.example.com", "www.example.com"} {
			for _, method := range []string{"GET", "POST", "DELETE"} {
				for _, target := range []string{"/", "/a", "/a/b", "/a/*", "/a/**", "/a/x%2Fy", "/admin", "/b%2Fc"} {
					all = append(all, attempt{binary, host, method, target})
				}
			}
		}
	}
	return all
}()

func drawRule(t *rapid.T, selectors ...string) string {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	rule := pick("binary", curl, "/opt/*", "/**") + ": port: 443, host: " + pick("host", "api.example.com", "'*.example.com'")
	if rapid.IntRange(0, 5).Draw(t, "inspected") == 0 {
		return rule
	}
	return rule + ", protocol: rest, enforcement: enforce" + pick("selector", append(selectors, "")...) +
		pick("allows", ", access: read-only", ", access: full", ", rules: [{allow: {method: POST, path: '/a/*'}}]", ", rules: [{allow: {method: '*', path: '/a/**'}}]") +
		pick("denies", "", ", deny_rules: [{method: '*', path: /admin}]", ", deny_rules: [{method: DELETE, path: '/a/**'}]") +
		pick("slash", "", "", ", allow_encoded_slash: true")
}

func drawPolicy(t *rapid.T) *policy.Policy {
	rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string { return drawRule(t, "", ", path: '/a/**'") }), 1, 3).Draw(t, "rules")
	p, err := policy.ParseEffective("", []byte(document(rules...)))
	if err != nil {
		t.Skip("the endpoints conflict")
	}
	return p
}
