package ruletext

import (
	"strings"
	"testing"
)

func TestEverySettingIsShownAndNoTextPosesAsOne(t *testing.T) {
	for endpoint, want := range map[string]string{
		`host: a.example.com, port: 443`:                               `a.example.com:443 [L4]`,
		`host: "2001:db8::1", ports: [22, 80], protocol: tcp`:          `[2001:db8::1]:22,80 [L4, protocol=tcp]`,
		`port: 80, allowed_ips: [10.0.0.0/8], yet_to_come: true`:       `*:80 [L4, allowed_ips=["10.0.0.0/8"], yet_to_come=true]`,
		`host: a.example.com, port: 443, protocol: rest, access: full`: `a.example.com:443 [L7 rest, audit only: every request passes, access=full]`,
		`host: a, port: 1, protocol: rest, enforcement: enforce, rules: [{allow: {method: GET, path: "/а, deny *", query: {q: x}}}],
			deny_rules: [{method: PUT, path: /b}]`: `a:1 [L7 rest, allow GET "/\u0430, deny *" query={"q":"x"}, deny PUT /b]`,
	} {
		endpoints, binaries := Describe(`{network_policies: {r: {binaries: [{path: "/a, /b"}, {path: /c}], endpoints: [{` + endpoint + `}]}}}`)
		if got := strings.Join(endpoints, "\n"); got != want || strings.Join(binaries, " ") != `"/a, /b" /c` {
			t.Errorf("got  %s for %s\nwant %s", got, binaries, want)
		}
	}
}
