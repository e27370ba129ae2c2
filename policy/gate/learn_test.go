package gate

import (
	"cmp"
	"net/netip"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/policy"
)

func TestLearningOpensOnlyWhatNothingExplicitIsAgainst(t *testing.T) {
	const (
		rest = ", port: 443, protocol: rest, enforcement: enforce, access: read-only"
		wget = "/usr/bin/wget"
	)
	p := policyFor(t,
		"host: api.example.com"+rest+", deny_rules: [{method: POST, path: /admin/**}]",
		"host: api.example.com, port: 443, path: /graphql, protocol: graphql, enforcement: enforce, access: read-only",
		"host: bound.example.com"+rest+", credential_binding: {provider: key}",
		"host: ranged.example.com"+rest+", allowed_ips: [192.88.99.0/24]",
		"host: part.example.com"+rest+", path: /v1/**, deny_rules: [{method: GET, path: /v1/admin}]",
		"host: pinned.example.com, port: 443, tls: skip",
		"host: '*.keyed.example.com'"+rest,
		"host: plain.example.com"+rest,
		"host: graph.example.com, port: 443, path: /api/graphql, protocol: graphql, enforcement: enforce, access: read-only")
	p.Rules["_provider_key"] = p.Rules["r6"]
	delete(p.Rules, "r6")
	floor, err := policy.ParseClosedFloor(nil, []string{"192.88.98.0/24"})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		binary, host, addr, request string
		port                        uint16
		floor                       *policy.Floor
		// want is the engine that allows it, or the cause of its denial.
		want string
	}{
		"a new host":                      {host: "new.example.com", request: "POST /a%2Fb", want: learning.RequestEngine},
		"a public literal":                {host: "192.88.99.1", want: learning.ConnectionEngine},
		"a private address":               {host: "new.example.com", addr: "10.0.0.1", want: "forbidden_address"},
		"a private literal":               {host: "10.0.0.1", addr: "10.0.0.1", want: "forbidden_address"},
		"loopback":                        {host: "localhost", want: "forbidden_address"},
		"this machine":                    {host: "host.openshell.internal", want: "no_rule"},
		"a control-plane port":            {host: "new.example.com", port: 6443, want: "control_plane_port"},
		"the operator's floor":            {host: "new.example.com", addr: "192.88.98.1", floor: floor, want: "forbidden_address"},
		"a malformed request":             {host: "new.example.com", request: "GET /../x", want: "malformed"},
		"what a rule allows":              {host: "api.example.com", request: "GET /", want: policy.EngineL7},
		"a new method":                    {host: "api.example.com", request: "POST /", want: learning.RequestEngine},
		"a new method on a private host":  {host: "api.example.com", addr: "10.0.0.1", request: "POST /", want: "no_allow"},
		"a new program on a private host": {binary: wget, host: "api.example.com", addr: "10.0.0.1", want: "forbidden_address"},
		"a deny":                          {host: "api.example.com", request: "POST /admin/x", want: "deny_rule"},
		"another program's deny":          {binary: wget, host: "api.example.com", request: "POST /admin/x", want: "deny_rule"},
		"an encoded way around a deny":    {binary: wget, host: "api.example.com", request: "POST /admin%2Fx", want: "encoded_slash"},
		"and around a selector":           {host: "part.example.com", request: "GET /v1%2Fadmin", want: "encoded_slash"},
		"and around rules about messages": {host: "graph.example.com", request: "POST /api%2Fgraphql", want: "encoded_slash"},
		"one that leads around nothing":   {host: "plain.example.com", request: "GET /@acme%2Fdemo", want: learning.RequestEngine},
		"the same on a private host":      {host: "plain.example.com", addr: "10.0.0.1", request: "GET /@acme%2Fdemo", want: "encoded_slash"},
		"outside a selector":              {host: "part.example.com", request: "GET /v2", want: learning.RequestEngine},
		"rules about messages":            {binary: wget, host: "api.example.com", request: "POST /graphql", want: "protocol"},
		"a provider's host":               {host: "a.keyed.example.com", request: "POST /", want: "no_allow"},
		"by another program":              {binary: wget, host: "a.keyed.example.com", want: "binary_not_listed"},
		"on another port":                 {host: "a.keyed.example.com", port: 80, want: "no_rule"},
		"a bound host":                    {host: "bound.example.com", request: "POST /", want: "no_allow"},
		"limited addresses":               {binary: wget, host: "ranged.example.com", want: "binary_not_listed"},
		"a host whose TLS is skipped":     {binary: wget, host: "pinned.example.com", request: "POST /", want: learning.ConnectionEngine},
	} {
		t.Run(name, func(t *testing.T) {
			judge := func(learn bool) policy.Decision {
				g, err := New(p, Options{Learn: learn, Floor: c.floor})
				if err != nil {
					t.Fatal(err)
				}
				conn := g.Connect(t.Context(), Flow{Binary: cmp.Or(c.binary, curl.Binary), Host: c.host, Port: cmp.Or(c.port, 443)})
				d := conn.Vet([]netip.Addr{netip.MustParseAddr(cmp.Or(c.addr, "192.88.99.1"))})
				if method, target, asks := strings.Cut(c.request, " "); asks && d.Verdict == policy.Allow {
					return conn.Request(Request{Method: method, Target: target}).Decision
				}
				return d
			}
			d := judge(true)
			got := string(d.Cause)
			if d.Verdict == policy.Allow {
				got = d.Engine
			}
			if got != c.want {
				t.Errorf("got %+v, want %s", d, c.want)
			}
			if learned := judge(false).Verdict != d.Verdict; learned != learning.Allowed(d.Engine) {
				t.Errorf("%+v does not say whether it took learning", d)
			}
		})
	}
}
