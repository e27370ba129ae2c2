package suite_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/policy/suite"
)

const (
	header = "version: 1\ndefaults: {binary: /bin/curl, host: api.example.com}\ntests:\n"
	rules  = `version: 1
network_policies:
  all:
    binaries: [/bin/curl]
    endpoints:
      - {host: api.example.com, port: 443, protocol: rest, enforcement: enforce, access: read-only, deny_rules: [{method: GET, path: /admin/**}]}
      - {host: audit.example.com, port: 443, protocol: rest, access: read-only}
      - {host: db.example.com, port: 443, allowed_ips: [10.0.0.0/24]}
      - {host: gql.example.com, port: 443, protocol: graphql, enforcement: enforce, access: read-only}
      - {host: mcp.example.com, port: 443, protocol: mcp, enforcement: enforce, rules: [{allow: {method: tools/call, tool: read_*}}]}
      - {host: rpc.example.com, port: 443, protocol: json-rpc, enforcement: enforce, rules: [{allow: {method: ping}}]}
      - {host: ws.example.com, port: 443, protocol: websocket, enforcement: enforce, access: read-only}
      - {host: sub.example.com, port: 443, protocol: websocket, enforcement: enforce, rules: [{allow: {method: GET, path: /}}, {allow: {operation_type: subscription}}]}
`
)

func parsePolicy(t rapid.TB, text string) *policy.Policy {
	p, _, err := policy.Parse("policy", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func run(t rapid.TB, p *policy.Policy, text string) []suite.Result {
	s, err := suite.Parse("t.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	results, err := s.Run(context.Background(), p)
	if err != nil || len(results) == 0 {
		t.Fatalf("got %v, %v", results, err)
	}
	return results
}

func TestOutcomes(t *testing.T) {
	p := parsePolicy(t, rules)
	const post, get = "method: POST, path: /, host: ", "method: GET, path: /, host: "
	for test, failure := range map[string]string{
		"expect: allow, rule: all":                                                  "",
		"method: get, path: '/a?b=c', expect: ALLOW":                                "",
		"binary: /bin/git, ancestors: [/bin/curl], expect: allow":                   "",
		"method: GET, path: /admin/a, expect: deny, cause: deny_rule":               "",
		"method: POST, path: /, expect: allow":                                      "expected allow, got deny: POST / not permitted",
		"port: 80, method: POST, path: /, expect: deny, gate: request":              "expected gate request, got connection",
		"expect: allow, rule: other":                                                "expected rule other, got all",
		"method: GET, path: /../a, expect: deny":                                    "every policy denies it",
		"method: GET, path: /../a, expect: deny, cause: malformed":                  "",
		post + "audit.example.com, expect: deny":                                    "only logs that",
		post + "audit.example.com, expect: audit":                                   "",
		"host: db.example.com, expect: deny":                                        "add ip",
		"host: db.example.com, ip: 10.0.0.7, expect: allow":                         "",
		"host: db.example.com, ip: 10.0.1.7, expect: deny":                          "",
		post + "gql.example.com, expect: deny":                                      "add graphql",
		post + "rpc.example.com, mcp: {method: ping}, expect: deny":                 "add json_rpc",
		post + "rpc.example.com, json_rpc: {method: ping}, expect: allow":           "",
		get + "ws.example.com, websocket: handshake, expect: allow":                 "",
		get + "ws.example.com, websocket: text, expect: deny":                       "",
		get + "ws.example.com, expect: deny":                                        "add websocket",
		get + "sub.example.com, websocket: text, expect: deny":                      "add graphql",
		get + "api.example.com, websocket: handshake, expect: deny, cause: upgrade": "",

		post + "gql.example.com, graphql: {operation_type: query, fields: [me]}, expect: allow":                        "",
		post + "gql.example.com, graphql: {operation_type: mutation, fields: [me]}, expect: deny":                      "",
		post + "mcp.example.com, mcp: {method: tools/call, tool: read_file}, expect: allow":                            "",
		post + "mcp.example.com, mcp: {method: tools/call, tool: write_file}, expect: deny, cause: no_allow":           "",
		get + "sub.example.com, websocket: text, graphql: {operation_type: subscription, fields: [me]}, expect: allow": "",
	} {
		if r := run(t, p, header+"- {"+test+"}")[0]; (r.Failure == "") != (failure == "") || !strings.Contains(r.Failure, failure) || r.Line != 4 {
			t.Errorf("%s: got %+v, want the failure %q", test, r, failure)
		}
	}
}

var invalid = map[string]string{
	"":                      "t.yaml:1:1: the document is empty; a suite needs",
	"version: 1":            "t.yaml:1:1: tests: there are none",
	"version: 1\ntests: []": "t.yaml:2:1: tests: there are none",
	"version: 1\ntests:":    "tests: has no value",
	"version: 2\nnew: 1":    "t.yaml:1:10: version: must be 1",
	"tests: []":             "version: must be 1",
	rules:                   "belongs in a policy",

	"version: 1\ntests: [{expect: deny}]":                           "t.yaml:2:9: tests[0]: has no binary",
	header + "- {expcet: deny}":                                     `t.yaml:4:4: tests[0].expcet: unknown key; did you mean "expect"?`,
	header + "- {expect: deny, expect: allow}":                      "duplicate key",
	header + "- {expect: denied}":                                   "use one of allow, deny, audit",
	header + "- {name: a}":                                          "has no expect",
	header + "- {name: a, expect: deny}\n- {name: a, expect: deny}": "t.yaml:5:10: tests[1].name: \"a\" is the name of the test on line 4",
	header + "- {expect: allow, gate: request}":                     "no gate objects",
	header + "- {expect: deny, binary: curl}":                       "readlink",
	header + "- {expect: deny, binary: ''}":                         "readlink",
	header + "- {expect: deny, host: 'https://a.example.com'}":      "not one name or address",
	header + "- {expect: deny, host: 'a.example.com:443'}":          "not one name or address",
	header + "- {expect: deny, host: '*.example.com'}":              "not one name or address",
	header + "- {expect: deny, port: 70000}":                        "from 1 to 65535",
	header + "- {expect: deny, ip: 10.0.0.0/8}":                     "not one IPv4 or IPv6 address",
	header + "- {expect: deny, method: GET}":                        "both method and path",
	header + "- {expect: deny, mcp: {method: ping}}":                "both method and path",
	header + "- {expect: deny, method: '*', path: /}":               "not one HTTP method",
	header + "- {expect: deny, method: 'GET,PUT', path: /}":         "not one HTTP method",
	header + "- {expect: deny, method: GET, path: a}":               `does not start with "/"`,

	header + "- {expect: deny, method: POST, path: /, mcp: {method: tools/call}}":                  "needs a tool",
	header + "- {expect: deny, method: POST, path: /, mcp: {method: ping}, json_rpc: {method: a}}": "cannot go with",
}

func TestInvalidSuites(t *testing.T) {
	for text, want := range invalid {
		if _, err := suite.Parse("t.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTheGatesOwnCasesPassAsSuites(t *testing.T) {
	data, err := os.ReadFile("../gate/testdata/decisions.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name, Policy, Expect string
		Request              map[string]any
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	passed := 0
	for _, c := range cases {
		p, _, err := policy.Parse(c.Name, []byte(c.Policy))
		if err != nil {
			continue
		}
		c.Request["expect"] = c.Expect
		text, _ := json.Marshal(map[string]any{"version": 1, "tests": []any{c.Request}})
		if r := run(t, p, string(text))[0]; r.Decision.Verdict.String() != c.Expect {
			t.Errorf("%s: got %+v, want %s", c.Name, r, c.Expect)
		} else if r.Failure == "" {
			passed++
		}
	}
	if passed < len(cases)/2 {
		t.Errorf("only %d of %d cases passed", passed, len(cases))
	}
}

func TestATestPassesJustWhenExplainAgrees(t *testing.T) {
	p := parsePolicy(t, rules)
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
		query := gate.Query{
			Flow:   gate.Flow{Binary: pick("binary", "/bin/curl", "/bin/git"), Host: pick("host", "api.example.com", "audit.example.com", "db.example.com", "x.example.com"), Port: 443},
			IP:     netip.MustParseAddr(pick("ip", "10.0.0.7", "192.88.99.7", "127.0.0.1")),
			Method: pick("method", "GET", "POST"), Path: pick("path", "/", "/admin/a", "/a?b=c"),
		}
		defaults, test := map[string]any{}, map[string]any{"ip": query.IP.String(), "method": query.Method, "path": query.Path, "expect": pick("expect", "allow", "deny", "audit")}
		shared := map[string]any{"binary": query.Binary, "host": query.Host, "port": query.Port}
		if rapid.Bool().Draw(t, "inherited") {
			defaults = shared
		} else if maps.Copy(test, shared); rapid.Bool().Draw(t, "overridden") {
			defaults = map[string]any{"binary": "/bin/other", "host": "other.example.com", "port": 1}
		}
		marshal := rapid.SampledFrom([]func(any) ([]byte, error){yaml.Marshal, json.Marshal}).Draw(t, "format")
		text, _ := marshal(map[string]any{"version": 1, "defaults": defaults, "tests": []any{test}})
		want, err := gate.Explain(t.Context(), p, query)
		got := run(t, p, strings.ReplaceAll(string(text), "\n", pick("line end", "\n", "\r\n")))[0]
		if err != nil || got.Decision.Verdict != want.Verdict || got.Decision.Cause != want.Cause || (got.Failure == "") != (want.Verdict.String() == test["expect"]) {
			t.Fatalf("%s\ngot %+v, but explain says %+v, %v", text, got, want, err)
		}
	})
}

// FuzzParse holds that a file is refused with a place, or has tests of which none passes against its decision.
func FuzzParse(f *testing.F) {
	for text := range invalid {
		f.Add(text)
	}
	f.Add(header + "- {method: POST, path: /, host: mcp.example.com, mcp: {method: tools/call, tool: a}, expect: deny}\n- {expect: allow}")
	p := parsePolicy(f, rules)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := suite.Parse("t.yaml", []byte(text)); err != nil {
			if refusal, ok := errors.AsType[*policy.InvalidError](err); !ok || refusal.Diagnostics[0].File != "t.yaml" || strings.ContainsRune(err.Error(), '\x1b') {
				t.Fatalf("refused with %q", err)
			}
			return
		}
		for _, r := range run(t, p, text) {
			if r.Line < 1 || r.Failure == "" && r.Expect != r.Decision.Verdict.String() {
				t.Fatalf("got %+v", r)
			}
		}
	})
}
