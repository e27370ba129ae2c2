package main

import (
	"fmt"
	"strings"
)

const (
	// denyEvery makes one rule in so many a deny rule.
	denyEvery = 10
	// programs is how many the rules share between them.
	programs = 10
)

// grant is one allow rule on port 443, and perhaps a deny rule for every method. Its fields are globs.
type grant struct{ binary, host, method, path, denied string }

// policyPair returns a boundary of that many rules, and a candidate that narrows each allow and keeps the denies.
// A violating candidate has one wider rule as well.
func policyPair(rules int, violating bool) (candidate, boundary []grant) {
	for i := range rules - rules/denyEvery {
		tool, domain, items := fmt.Sprint("/opt/tool", i%programs), fmt.Sprintf(".svc%d.example.com", i), fmt.Sprint("/v1/items", i)
		var wide, narrow grant
		// With denser globs than these, the string theory has no answer even at ten rules.
		switch i % 3 {
		case 0:
			wide = grant{binary: tool + "/**", host: "api" + domain, method: "*", path: items + "/**"}
			narrow = grant{binary: tool + "/bin/*", host: wide.host, method: "POST", path: items + "/*/status"}
		case 1:
			wide = grant{binary: tool + "/bin/*", host: "*" + domain, method: "GET", path: items + "/*"}
			narrow = grant{binary: tool + "/bin/run", host: wide.host, method: "GET", path: items + "/status"}
		default:
			wide = grant{binary: tool + "/bin/run", host: "**" + domain, method: "POST", path: items + "/**"}
			narrow = grant{binary: wide.binary, host: wide.host, method: "POST", path: items + "/*"}
		}
		if i%(denyEvery-1) == 0 {
			wide.denied, narrow.denied = items+"/admin/**", items+"/admin/**"
		}
		candidate, boundary = append(candidate, narrow), append(boundary, wide)
	}
	if violating {
		wider := candidate[len(candidate)/2]
		wider.path = "/v1/**"
		candidate = append(candidate, wider)
	}
	return candidate, boundary
}

func policyFile(grants []grant) string {
	var text strings.Builder
	text.WriteString("version: 1\nnetwork_policies:\n")
	for i, g := range grants {
		denies := ""
		if g.denied != "" {
			denies = fmt.Sprintf(`, deny_rules: [{method: "*", path: %q}]`, g.denied)
		}
		fmt.Fprintf(&text, "  rule%d:\n    binaries: [%q]\n", i, g.binary)
		fmt.Fprintf(&text, "    endpoints: [{host: %q, port: 443, protocol: rest, enforcement: enforce, rules: [{allow: {method: %q, path: %q}}]%s}]\n",
			g.host, g.method, g.path, denies)
	}
	return text.String()
}
