package gate

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

const api = "host: api.example.com, port: 443"

var curl = Flow{Binary: "/usr/bin/curl", Host: "api.example.com", Port: 443}

// engineFor makes one rule for curl of each endpoint, named r0, r1 and so on.
func engineFor(t rapid.TB, o Options, endpoints ...string) *Engine {
	t.Helper()
	g, err := New(policyFor(t, endpoints...), o)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func policyFor(t rapid.TB, endpoints ...string) *policy.Policy {
	t.Helper()
	var rules []string
	for i, e := range endpoints {
		rules = append(rules, fmt.Sprintf("r%d: {endpoints: [{%s}], binaries: [/usr/bin/curl]}", i, e))
	}
	p, _, err := policy.Parse("p.yaml", []byte("version: 1\nnetwork_policies: {"+strings.Join(rules, ",\n")+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRegoAgreesWithPlainReference(t *testing.T) {
	hosts := map[string][]string{
		"a.x.test": {"a.x.test"}, "b.x.test": {"b.x.test"}, "x.test": {"x.test"}, "10.0.0.1": {"10.0.0.1"},
		"*.x.test": {"a.x.test", "b.x.test"}, "**.x.test": {"a.x.test", "b.x.test", "a.b.x.test"}, "a.*.*": {"a.x.test"},
	}
	patterns := []string{"a.x.test", "b.x.test", "x.test", "10.0.0.1", "*.x.test", "**.x.test", "a.*.*"}
	port, program := rapid.Uint16Range(1, 2), rapid.SampledFrom([]string{"/bin/a", "/bin/b", "/opt/a", "/opt/x/a"})
	endpoint := rapid.Custom(func(t *rapid.T) policy.Endpoint {
		return policy.Endpoint{Host: rapid.SampledFrom(patterns).Draw(t, "host"), Ports: rapid.SliceOfN(port, 1, 2).Draw(t, "ports")}
	})
	binary := rapid.SampledFrom([]policy.Binary{{Path: "/bin/a"}, {Path: "/bin/*"}, {Path: "/*/a"}, {Path: "/opt/x/a"}})
	rapid.Check(t, func(t *rapid.T) {
		p, keys := &policy.Policy{Version: 1, Rules: map[string]policy.Rule{}}, []string{"B", "a", "b"}
		for _, key := range keys {
			p.Rules[key] = policy.Rule{Endpoints: rapid.SliceOfN(endpoint, 0, 3).Draw(t, "endpoints"), Binaries: rapid.SliceOfN(binary, 0, 2).Draw(t, "binaries")}
		}
		g, err := New(p, Options{})
		if err != nil {
			t.Fatal(err)
		}
		for range 12 {
			f := Flow{
				Binary: program.Draw(t, "binary"), Ancestors: rapid.SliceOfN(program, 0, 1).Draw(t, "ancestors"), Port: port.Draw(t, "port"),
				Host: rapid.SampledFrom([]string{"a.x.test", "b.x.test", "a.b.x.test", "x.test", "10.0.0.1"}).Draw(t, "host"),
			}
			wantRule, wantCause := "", policy.CauseNoRule
			for _, key := range keys {
				listed := slices.ContainsFunc(p.Rules[key].Endpoints, func(e policy.Endpoint) bool {
					return slices.Contains(hosts[e.Host], f.Host) && slices.Contains(e.Ports, f.Port)
				})
				if listed {
					wantCause = policy.CauseBinaryNotListed
				}
				if listed && namesAny(p.Rules[key].Binaries, append(f.Ancestors, f.Binary)) {
					wantRule, wantCause = key, ""
					break
				}
			}
			if d := g.Connect(t.Context(), f).Decision; d.Rule != wantRule || d.Cause != wantCause || (d.Verdict == policy.Allow) != (wantRule != "") {
				t.Fatalf("got %+v, want rule %q and cause %q", d, wantRule, wantCause)
			}
		}
	})
}

func namesAny(binaries []policy.Binary, programs []string) bool {
	for _, binary := range binaries {
		for _, program := range programs {
			if matched, _ := path.Match(binary.Path, program); matched {
				return true
			}
		}
	}
	return false
}

func TestConnectionDenials(t *testing.T) {
	g := engineFor(t, Options{}, api)
	for want, c := range map[string]*Connection{
		"network connections not allowed by policy":          engineFor(t, Options{}).Connect(t.Context(), curl),
		"endpoint [fd12::9]:80 is not allowed by any policy": g.Connect(t.Context(), Flow{Binary: "/a", Host: "fd12::9", Port: 80}),
		`host "0x7f.1" ends in a number`:                     g.Connect(t.Context(), Flow{Binary: "/a", Host: "0x7f.1", Port: 80}),
		"the calling program could not be identified":        g.Connect(t.Context(), Flow{Ancestors: []string{curl.Binary}, Host: curl.Host, Port: 443}),
		"binary '/usr/bin/python3.12' not allowed in policy 'r0' (ancestors: [/a -> /b]); only real paths match, never a symlink": g.Connect(t.Context(),
			Flow{Binary: "/usr/bin/python3.12", Ancestors: []string{"/a", "/b"}, Host: curl.Host, Port: 443}),
	} {
		d := c.Decision
		if d.Verdict != policy.Deny || d.Code != "policy_denied" || d.Engine != "opa" || d.Rule != "" || !strings.HasPrefix(d.Reason, want) {
			t.Errorf("want %q, got %+v", want, d)
		}
		if c.Vet([]netip.Addr{somePublicAddress}) != d || c.Request(Request{Method: "GET", Target: "/"}).Decision != d {
			t.Errorf("a later step lifted %+v", d)
		}
	}
}

func TestFailedEvaluationDeniesAndIsNotRemembered(t *testing.T) {
	g := engineFor(t, Options{}, api)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if d := g.Connect(ctx, curl).Decision; d.Verdict != policy.Deny || d.Cause != policy.CauseError {
		t.Errorf("got %+v", d)
	}
	if d := g.Connect(t.Context(), curl).Decision; d.Verdict != policy.Allow {
		t.Errorf("then got %+v", d)
	}
	// Neither a remembered flow nor an unlisted host is evaluated, so a dead context no longer matters.
	if g.Connect(ctx, curl).Decision.Verdict != policy.Allow || g.Connect(ctx, Flow{Host: "other.test"}).Decision.Cause != policy.CauseNoRule {
		t.Error("evaluated without need")
	}
}

func TestEngineIsIsolatedFromItsCallers(t *testing.T) {
	p := policyFor(t, api)
	g, _ := New(p, Options{})
	p.Rules["r0"].Binaries[0].Path = "/**"
	stranger := Flow{Binary: "/tmp/x", Host: curl.Host, Port: 443}
	g.Connect(t.Context(), stranger).Decision.Verdict = policy.Allow
	if d := g.Connect(t.Context(), stranger).Decision; d.Verdict != policy.Deny {
		t.Errorf("got %+v", d)
	}
	if (Flow{Binary: "/a", Ancestors: []string{"/b"}}).digest() == (Flow{Binary: "/a 2:/b"}).digest() {
		t.Error("a crafted path shares another flow's verdict")
	}
	if _, err := New(&policy.Policy{}, Options{}); err == nil {
		t.Error("an invalid policy made an engine")
	}
}

func TestMemoryIsBoundedUnderConcurrentUse(t *testing.T) {
	g := engineFor(t, Options{}, "host: '*.example.com', port: 443, protocol: rest, access: read-only")
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range maxRemembered/4 + 10 {
				c := g.Connect(t.Context(), Flow{Binary: curl.Binary, Host: fmt.Sprintf("h%d-%d.example.com", worker, i), Port: 443})
				if d := c.Request(Request{Method: "GET", Target: "/"}); d.Verdict != policy.Allow {
					t.Errorf("got %+v", d)
				}
			}
		})
	}
	group.Wait()
	if len(g.remembered) != maxRemembered {
		t.Errorf("remembered %d flows", len(g.remembered))
	}
}

func TestVet(t *testing.T) {
	const wild, alias = "host: '*.example.com', port: 443", "host.openshell.internal"
	from := func(origin policy.Origin) Options {
		return Options{Provenance: map[policy.Grant]policy.Provenance{policyFor(t, api).Grants()[0]: {Origin: origin}}}
	}
	allPublic := Options{PublicCIDRs: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}}
	gateway := func(addr string) Options { return Options{HostGateway: netip.MustParseAddr(addr)} }
	for name, c := range map[string]struct {
		options                        Options
		endpoint, host, addrs, blocked string
	}{
		"one bad address fails the lot":    {Options{}, wild, curl.Host, "1.1.1.1 10.0.0.1", "internal address"},
		"no address":                       {Options{}, wild, curl.Host, "", "internal address"},
		"a profile's host may be internal": {from(policy.OriginProfile), api, curl.Host, "10.0.0.1", ""},
		"an approved host may not":         {from(policy.OriginApproval), api, curl.Host, "10.0.0.1", "internal address"},
		"nor one of unknown origin":        {from("other"), api, curl.Host, "10.0.0.1", "internal address"},
		"public ranges open internal ones": {allPublic, wild, curl.Host, "::ffff:10.0.0.1", ""},
		"but never loopback":               {allPublic, api, curl.Host, "127.0.0.1", "declared endpoint check failed"},
		"a list cannot open metadata":      {Options{}, wild + ", allowed_ips: [100.64.0.0/10]", curl.Host, "100.100.100.200", "allowed_ips check failed"},
		"a broken list":                    {Options{}, api + ", allowed_ips: [10.0.0.1, x]", curl.Host, "10.0.0.1", "invalid allowed_ips in policy"},
		"a literal is only itself":         {Options{}, "host: 10.0.0.1, port: 443", "10.0.0.1", "1.1.1.1", "declared endpoint check failed"},
		"a literal outside the list":       {Options{}, "port: 443, allowed_ips: [10.0.0.1]", "10.0.0.2", "10.0.0.2", "allowed_ips check failed"},
		"localhost whatever it gives":      {Options{}, "host: localhost, port: 443", "localhost", "1.1.1.1", "declared endpoint check failed"},
		"the gateway":                      {gateway("172.17.0.1"), "port: 443, host: " + alias, alias, "172.17.0.1", ""},
		"the gateway only":                 {gateway("172.17.0.1"), "port: 443, host: " + alias, alias, "1.1.1.1", "trusted-gateway check failed"},
		"the gateway is never loopback":    {gateway("127.0.0.1"), "port: 443, host: " + alias, alias, "127.0.0.1", "trusted-gateway check failed"},
		"no wildcard reaches the gateway":  {gateway("172.17.0.1"), "port: 443, host: '*.openshell.internal'", alias, "172.17.0.1", "internal address"},
	} {
		var addrs []netip.Addr
		for addr := range strings.FieldsSeq(c.addrs) {
			addrs = append(addrs, netip.MustParseAddr(addr))
		}
		d := engineFor(t, c.options, c.endpoint).Connect(t.Context(), Flow{Binary: curl.Binary, Host: c.host, Port: 443}).Vet(addrs)
		denied := d.Verdict == policy.Deny && d.Code == "ssrf_denied" && d.Engine == "ssrf" && d.Rule == "r0" && d.Detail == "blocked: "+c.blocked
		if c.blocked == "" && d.Verdict != policy.Allow || c.blocked != "" && !denied {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func BenchmarkDecisions(b *testing.B) {
	for _, size := range []int{10, 1000} {
		var endpoints []string
		for i := range size {
			endpoints = append(endpoints, fmt.Sprintf("host: '%s.h%d.test', port: 443, protocol: rest, access: read-only", []string{"api", "*"}[i%2], i))
		}
		p, f := policyFor(b, endpoints...), Flow{Binary: curl.Binary, Host: "api.h7.test", Port: 443}
		g, _ := New(p, Options{})
		c := g.Connect(b.Context(), f)
		for _, step := range []struct {
			name string
			run  func()
		}{
			{"new", func() { _, _ = New(p, Options{}) }},
			{"first", func() { clear(g.remembered); g.Connect(b.Context(), f) }},
			{"remembered", func() { g.Connect(b.Context(), f) }},
			{"request", func() { c.Request(Request{Method: "GET", Target: "/v1/items/7?page=2"}) }},
		} {
			b.Run(fmt.Sprintf("%s/rules=%d", step.name, size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					step.run()
				}
			})
		}
	}
}
