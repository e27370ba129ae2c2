package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
)

func TestLint(t *testing.T) {
	denying := func(rules string) string { return withEndpoint(rest + ", access: full, deny_rules: [" + rules + "]") }
	binaries := func(list string) string {
		return withRules("a: {endpoints: [{" + api + "}], binaries: [" + list + "]}")
	}
	for text, want := range map[string]string{
		canonical: "",
		withEndpoint(api + ", protocol: rest, access: full, enforcement: audit"): "",
		withEndpoint(api + ", protocol: rest, access: full"):                     "p.yaml:5:7: network_policies.api.endpoints[0]: enforcement defaults to audit",
		withEndpoint(api + ", access: read-only"):                                "p.yaml:5:50: network_policies.api.endpoints[0].access: is ignored without a protocol",
		withEndpoint("host: '*.example.com', port: 443"):                         "is a wildcard",
		withEndpoint("host: localhost, port: 80"):                                "always blocked",
		withEndpoint("host: a.test, port: 6443"):                                 "control-plane",
		withEndpoint(api + ", ports: [80]"):                                      "is ignored because ports is set",
		withEndpoint(api + ", allowed_ips: [0.0.0.0/0]"):                         "every connection to this endpoint is denied",
		withEndpoint(api + ", allowed_ips: [10.0.0.0/8]"):                        "very wide",
		withEndpoint(api + ", tls: terminate"):                                   "is ignored",
		"version: 1\ninference: {allowed_routes: [local]}":                       "p.yaml:2:1: inference: is no longer used",
		withEndpoint(api + ", protocol: sql, enforcement: audit, access: full"):  "sql cannot be enforced",
		binaries(""):               "allows nothing",
		binaries("curl"):           "not absolute",
		binaries("'/bin/py3.1?'"):  "compared literally",
		binaries("'**/curl', /**"): "",

		denying("{method: '*', path: /admin/**}"):                              `does not cover "/admin"`,
		denying("{method: '*', path: /admin/**}, {method: GET, path: /admin}"): `does not cover "/admin"`,
		denying("{method: GET, path: /admin/**}, {method: '*', path: /adm*}"):  "",
		denying("{method: GET, path: /**}, {method: PUT, path: '**'}"):         "",
		denying("{method: GETS, path: /a}"):                                    "not a usual HTTP method",
		denying("{method: GET, path: '*'}"):                                    "never matches",
		denying("{method: GET, path: '/a b'}"):                                 "%20",
		denying("{method: GET, path: '/a?b=c'}"):                               "move it to query",
		denying("{method: GET, path: '/users/{id}'}"):                          "no placeholder",
	} {
		warnings, err := policy.Lint("p.yaml", []byte(text))
		if err != nil || len(warnings) != min(len(want), 1) || !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("want %q, got %v, %v in:\n%s", want, warnings, err, text)
		}
	}
}
