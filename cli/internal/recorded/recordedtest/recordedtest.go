// Package recordedtest makes the events that a supervisor would record under a policy.
package recordedtest

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// A Try is one connection with one request.
type Try struct {
	gate.Flow
	// IP is what the host resolves to, by default a public address.
	IP             string
	Method, Target string
	Upgrade        bool
	// Anonymous leaves the ancestors out of the trail, as earlier supervisors did.
	Anonymous bool
}

// Parse reads "PROGRAM[<PARENT] METHOD HOST/TARGET", for port 443.
func Parse(text string) Try {
	words := strings.Fields(text)
	programs := strings.Split(words[0], "<")
	host, target, _ := strings.Cut(words[2], "/")
	return Try{Flow: gate.Flow{Binary: programs[0], Ancestors: programs[1:], Host: host, Port: 443}, Method: words[1], Target: "/" + target}
}

func (try Try) address() netip.Addr { return netip.MustParseAddr(cmp.Or(try.IP, "192.88.99.7")) }

func (try Try) request() gate.Request {
	return gate.Request{Method: try.Method, Target: try.Target, Upgrade: try.Upgrade, WebSocket: try.Upgrade}
}

// Verdict is what the gates make of it.
func (try Try) Verdict(ctx context.Context, engine *gate.Engine) policy.Verdict {
	conn := engine.Connect(ctx, try.Flow)
	if d := conn.Vet([]netip.Addr{try.address()}); d.Verdict == policy.Deny {
		return policy.Deny
	}
	return conn.Request(try.request()).Verdict
}

// Record returns the trail of some tries.
func Record(ctx context.Context, engine *gate.Engine, tries ...Try) *recorded.Traffic {
	traffic := new(recorded.Traffic)
	for i, try := range tries {
		flow := &auditv1.Flow{Executable: try.Binary, Pid: int32(i), Host: try.Host, Port: uint32(try.Port)}
		opening := &auditv1.Flow{Executable: try.Binary, Pid: int32(i), Host: try.Host, Port: uint32(try.Port)}
		if !try.Anonymous {
			opening.Ancestors, opening.AllAncestors = try.Ancestors, true
		}
		network := func(n *auditv1.Network) {
			traffic.Add(&auditv1.Event{Time: timestamppb.Now(), Detail: &auditv1.Event_Network{Network: n}})
		}
		conn := engine.Connect(ctx, try.Flow)
		opened := conn.Vet([]netip.Addr{try.address()})
		if network(&auditv1.Network{Activity: auditv1.Network_ACTIVITY_OPEN, Flow: opening, Decision: decision(opened)}); opened.Verdict == policy.Deny {
			continue
		}
		d, transfer := conn.Request(try.request()), &auditv1.Transfer{Ip: try.address().String(), Status: 200}
		if d.Verdict == policy.Deny {
			transfer = nil
		} else if try.Upgrade {
			transfer.Status = 101
		}
		if d.Verdict != policy.Deny && conn.Mode() != gate.Inspected {
			network(&auditv1.Network{Activity: auditv1.Network_ACTIVITY_CLOSE, Flow: flow, Decision: decision(opened), Transfer: transfer})
			continue
		}
		http := &auditv1.Http{Flow: flow, Decision: decision(d.Decision), Method: try.Method, Path: d.Path, Transfer: transfer}
		traffic.Add(&auditv1.Event{Time: timestamppb.Now(), Detail: &auditv1.Event_Http{Http: http}})
	}
	return traffic
}

func decision(d policy.Decision) *auditv1.Decision {
	verdicts := map[policy.Verdict]auditv1.Verdict{
		policy.Allow: auditv1.Verdict_VERDICT_ALLOWED, policy.Audit: auditv1.Verdict_VERDICT_AUDITED, policy.Deny: auditv1.Verdict_VERDICT_DENIED,
	}
	return &auditv1.Decision{
		Verdict: verdicts[d.Verdict], Rule: d.Rule, Engine: d.Engine, Reason: d.Reason, Cause: string(d.Cause), Grant: &auditv1.Grant{Binary: d.Grant.Binary},
	}
}
