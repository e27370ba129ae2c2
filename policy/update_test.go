package policy_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

// command reads flags without their dashes, as in "add-endpoint=a.test:443 binary=/bin/a".
func command(flags string) policy.Update {
	values := map[string][]string{}
	for flag := range strings.FieldsSeq(flags) {
		name, value, _ := strings.Cut(flag, "=")
		values[name] = append(values[name], value)
	}
	u := policy.Update{
		AddEndpoints: values["add-endpoint"], Binaries: values["binary"], RuleName: strings.Join(values["rule-name"], ""),
		AddAllow: values["add-allow"], AddDeny: values["add-deny"], AnyBinary: values["any-binary"] != nil,
		RemoveEndpoints: values["remove-endpoint"], RemoveRules: values["remove-rule"],
	}
	if path := values["endpoint-path"]; path != nil {
		u.EndpointPath = &path[0]
	}
	return u
}

func rule(key, binaries string, endpoints ...string) string {
	return key + ": {binaries: [" + binaries + "], endpoints: [{" + strings.Join(endpoints, "}, {") + "}]}"
}

const readOnly = rest + ", access: read-only"

var (
	apiRule  = rule("api", "/a", readOnly)
	twoRule  = rule("two", "/a, /b", "host: b.test, ports: [80, 443], protocol: rest, access: full", "host: b.test, ports: [80, 443], path: /v1/**, protocol: rest, access: full", "host: c.test, port: 22")
	twoRules = withRules(apiRule, twoRule)
)

func TestApply(t *testing.T) {
	for _, c := range []struct {
		flags, warning string
		want           []string
	}{
		{"add-endpoint=My-API.test:443:full:rest:enforce:allow-encoded-slash,allowed-ip=fd12::/64 binary=/c", "",
			[]string{apiRule, twoRule, rule("allow_my_api_test_443", "/c", "host: my-api.test, port: 443, protocol: rest, enforcement: enforce, access: full, allow_encoded_slash: true, allowed_ips: ['fd12::/64']")}},
		{"add-endpoint=[fd12::9]:80:read-only binary=/c rule-name=v6", "ignored without a protocol",
			[]string{apiRule, twoRule, rule("v6", "/c", "host: 'fd12::9', port: 80, access: read-only")}},
		{"add-endpoint=db.test:5432::tcp rule-name=api binary=/a", "",
			[]string{rule("api", "/a", readOnly, "host: db.test, port: 5432, protocol: tcp"), twoRule}},
		{"add-endpoint=api.example.com:443:full:rest binary=/c", "keeps access: read-only",
			[]string{rule("api", "/a, /c", readOnly), twoRule}},
		{"add-endpoint=c.test:22 binary=/c", "separate rule",
			[]string{apiRule, twoRule, rule("allow_c_test_22", "/c", "host: c.test, port: 22")}},
		{"add-allow=api.example.com:443:post:/a:b add-allow=api.example.com:443:GET:/** rule-name=api binary=/a", "",
			[]string{rule("api", "/a", rest+", rules: [{allow: {method: GET, path: '**'}}, {allow: {method: HEAD, path: '**'}}, {allow: {method: OPTIONS, path: '**'}}, {allow: {method: POST, path: '/a:b'}}]"), twoRule}},
		{"add-endpoint=d.test:1::rest:enforce add-allow=d.test:1:GET:/a rule-name=d binary=/a", "",
			[]string{apiRule, twoRule, rule("d", "/a", "host: d.test, port: 1, protocol: rest, enforcement: enforce, rules: [{allow: {method: GET, path: /a}}]")}},
		{"add-deny=b.test:443,80:*:/v1/x rule-name=two any-binary endpoint-path=/v1/**", "only be logged",
			[]string{apiRule, strings.Replace(twoRule, "/v1/**", "/v1/**, deny_rules: [{method: '*', path: /v1/x}]", 1)}},
		{"remove-endpoint=API.example.com:443 remove-endpoint=b.test:80", "", []string{strings.ReplaceAll(twoRule, "80, ", "")}},
		{"remove-rule=api remove-rule=two remove-rule=two", "", []string{"{}"}},
	} {
		t.Run(c.flags, func(t *testing.T) {
			before := parse(t, twoRules)
			got, warnings, err := before.Apply(command(c.flags))
			wantSame(t, parse(t, twoRules), before)
			wantSame(t, parse(t, withRules(c.want...)), got)
			if said := strings.Join(warnings, "\n"); err != nil || !strings.Contains(said, c.warning) || c.warning == "" && said != "" {
				t.Errorf("want the warning %q, got %q, %v", c.warning, said, err)
			}
		})
	}
}

func TestApplyRefuses(t *testing.T) {
	for flags, want := range map[string]string{
		"": "nothing to change",
		"remove-endpoint=C.test:22 add-endpoint=c.test:22:full:rest:enforce": "would delete what --add-endpoint adds",
		"remove-rule=api add-endpoint=api.example.com:443 binary=/a":         "would delete what --add-endpoint adds",
		"add-endpoint=a.test":                                                "needs a port",
		"add-endpoint=a.test:1:rest":                                         "the form is host:port",
		"add-endpoint=a.test:1:full:tcp":                                     "host:port::tcp",
		"add-endpoint=a.test:1:::enforce":                                    "needs a protocol",
		"add-endpoint=a.test:1::rest":                                        "add access",
		"add-endpoint=a.test:1::::x":                                         "unknown option",
		"add-endpoint=a.test:1 binary=curl":                                  "not absolute",
		"add-endpoint=a.test:1 any-binary":                                   "go with --add-allow",
		"remove-rule=api remove-rule=nope":                                   "no such rule",
		"remove-endpoint=a.test:1":                                           "no rule lists",
		"remove-endpoint=c.test:22 binary=/a":                                "do not narrow a removal",
		"add-endpoint=a.test:1::::allowed-ip=0.0.0.0/0":                      "always-blocked",
		"add-endpoint=a.test:1 rule-name=_provider_x":                        "belong to providers",
		"add-endpoint=a.test:1 add-endpoint=a.test:2 rule-name=x":            "one --add-endpoint",
		"add-endpoint=a.test:1 rule-name=two binary=/a":                      `["/b"] would gain the endpoint too`,
		"add-endpoint=c.test:22 rule-name=two binary=/c":                     `["/c"] would also gain "b.test"`,
		"add-allow=api.example.com:443:GET:/a binary=/a":                     "need --rule-name",
		"add-allow=api.example.com:443:GET:a rule-name=api any-binary":       "the form is",
		"add-allow=b.test:80,443:GET:/a rule-name=two binary=/a":             `applies to ["/a", "/b"]`,
		"add-allow=b.test:80,443:GET:/a rule-name=two any-binary":            "--endpoint-path",
		"add-allow=b.test:80:GET:/a rule-name=two any-binary endpoint-path=": "ports [80 443]",
		"add-deny=c.test:22:GET:/a rule-name=two any-binary":                 "not rest or websocket",
	} {
		_, _, err := parse(t, twoRules).Apply(command(flags))
		wantError(t, err, want)
	}
}

func TestAddingAnEndpointGrantsOnlyWhatWasNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := parse(t, twoRules)
		for range 4 {
			host := rapid.SampledFrom([]string{"api.example.com", "b.test", "c.test", "c-test"}).Draw(t, "host")
			u := policy.Update{
				AddEndpoints: []string{host + ":443"},
				Binaries:     rapid.SliceOfN(rapid.SampledFrom([]string{"/a", "/b", "/c"}), 1, 2).Draw(t, "binaries"),
				RuleName:     rapid.SampledFrom([]string{"", "", "api", "two", "new"}).Draw(t, "rule"),
			}
			next, _, err := p.Apply(u)
			if err != nil && u.RuleName != "" {
				continue
			}
			wantSame(t, nil, err)
			for _, g := range next.Grants() {
				if !slices.Contains(p.Grants(), g) && (g.Host != host || g.Port != 443 || !slices.Contains(u.Binaries, g.Binary)) {
					t.Fatalf("%+v also granted %+v", u, g)
				}
			}
			for _, binary := range u.Binaries {
				if !slices.Contains(next.Grants(), policy.Grant{Binary: binary, Host: host, Port: 443}) {
					t.Fatalf("%+v gave %s nothing", u, binary)
				}
			}
			p = next
		}
	})
}

func FuzzApply(f *testing.F) {
	f.Add("add-endpoint=[fd12::9]:80:full:rest:enforce:allowed-ip=fd12::/64 binary=/c")
	f.Add("add-deny=b.test:443,80:*:/v1/** rule-name=two any-binary endpoint-path= remove-rule=api")
	p := parse(f, twoRules)
	f.Fuzz(func(t *testing.T, flags string) {
		if next, _, err := p.Apply(command(flags)); err == nil {
			wantSame(t, next.Hash(), parse(t, string(next.YAML())).Hash())
		}
	})
}

func TestWithAllowed(t *testing.T) {
	got, err := parse(t, "version: 1").WithAllowed([]string{"A-b.test", "a-b.test:443", "a.b.test", "*.cdn.test:80", "[fd12::9]"})
	wantSame(t, nil, err)
	wantSame(t, parse(t, withRules(
		rule("allow_a_b_test_443", "/**", "host: a-b.test, port: 443, allow_encoded_slash: true"),
		rule("allow_a_b_test_443_2", "/**", "host: a.b.test, port: 443, allow_encoded_slash: true"),
		rule("allow__cdn_test_80", "/**", "host: '*.cdn.test', port: 80, allow_encoded_slash: true"),
		rule("allow_fd129_443", "/**", "host: 'fd12::9', port: 443, allow_encoded_slash: true"),
	)), got)

	p := parse(t, withRules(apiRule, rule("mtls", "/a", "host: mtls.test, port: 443, tls: skip")))
	for spec, want := range map[string]string{
		"http://kim:hunter2@a.test/x": `write "a.test:80"`, "a.test/x": "only the host name", "": "needs a host", "a.test:": "needs a port",
		"a.test:65536": "needs a port", "fd12::9": "brackets", "*": "too wide", "a.test:6443": "control-plane",
		"LOCALHOST:3000": "always blocked", "[::1]": "always blocked", "169.254.7.7:80": "always blocked",
		"api.example.com": "already inspects", "*.example.com": "already inspects", "mtls.test": "already skips TLS",
	} {
		_, err := p.WithAllowed([]string{spec})
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestGrantsKeepTheirIdentity(t *testing.T) {
	preset := parse(t, withRules(rule("a", "/a, /b", rest+", access: full")))
	spelt := rest + ", path: /**, rules: [{allow: {method: '*', path: /**}}]"
	wantSame(t, preset.Grants(), parse(t, withRules(rule("y", "/b", spelt), rule("z", "/a, /b", spelt))).Grants())
	wantSame(t, []policy.Grant{
		{Binary: "/a", Host: "api.example.com", Port: 443},
		{Binary: "/a", Host: "api.example.com", Port: 443, Request: `rest under="/v1/**" method="GET" path="/v1/x" query["q"]="a"|"b"`},
	}, parse(t, withRules(rule("a", "/a", rest+", path: /v1/**, rules: [{allow: {method: get, path: /v1/x, query: {q: {any: [b, a]}}}}]"))).Grants())
}
