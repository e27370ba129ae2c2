// Package replay puts concrete traffic to the real gates, as a supervisor would.
//
// It shares no reasoning with package model, so it is both the check on every witness and
// the oracle of the tests. What a supervisor decides outside package gate is repeated here:
// raw bytes, body limits and where keys may go. Nothing is resolved or dialled.
package replay

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/policy/pattern"
	"github.com/openshell/openshell/prover-svc/internal/classes"
)

// placeholder stands for a key in a target as it is sent.
const placeholder = "openshell:resolve:env:KEY"

// A Judge judges traffic under one policy. It is for one goroutine at a time.
type Judge struct {
	// ApprovedHosts are those whose grants count as approvals. It is set before the first verdict.
	ApprovedHosts []string

	policy  *policy.Policy
	engines map[netip.Addr]*gate.Engine // by host gateway
}

// New returns a judge for a valid policy.
func New(p *policy.Policy) *Judge { return &Judge{policy: p, engines: map[netip.Addr]*gate.Engine{}} }

// A Verdict says how far traffic gets. Each stage implies those before it.
type Verdict struct {
	// Admitted means that a rule has the program, the host and the port.
	Admitted bool
	// Connects means that the address is acceptable too.
	Connects bool
	// Passes means that all of it reaches the server, if only by audit mode.
	Passes bool
	// Protocol is that of the endpoint that governs the request, if one does.
	Protocol policy.Protocol
}

// Judge returns the verdict on t.
func (j *Judge) Judge(ctx context.Context, t *Traffic) (v Verdict, err error) {
	engine := j.engines[t.HostGateway]
	if engine == nil {
		if engine, err = gate.New(j.policy, gate.Options{HostGateway: t.HostGateway, Provenance: j.provenance()}); err != nil {
			return v, err
		}
		j.engines[t.HostGateway] = engine
	}
	c := engine.Connect(ctx, t.Flow)
	v.Admitted = c.Decision.Rule != ""
	v.Connects = c.Vet([]netip.Addr{t.Address}).Verdict == policy.Allow
	switch {
	case !v.Connects:
	case t.Form.HasRequest():
		d := request(c, t)
		v.Passes = d.Verdict != policy.Deny && j.permitsKey(c, d, t)
		if d.Endpoint != nil {
			v.Protocol = d.Endpoint.Protocol
		}
	case t.Form == Connection:
		v.Passes = true
	default:
		raw := t.Form == RawBytes && c.Mode() == gate.Parsed && t.Port != 80 && t.Port != 443
		v.Passes = (raw || c.Mode() == gate.Opaque) && (t.Key.Use != Blind || c.MayCarryCredentials())
	}
	// The gate denies when it is cut short, and that denial is not the policy's.
	return v, ctx.Err()
}

func (j *Judge) provenance() map[policy.Grant]policy.Provenance {
	if len(j.ApprovedHosts) == 0 {
		return nil
	}
	origins := map[policy.Grant]policy.Provenance{}
	for _, grant := range j.policy.Grants() {
		if slices.Contains(j.ApprovedHosts, grant.Host) {
			origins[grant] = policy.Provenance{Origin: policy.OriginApproval}
		}
	}
	return origins
}

func request(c *gate.Connection, t *Traffic) gate.RequestDecision {
	r := gate.Request{
		Method: t.Method, Target: strings.ReplaceAll(t.Target, classes.KeyInPath, placeholder),
		Upgrade: t.Upgrade || t.Form != Request, WebSocket: t.Form != Request,
		Redact: func(path string) string { return strings.ReplaceAll(path, placeholder, classes.KeyInPath) },
	}
	d := c.Request(r)
	if d.NeedsMessage {
		r.Message = readBody(t, d.Endpoint)
		return c.Request(r)
	}
	if d.Verdict == policy.Deny || t.Form != TextMessage && t.Form != BinaryMessage {
		return d
	}
	r.Message = &gate.Message{Protocol: policy.WebSocket, Binary: t.Form == BinaryMessage}
	if d = c.Request(r); d.NeedsMessage {
		r.Message = message(t.Content, policy.GraphQL, t.Content.Syntax == GraphQL)
		return c.Request(r)
	}
	return d
}

func readBody(t *Traffic, e *policy.Endpoint) *gate.Message {
	readable := t.Content.Syntax == Calls && (t.Method == http.MethodPost || e.Protocol == policy.MCP)
	if e.Protocol == policy.GraphQL {
		readable = t.Content.Syntax == GraphQL
	}
	return message(t.Content, e.Protocol, readable && t.Content.Bytes <= e.BodyLimit())
}

func message(c Content, protocol policy.Protocol, readable bool) *gate.Message {
	if !readable {
		return &gate.Message{Protocol: protocol, Unreadable: "it is something else, or too large"}
	}
	return &gate.Message{Protocol: protocol, Operations: c.Operations, Calls: c.Calls, Batch: c.Batch, Version: c.Version}
}

func (j *Judge) permitsKey(c *gate.Connection, d gate.RequestDecision, t *Traffic) bool {
	asked := t.Key.ProfileAsks
	if t.Key.Provider != "" {
		bindings := j.bindings(t, strings.ReplaceAll(d.Path, placeholder, classes.KeyInPath))
		if len(bindings) == 0 || c.Mode() == gate.Opaque {
			return false
		}
		asked = slices.ContainsFunc(bindings, func(b policy.Binding) bool {
			return t.Key.Use == InBody && b.InBodies || t.Key.Use == InMessage && b.InMessages
		})
	}
	switch e := d.Endpoint; {
	case t.Key.Use == InHeader:
		return true
	case e == nil:
		return t.Key.Use == Blind && c.MayCarryCredentials()
	case t.Key.Use == Blind:
		return e.AllowUninspectedCredentials
	case !asked && policy.IsProviderRule(d.EndpointRule):
		return false
	case t.Key.Use == InBody:
		return e.RequestBodyCredentialRewrite
	default:
		return e.WebSocketCredentialRewrite
	}
}

// bindings returns those of the traffic's provider that cover its host, port and path.
func (j *Judge) bindings(t *Traffic, path string) []policy.Binding {
	host, _ := pattern.ParseHost(t.Host)
	provider := policy.Provider{Name: t.Key.Provider, Profile: &policy.Profile{}}
	return slices.DeleteFunc(provider.Bindings(j.policy), func(b policy.Binding) bool {
		bound, _ := pattern.ParseHost(b.Host)
		selector, _ := pattern.Selector(b.Path)
		return !bound.Overlaps(host) || !slices.Contains(b.Ports, t.Port) || !selector.Match(path)
	})
}
