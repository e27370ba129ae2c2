package recordedtest

import (
	"fmt"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// Universe is all the traffic of a world so small that its rules often overlap.
func Universe() (tries []Try) {
	for _, programs := range [][]string{{"/bin/curl"}, {"/bin/git"}, {"/bin/curl", "/bin/git"}, {"/opt/tool"}} {
		for _, server := range []gate.Flow{{Host: "a.example.com", Port: 443}, {Host: "a.example.com", Port: 80}, {Host: "b.example.com", Port: 443}} {
			server.Binary, server.Ancestors = programs[0], programs[1:]
			for _, method := range []string{"GET", "HEAD", "POST", "DELETE"} {
				for _, target := range []string{"/", "/v1/a", "/v1/a?k=yes", "/v1/7", "/v1/admin/x", "/v1/*"} {
					tries = append(tries, Try{Flow: server, Method: method, Target: target})
				}
			}
			tries = append(tries, Try{Flow: server, Method: "GET", Target: "/v1/a", Upgrade: true}, Try{Flow: server, Method: "GET", Target: "/v1/a", IP: "10.0.0.7"})
		}
	}
	return tries
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// DrawPolicy returns a valid policy about the [Universe].
func DrawPolicy(t *rapid.T) *policy.Policy {
	p := &policy.Policy{Version: 1, Rules: map[string]policy.Rule{}}
	for i := range rapid.IntRange(2, 5).Draw(t, "rules") {
		var rule policy.Rule
		for _, path := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"/bin/curl", "/bin/git", "/bin/*", "/**"}), 1, 2, rapid.ID).Draw(t, "binaries") {
			rule.Binaries = append(rule.Binaries, policy.Binary{Path: path})
		}
		rule.Endpoints = rapid.SliceOfN(rapid.Custom(drawEndpoint), 1, 2).Draw(t, "endpoints")
		key := fmt.Sprint("rule", i)
		if p.Rules[key] = rule; p.Validate() != nil {
			delete(p.Rules, key)
		}
	}
	return p
}

func drawEndpoint(t *rapid.T) policy.Endpoint {
	e := policy.Endpoint{Host: pick(t, "host", "a.example.com", "*.example.com", "b.example.com"), Ports: pick(t, "ports", []uint16{443}, []uint16{80, 443})}
	if e.Protocol = pick(t, "protocol", policy.REST, policy.REST, ""); e.Protocol == "" {
		return e
	}
	e.Enforcement, e.Path = pick(t, "enforcement", policy.Enforce, policy.Enforce, policy.Enforce, ""), pick(t, "selector", "", "", "/v1/**", "/v1/admin/**")
	matchers := rapid.Custom(func(t *rapid.T) policy.Matcher {
		return policy.Matcher{
			Method: pick(t, "method", "GET", "*", "POST"), Path: pick(t, "path", "/v1/**", "/**", "/v1/*", "/v1/a", "/v1/admin/**"),
			Query: pick(t, "query", nil, nil, map[string][]string{"k": {"yes"}}),
		}
	})
	if e.Access = pick(t, "access", "", policy.ReadOnly, policy.Full); e.Access == "" {
		e.Allow = rapid.SliceOfN(matchers, 1, 3).Draw(t, "allows")
	}
	e.Deny = rapid.SliceOfN(matchers, 0, 1).Draw(t, "denies")
	return e
}
