package policy_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

func parse(t rapid.TB, text string) *policy.Policy {
	t.Helper()
	p, _, err := policy.Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return p
}

// withRules returns a document with the given lines under network_policies, from line 3 on.
func withRules(rules ...string) string {
	return "version: 1\nnetwork_policies:\n  " + strings.Join(rules, "\n  ") + "\n"
}

// withEndpoint returns a document whose one endpoint is on line 5, with its fields from column 8.
func withEndpoint(fields string) string {
	return withRules("api:", "  endpoints:", "  - {"+fields+"}", "  binaries: [{path: /usr/bin/curl}]")
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got: %v", part, err)
		}
	}
}

func wantSame(t rapid.TB, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func wantRoundTrip(t rapid.TB, p *policy.Policy) {
	t.Helper()
	if !json.Valid(p.JSON()) {
		t.Fatalf("not JSON:\n%s", p.JSON())
	}
	for _, printed := range [][]byte{p.YAML(), p.JSON()} {
		again := parse(t, string(printed))
		wantSame(t, p, again)
		wantSame(t, p.Hash(), again.Hash())
	}
}

const (
	api  = "host: api.example.com, port: 443"
	rest = api + ", protocol: rest, enforcement: enforce"
)

const canonical = `version: 1
network_policies:
  api:
    endpoints:
      - host: api.example.com
        port: 443
        protocol: rest
        enforcement: enforce
        rules:
          - allow:
              method: GET
              path: /v1/**
    binaries:
      - path: /usr/bin/curl
`

func toUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(canonical) }
	asJSON := string(parse(t, canonical).JSON())
	for name, text := range map[string]string{
		"as printed":       canonical,
		"BOM and CRLF":     "\ufeff" + edit("\n", "\r\n"),
		"CR":               edit("\n", "\r"),
		"UTF-16 LE":        toUTF16(binary.LittleEndian, "\ufeff"+canonical),
		"UTF-16 BE":        toUTF16(binary.BigEndian, "\ufeff"+canonical),
		"UTF-16, no mark":  toUTF16(binary.LittleEndian, asJSON),
		"JSON with tabs":   strings.NewReplacer("  ", "\t", "/", `\/`).Replace(asJSON),
		"document markers": "---\n# note\n" + canonical + "---\n",
		"port as a float":  edit("443", "443.0"),
		"quoted port":      edit("443", `"443"`),
		"list of ports":    edit("port: 443", "ports: [&p 443, *p]"),
		"letter case":      edit("rest", "REST", ": enforce", ": Enforce", "GET", "get", "api.example.com", "API.Example.com."),
		"padded method":    edit("GET", "' GET '"),
		"bare binary":      edit("path: /usr", "/usr"),
		"tls: terminate":   edit("port: 443", "port: 443\n        tls: terminate"),
	} {
		t.Run(name, func(t *testing.T) { wantSame(t, canonical, string(parse(t, text).YAML())) })
	}
}

func TestErrorsNameThePlaceAndTheRemedy(t *testing.T) {
	mcp := api + ", protocol: mcp, "
	for text, want := range map[string]string{
		"# nothing\n": "p.yaml:1:1: the document is empty",
		withEndpoint("host: a.test, port: [80, 443]"):                                           "for a list, write ports",
		withEndpoint("host: a.test, port:443"):                                                  "space after the colon",
		withEndpoint(api + ", protocol: rest, rules: [{allow: {method: 'GET,PUT', path: /a}}]"): "cannot be an HTTP method",
		withEndpoint(api + ", protocol: rest, rules: [{allow: {method: ＧＥＴ, path: /a}}]"):       "cannot be an HTTP method",
		"version:1\n": "space after the colon",
		"version: 1\nprocess:\n  run_as_user: 5\n  run_as_group:5\n": "p.yaml:4:15: not valid YAML",
		withEndpoint("host: “a.test”, port: 443"):                    "curly quotes",
		withEndpoint("host: a.test, port: 443, protocol: ‘rest’"):    "curly quotes",
		"- version: 1\n":                                        "expected a map",
		"version: 1\n---\nversion: 1":                           "p.yaml:3:1: a second document",
		"version: 1\nprocess:\n":                                "p.yaml:2:9: process: has no value",
		"version: 1\nprocess:\n\ta: b":                          "p.yaml:3:1: not valid YAML",
		"version: 1\n# caf\xe9\n":                               "p.yaml:2:6: byte 0xE9 is not UTF-8",
		"version: 1\n#\u2028a: b\n":                             "p.yaml:2:2: invisible line break",
		"version: 1\n<<: {a: b}\n":                              "p.yaml:2:1: the merge key",
		"```yaml\nversion: 1\n```":                              "p.yaml:1:1: not valid YAML: found character that cannot start any token; remove the Markdown code fence",
		"// note\n{\n\"version\": 1}":                           "remove this comment",
		"version: !env V\n":                                     "tag",
		"{\"version\": 1 // c\n,\"a\":/*x*/{\"b\":1}}":          "p.yaml:1:15: not valid JSON",
		"{\"version\": 1,\n \"version\": 1}":                    "p.yaml:2:2: version: duplicate key",
		"version: 1\nNetwork-Policy: {}\n":                      `did you mean "network_policies"?`,
		"version: 1\n\"\\e[2J\": 1\n":                           `"\x1b[2J": unknown key`,
		"version: 1\nfilesystem_policy: {read_write: [/./]}":    "everything writable",
		"version: 1\nfilesystem_policy: {read_only: [/a/../b]}": `".." component`,
		"version: 1\nprocess: {run_as_user: 4294967295}":        "1 to 4294967294",
		"version: 1\nprocess: {run_as_user: '00'}":              "1 to 4294967294",
		withRules("_provider_x: {}"):                            "belong to providers",
		withRules(`"a\r\nb": {}`):                               "control characters",

		withEndpoint(api + ", proticol: rest"):                 `p.yaml:5:42: network_policies.api.endpoints[0].proticol: unknown key; did you mean "protocol"?`,
		withEndpoint("host: *.example.com, port: 443"):         "p.yaml:5:14: not valid YAML",
		withEndpoint("host: 'https://a.test', port: 443"):      "is a URL",
		withEndpoint("host: 'a.test:443', port: 443"):          "give the port separately",
		withEndpoint("host: bücher.test, port: 443"):           "xn--",
		withEndpoint("host: a.test, port: 0443"):               "plain digits",
		withEndpoint("host: 10.0.0.1, port: 1, protocol: tcp"): "needs a DNS name",
		withEndpoint(api + ", protocol: tcp, path: /a"):        "path: does not go with protocol: tcp",
		withEndpoint(api + ", tls: passthrough"):               "tls: skip",
		withEndpoint(rest + ", access: full, tls: skip"):       "could not be applied",
		withEndpoint(rest + ", access: full, path: v1"):        `must start with "/"`,

		withEndpoint(rest + ", access: full, rules: [{allow: {method: GET, path: /}}]"):                     "keep one",
		withEndpoint(rest + ", rules: [{method: GET, path: /}]"):                                            `only "allow" belongs here`,
		withEndpoint(rest + ", access: full, deny_rules: [{path: /admin}]"):                                 "needs both method and path",
		withEndpoint(rest + ", access: full, deny_rules: [{method: GET, path: '/[a'}]"):                     "never closed",
		withEndpoint(rest + ", rules: [{allow: {method: GET, path: /, tool: x}}]"):                          "tool: does not belong",
		withEndpoint(rest + ", rules: [{allow: {method: GET, path: /, query: {a: {any: []}}}}]"):            "at least one pattern",
		withEndpoint(rest + ", access: full, credential_signing: sigv4"):                                    "needs signing_service",
		withEndpoint(api + ", protocol: json-rpc, rules: [{allow: {method: 'eth_*'}}]"):                     "one exact name",
		withEndpoint(mcp + "access: full"):                                                                  "access: does not go with",
		withEndpoint(mcp + "rules: [{allow: {method: '*'}}]"):                                               "only under tools/",
		withEndpoint(mcp + "rules: [{allow: {method: ping, tool: a}}]"):                                     "needs method: tools/call",
		withEndpoint(mcp + "rules: [{allow: {method: tools/call, tool: a}}, {allow: {method: 'tools/*'}}]"): "covers all of tools/call",
	} {
		p, _, err := policy.Parse("p.yaml", []byte(text))
		var invalid *policy.InvalidError
		if p != nil || !errors.As(err, &invalid) || len(invalid.Diagnostics) != 1 || invalid.Diagnostics[0].Line == 0 {
			t.Errorf("want one located error for %q, got: %v", text, err)
		}
		wantError(t, err, want)
	}
}

func TestEveryProblemIsListedInOrderUpToABound(t *testing.T) {
	_, _, err := policy.Parse("p.yaml", []byte("version: 2\nlandlok: {}\nprocess: {run_as_user: root}\n"))
	var places []string
	for line := range strings.Lines(err.Error()) {
		places = append(places, strings.Fields(line)[0])
	}
	wantSame(t, []string{"p.yaml:1:10:", "p.yaml:2:1:", "p.yaml:3:24:"}, places)

	_, _, err = policy.Parse("p.yaml", []byte("version: 1\n"+repeat(500, "key%d: 1\n")))
	wantSame(t, 50, strings.Count(err.Error(), "\n"))
	wantError(t, err, "only the first 50")
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

func TestHostileDocumentsAreRefused(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	wide := strings.Repeat("?", 1000)
	for name, c := range map[string][2]string{
		"oversized":     {"version: 1\n#" + strings.Repeat("x", policy.MaxDocumentBytes), "larger than 4 MiB"},
		"brackets":      {strings.Repeat("[", 4_000_000), "nested"},
		"deep YAML":     {strings.Repeat("- ", 20_000), "nested"},
		"deep JSON":     {strings.Repeat("[", 40) + strings.Repeat("]", 40), "nested"},
		"alias cycle":   {"a: &a [*a]", "nested"},
		"alias bomb":    {laughs, "aliases are expanded"},
		"aliased text":  {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [*a, *a, *a, *a]", "aliases are expanded"},
		"long key":      {withRules(strings.Repeat("k", 161) + ": {}"), "longer than 160"},
		"cross product": {withRules("a: {endpoints: [{host: a.test, ports: [" + repeat(300, "%d,") + "]}], binaries: [" + repeat(300, "/b%d,") + "]}"), "90000 combinations"},
		"endpoints":     {withRules("a: {endpoints: [" + repeat(8193, "{host: a, port: %d},") + "]}"), "limit is 8192"},
		"overlap work":  {withRules("a: {endpoints: [" + repeat(30, "{"+api+", protocol: rest, access: full, graphql_max_body_bytes: %[1]d, path: '/"+wide+"%02[1]d'},") + "]}"), "too many endpoints"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := policy.Parse("p.yaml", []byte(c[0]))
			wantError(t, err, c[1])
		})
	}
}

func TestOverlappingEndpointsMustAgree(t *testing.T) {
	const audit = api + ", protocol: rest, access: full"
	for _, c := range []struct{ a, b, differ string }{
		{"host: '**.example.com', port: 443, tls: skip", "host: a.b.example.com, ports: [80, 443]", "tls"},
		{"host: 'a.*.test', port: 443, tls: skip", "host: '*.b.test', port: 443", "tls"},
		{"host: '*.example.com', port: 443, tls: skip", "host: example.com, port: 443", ""},
		{api + ", allowed_ips: [10.0.0.1]", api + ", allowed_ips: ['::ffff:10.0.0.1/128']", ""},
		{rest + ", access: full, path: /a/*/c", audit + ", path: '/*/b/c'", "enforcement"},
		{rest + ", access: full, path: /a/**", audit + ", path: /b/**", ""},
		{audit + ", enforcement: audit", audit, ""},
	} {
		for _, pair := range []string{c.a + "}, {" + c.b, c.b + "}, {" + c.a} {
			text := withRules("a: {endpoints: [{" + pair + "}]}")
			if c.differ == "" {
				parse(t, text)
				continue
			}
			_, _, err := policy.Parse("p.yaml", []byte(text))
			wantError(t, err, "differs in "+c.differ)
		}
	}
}

func TestUnenforceableNamesEveryField(t *testing.T) {
	wantError(t, parse(t, readFile(t, "testdata/everything.yaml")).Unenforceable(),
		"credential_signing", "network_middlewares")
	wantError(t, parse(t, withEndpoint(api+", protocol: sql")).Unenforceable(), "sql")
	harmless := withEndpoint(rest + ", access: full, request_body_credential_rewrite: true, websocket_credential_rewrite: true, allow_uninspected_credentials: true")
	wantSame(t, nil, parse(t, harmless).Unenforceable())
}

func TestCloneSharesNothing(t *testing.T) {
	p := parse(t, readFile(t, "testdata/everything.yaml"))
	before, c := p.Hash(), p.Clone()
	wantSame(t, p, c)
	c.Filesystem.ReadOnly[0] = "/"
	c.Rules["tracker"].Endpoints[0].Allow[0].Query["env"][0] = "**"
	*c.Rules["tracker"].Endpoints[7].MCP.StrictToolNames = true
	c.Middlewares["mask"].Config["extra"].([]any)[0] = "changed"
	if p.Hash() != before || c.Hash() == before {
		t.Error("a change to the clone must change its hash and no other")
	}
}

func TestAnyTextSurvivesPrinting(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(0, 30, 120), rapid.StringOfN(rapid.RuneFrom([]rune("ae1 -.:#*&!'\"\\<~\n\u0085\u2028\ufeff😀")), 0, 6, -1),
		rapid.SampledFrom([]string{"null", "True", "<<", "1e3", "0x1", "2025-01-01", ".inf"}))
	p := parse(t, readFile(t, "testdata/everything.yaml"))
	rapid.Check(t, func(t *rapid.T) {
		p.Middlewares["mask"].Config["extra"] = map[string]any{text.Draw(t, "key"): []any{text.Draw(t, "value")}}
		wantRoundTrip(t, p)
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(canonical))
	f.Add([]byte(readFile(f, "testdata/everything.yaml")))
	f.Add(policy.Default().JSON())
	f.Fuzz(func(t *testing.T, data []byte) {
		p, _, err := policy.Parse("p.yaml", data)
		if _, lintErr := policy.Lint("p.yaml", data); (lintErr == nil) != (err == nil) {
			t.Fatalf("Parse gave %v, and Lint %v", err, lintErr)
		}
		if err == nil {
			wantRoundTrip(t, p)
		} else if strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' && r != '\n' }) {
			t.Errorf("control character in %q", err)
		}
	})
}
