package suite

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// A Result is what came of one test.
type Result struct {
	// Name is the test's own, or else says what it asks.
	Name string
	Line int
	// Expect is "allow", "deny" or "audit".
	Expect   string
	Decision policy.Decision
	// Failure says why the test failed. It is empty if it passed.
	Failure string
}

// Run judges every test under p, taking each rule as written by a user. The error is for an invalid policy.
func (s *Suite) Run(ctx context.Context, p *policy.Policy) ([]Result, error) {
	engine, err := gate.New(p, gate.Options{})
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(s.tests))
	for i := range s.tests {
		t := &s.tests[i]
		decision, lacking := t.judge(ctx, engine)
		results[i] = Result{cmp.Or(t.Name, t.question()), s.lines[i], t.Expect, decision, cmp.Or(lacking, t.mismatch(decision))}
	}
	return results, nil
}

func (t *test) question() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s%s by %s", t.Method, net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))), t.Path, t.Binary))
}

// judge also says what the test lacks, if the decision hangs on that. Such a denial must not pass for the expected one.
func (t *test) judge(ctx context.Context, engine *gate.Engine) (_ policy.Decision, lacking string) {
	conn := engine.Connect(ctx, gate.Flow{Binary: t.Binary, Ancestors: t.Ancestors, Host: t.Host, Port: t.Port})
	given, _ := netip.ParseAddr(t.IP) // checked, and invalid if absent
	decision := conn.Vet([]netip.Addr{cmp.Or(given, conn.Addr(), netip.AddrFrom4([4]byte{192, 88, 99, 1}))})
	switch {
	case decision.Cause == policy.CauseError:
		return decision, "no decision was reached: " + decision.Reason
	case decision != conn.Decision && !given.IsValid():
		return decision, "the endpoint has allowed_ips, so the decision depends on the address; add ip to the test"
	case decision.Verdict != policy.Allow || t.Method == "":
		return decision, ""
	}
	request := gate.Request{Method: t.Method, Target: t.Path, Upgrade: t.WebSocket != "", WebSocket: t.WebSocket != ""}
	judged := conn.Request(request)
	if judged.Verdict != policy.Deny && (t.WebSocket == "text" || t.WebSocket == "binary") {
		request.Message = &gate.Message{Protocol: policy.WebSocket, Binary: t.WebSocket == "binary"}
		judged = conn.Request(request)
	}
	if judged.NeedsMessage {
		if request.Message = t.message(judged.Endpoint); request.Message != nil {
			judged = conn.Request(request)
		}
	}
	if e := judged.Endpoint; e != nil && e.Protocol == policy.WebSocket && t.WebSocket == "" && t.Method == http.MethodGet && t.Cause == "" {
		return judged.Decision, "a websocket endpoint denies every plain request; add websocket: handshake to the test, or cause: protocol if that is meant"
	}
	if judged.NeedsMessage {
		key := strings.NewReplacer("json-rpc", "json_rpc", "websocket", "graphql").Replace(string(judged.Endpoint.Protocol))
		return judged.Decision, fmt.Sprintf("the %s endpoint decides by what the message says; add %s to the test", judged.Endpoint.Protocol, key)
	}
	return judged.Decision, ""
}

func (t *test) message(e *policy.Endpoint) *gate.Message {
	switch {
	case t.GraphQL != nil:
		operation := gate.Operation{Type: t.GraphQL.OperationType, Name: t.GraphQL.OperationName, Fields: t.GraphQL.Fields}
		return &gate.Message{Protocol: policy.GraphQL, Operations: []gate.Operation{operation}}
	case t.JSONRPC != nil:
		return &gate.Message{Protocol: policy.JSONRPC, Calls: []gate.Call{{Method: t.JSONRPC.Method}}}
	case t.MCP != nil:
		version := cmp.Or(t.MCP.Version, e.MCP.AllowedVersions()[0])
		return &gate.Message{Protocol: policy.MCP, Version: version, Calls: []gate.Call{{Method: t.MCP.Method, Tool: t.MCP.Tool}}}
	}
	return nil
}

func (t *test) mismatch(d policy.Decision) string {
	why := cmp.Or(d.Reason, fmt.Sprintf("rule '%s' lets it through", d.Rule))
	if d.Verdict == policy.Audit {
		why += "; its endpoint only logs that, without enforcement: enforce"
	}
	for _, part := range []struct{ label, want, got string }{
		{"", t.Expect, d.Verdict.String()}, {"gate ", t.Gate, string(d.Gate)}, {"cause ", t.Cause, string(d.Cause)}, {"rule ", t.Rule, d.Rule},
	} {
		if part.want != "" && part.want != part.got {
			return fmt.Sprintf("expected %s%s, got %s: %s", part.label, part.want, cmp.Or(part.got, "none"), why)
		}
	}
	if d.Cause == policy.CauseMalformed && t.Cause == "" {
		return "every policy denies it: " + d.Reason + "; correct the test, or add cause: malformed if that is meant"
	}
	return ""
}
