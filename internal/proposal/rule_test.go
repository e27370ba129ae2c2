package proposal

import (
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func drawFitted(t *rapid.T) (before, after judge, covered bool) {
	p := drawPolicy(t)
	asked, err := Parse(document(drawRule(t)))
	if err != nil {
		t.Fatal(err)
	}
	fitted := asked.Fit(p)
	next, err := with(p, fitted)
	if err != nil {
		t.Skip("the gateway would refuse it")
	}
	if !fitted.CoveredBy(next) {
		t.Fatalf("%s\nis not covered by a policy that has it", fitted.Document())
	}
	return judgeOf(t, p), judgeOf(t, next), fitted.CoveredBy(p)
}

func TestCoveredRuleWouldAddNothing(t *testing.T) {
	seen := 0
	rapid.Check(t, func(t *rapid.T) {
		before, after, covered := drawFitted(t)
		if !covered {
			return
		}
		seen++
		for _, a := range everyAttempt {
			if after.allows(a) && !before.allows(a) {
				t.Fatalf("it would allow %+v", a)
			}
		}
	})
	if seen == 0 {
		t.Error("no rule was covered")
	}
}

func TestEncodedSlashIsNotCoveredWhileACloserEndpointRefusesIt(t *testing.T) {
	const slash = ", access: full, allow_encoded_slash: true"
	p := policyOf(t, "/opt/*: "+enforced+", path: '/a/**', access: full", "/**: "+enforced+slash)
	if ruleOf(t, `/opt/\*: `+enforced+", path: '/a/*%2F*'"+slash).CoveredBy(p) {
		t.Error("it is covered")
	}
}

func TestFitKeepsTheDeniesThatAProgramWouldEscape(t *testing.T) {
	const deny = ", deny_rules: [{method: '*', path: /admin}]"
	p := policyOf(t, curl+": "+enforced+", access: read-only"+deny)
	for asked, want := range map[string]string{
		"/bin/x: " + api: "/bin/x: " + enforced + ", access: read-only" + deny,
		"/bin/x: " + api + ", protocol: rest, access: full":  "/bin/x: " + enforced + ", access: full" + deny,
		curl + ": " + api + ", protocol: rest, access: full": curl + ": " + enforced + ", access: full",
		"/bin/x: host: b.example.com, port: 1, access: full": "/bin/x: host: b.example.com, port: 1, protocol: rest, enforcement: enforce, access: full",
	} {
		if got := ruleOf(t, asked).Fit(p); got.Fingerprint() != ruleOf(t, want).Fingerprint() {
			t.Errorf("%s became\n%s", asked, got.Document())
		}
	}
}

func TestFitSendsNoKeyFurther(t *testing.T) {
	p := policyOf(t, curl+": "+enforced+", access: read-only, credential_binding: {provider: k}, request_body_credential_rewrite: true")
	for asked, inherits := range map[string]bool{
		api: true, "host: '*.example.com', port: 443": false, "host: api.example.com, ports: [443, 8443]": false, api + ", allowed_ips: [10.0.0.1]": false,
	} {
		if fitted := ruleOf(t, "/bin/x: "+asked).Fit(p).Document(); strings.Contains(fitted, "credential") != inherits {
			t.Errorf("%s became\n%s", asked, fitted)
		}
	}
}

func TestFlags(t *testing.T) {
	public := []netip.Prefix{netip.MustParsePrefix("10.9.0.0/16")}
	for endpoint, want := range map[string]string{
		api:                                   "",
		"host: 10.1.2.3, port: 443":           "private_destination",
		"host: 10.9.2.3, port: 443":           "",
		"host: 'fd00::1', port: 443":          "private_destination",
		"host: host.docker.internal, port: 1": "private_destination",
		"host: '*.example.com', ports: [49152, 49153, 5432]": "wildcard_host service_port high_port",
		api + ", allowed_ips: [10.9.1.0/24]":                 "",
		api + ", allowed_ips: [10.0.0.0/8]":                  "private_allowed_ips",
		api + ", allowed_ips: [8.0.0.0/6]":                   "private_allowed_ips",
		"port: 443, allowed_ips: [8.8.8.0/24]":               "hostless",
		api + ", allow_uninspected_credentials: true":        "uninspected_credentials",
	} {
		var kinds []string
		for _, flag := range ruleOf(t, curl+": "+endpoint).Flags(public) {
			kinds = append(kinds, flag.Kind)
		}
		if got := strings.Join(kinds, " "); got != want {
			t.Errorf("%s: got %q, want %q", endpoint, got, want)
		}
	}
}

func TestWhatAnAgentMayNotAskFor(t *testing.T) {
	for rule, want := range map[string]string{
		curl + ": " + enforced + ", access: full, allow_encoded_slash: true": "",
		"curl: " + api:                                                                        "absolute",
		curl + ": " + api + ", protocol: tcp":                                                 "unseen",
		curl + ": " + api + ", tls: skip":                                                     "unseen",
		curl + ": port: 443, allowed_ips: [8.8.8.8]":                                          "host is required",
		curl + ": " + enforced + ", access: full, path: /v1":                                  "cannot be proposed",
		curl + ": " + api + ", allow_uninspected_credentials: true":                           "cannot be proposed",
		curl + ": " + enforced + ", rules: [{allow: {method: GET, path: '/a?b=c'}}]":          "query",
		curl + ": " + enforced + ", rules: [{allow: {method: GET, path: /a, query: {b: c}}}]": "only method and path",
	} {
		parsed, err := Parse(document(rule))
		if err == nil {
			err = parsed.CheckAuthored()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}
