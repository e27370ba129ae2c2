package gate

import (
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
)

const (
	audited  = api + ", protocol: rest"
	enforced = audited + ", enforcement: enforce"
)

func TestMode(t *testing.T) {
	for endpoints, want := range map[string]Mode{
		api:                     Parsed,
		api + ", access: full":  Parsed,
		api + ", tls: skip":     Opaque,
		api + ", protocol: tcp": Opaque,
		api + ", protocol: tcp|" + enforced + ", access: full": Inspected,
	} {
		if got := engineFor(t, Options{}, strings.Split(endpoints, "|")...).Connect(t.Context(), curl).Mode(); got != want {
			t.Errorf("%s: got %v, want %v", endpoints, got, want)
		}
	}
}

func TestRequest(t *testing.T) {
	const (
		full    = enforced + ", access: full"
		guarded = full + ", deny_rules: [{method: GET, path: /x, query: {env: 'prod*'}}]"
	)
	for name, c := range map[string]struct {
		endpoints, request string
		verdict            policy.Verdict
		cause              policy.Cause
		rule, reason       string
	}{
		"no allow":                     {enforced + ", access: read-only", "POST /a/../b?secret=1", policy.Deny, policy.CauseNoAllow, "r0", "POST /b not permitted by policy"},
		"the denying rule is named":    {full + "|" + guarded, "get /x?env=dev&env=prod", policy.Deny, policy.CauseDenyRule, "r1", "GET /x blocked by deny rule"},
		"a semicolon hides nothing":    {guarded, "GET /x?env=prod;a", policy.Deny, policy.CauseDenyRule, "r0", "deny rule"},
		"upgrade under read-only":      {enforced + ", access: read-only", "GET /ws upgrade", policy.Deny, policy.CauseUpgrade, "r0", `method "*"`},
		"upgrade under audit":          {audited + ", access: read-write", "GET /ws upgrade", policy.Audit, policy.CauseUpgrade, "r0", "two-way stream"},
		"upgrade under full":           {full, "GET /ws upgrade", policy.Allow, "", "r0", ""},
		"upgrade meets deny rules":     {guarded, "GET /x?env=prod upgrade", policy.Deny, policy.CauseDenyRule, "r0", "deny rule"},
		"encoded slash in audit":       {audited + ", access: full", "GET /a%2fb", policy.Deny, policy.CauseEncodedSlash, "r0", "allow_encoded_slash"},
		"the picked endpoint decides":  {full + ", allow_encoded_slash: true|" + full + ", path: /v1/**", "GET /v1/a%2fb", policy.Deny, policy.CauseEncodedSlash, "r1", "%2F"},
		"encoded slash, uninspected":   {api + "|" + api + ", allow_encoded_slash: true", "GET /a%2fb", policy.Allow, "", "r0", ""},
		"no selector in audit":         {audited + ", access: full, path: /v1/**", "GET /v2", policy.Deny, policy.CauseNoSelector, "r0", "no L7 endpoint path"},
		"a selector covers its root":   {full + ", path: /v1/**", "GET /v1", policy.Allow, "", "r0", ""},
		"bad method":                   {api, "G\x1bT /", policy.Deny, policy.CauseMalformed, "r0", "method"},
		"REST cannot rescue GraphQL":   {full + "|" + api + ", path: /q, protocol: graphql, access: full", "POST /q", policy.Deny, policy.CauseProtocol, "r1", "GraphQL"},
		"an upgrade to something else": {api + ", protocol: websocket, access: full", "GET / upgrade", policy.Deny, policy.CauseProtocol, "r0", "valid WebSocket upgrade"},
		"JSON-RPC without its message": {api + ", protocol: json-rpc, rules: [{allow: {method: '*'}}]", "POST /", policy.Deny, policy.CauseProtocol, "r0", "no message"},
	} {
		words := strings.Fields(c.request)
		connection := engineFor(t, Options{}, strings.Split(c.endpoints, "|")...).Connect(t.Context(), curl)
		d := connection.Request(Request{Method: words[0], Target: words[1], Upgrade: len(words) > 2})
		if d.Verdict != c.verdict || d.Cause != c.cause || d.Rule != c.rule || !strings.Contains(d.Reason, c.reason) {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestTheJudgedTargetIsTheOneToForward(t *testing.T) {
	c := engineFor(t, Options{}, enforced+", access: full, allow_encoded_slash: true").Connect(t.Context(), curl)
	if d := c.Request(Request{Method: "GET", Target: "/x/..//@a%2fb;v=1?q=%2f+"}); d.Verdict != policy.Allow || d.Path != "/@a%2Fb" || d.Query != "q=%2f+" {
		t.Errorf("got %+v", d)
	}
}

func TestExplainNeedsAWholeRequest(t *testing.T) {
	if _, err := Explain(t.Context(), policyFor(t, api), Query{Flow: curl, Method: "GET"}); err == nil {
		t.Error("a method without a path was judged")
	}
}

func FuzzRequest(f *testing.F) {
	c := engineFor(f, Options{}, enforced+", rules: [{allow: {method: GET, path: /pub/**}}], deny_rules: [{method: '*', path: /pub/keys/**}]").Connect(f.Context(), curl)
	f.Add("GET", "/pub/a/..;x/%6beys/1")
	f.Add("head", "http://a.test/pub/a?b")
	f.Fuzz(func(t *testing.T, method, target string) {
		d := c.Request(Request{Method: method, Target: target})
		reads := strings.EqualFold(method, "GET") || strings.EqualFold(method, "HEAD")
		inside := strings.HasPrefix(d.Path, "/pub/") && !strings.HasPrefix(d.Path, "/pub/keys/") && !strings.Contains(d.Path+"/", "/../") && !strings.Contains(d.Path, "%2F")
		if d.Verdict != policy.Deny && (!reads || !inside) {
			t.Errorf("%q %q passed as %+v", method, target, d)
		}
	})
}
