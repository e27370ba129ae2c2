// Package guard applies the policy in force. It admits connections, judges their
// requests, and judges both again whenever the policy changes. It moves no bytes:
// whoever holds a [Pass] does, and stops when the pass's context ends.
package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/supervisor/internal/drafts"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// closeWait bounds how long Load waits for revoked connections to be closed.
const closeWait = 2 * time.Second

// Guard denies everything until a policy is loaded. It is safe for concurrent use.
type Guard struct {
	// OnDenial, if it is set before first use, is told of each denial. It must not block.
	OnDenial func(proposal.Denial)
	// Questions, if it is set before first use, may let what no rule covers wait for an answer.
	Questions *drafts.Questions

	journal  *journal.Journal
	resolver egress.Resolver
	keys     *keys.Ring
	pins     pins

	loading sync.Mutex // keeps revisions in order on every pass

	mu      sync.Mutex
	current *Revision
	passes  map[*Pass]struct{}
	// serving ends when all traffic stops. It is nil until a policy is loaded.
	serving     context.Context
	stopServing context.CancelFunc
}

// A Revision is a policy to put in force.
type Revision struct {
	Version int64
	Global  bool
	// Engine is nil to stop all traffic.
	Engine *gate.Engine
	// Attachers says, by a provider's rule, who attached it.
	Attachers map[string]string
}

// New returns a guard that records its rulings in the journal.
func New(j *journal.Journal, resolver egress.Resolver, ring *keys.Ring) *Guard {
	return &Guard{journal: j, resolver: resolver, keys: ring, current: &Revision{}, passes: map[*Pass]struct{}{}}
}

// Load puts a policy in force. It returns once
// the connections and requests whose treatment changed have been ended.
func (g *Guard) Load(ctx context.Context, revision Revision) {
	g.loading.Lock()
	defer g.loading.Unlock()
	next, engine := &revision, revision.Engine
	g.mu.Lock()
	if engine != nil && g.current.Engine == nil {
		g.serving, g.stopServing = context.WithCancel(context.WithoutCancel(ctx))
	} else if engine == nil && g.current.Engine != nil {
		g.stopServing()
	}
	g.current = next
	open := slices.Collect(maps.Keys(g.passes))
	g.mu.Unlock()

	var ending []<-chan struct{}
	for _, pass := range open {
		ending = append(ending, pass.rejudge(ctx, next)...)
	}
	deadline := time.After(closeWait)
	for _, ended := range ending {
		select {
		case <-ended:
		case <-deadline:
			return
		}
	}
}

// Admit runs the connection gate and the address check, and records the ruling.
// The pass is nil if the flow is refused; otherwise it lasts until ctx ends at the
// latest, and must be released. A pass that comes with a denial is [Pass.Held].
func (g *Guard) Admit(ctx context.Context, flow Flow) (*Pass, Ruling) {
	if ruling, refused := g.Unrecordable(Ruling{Flow: flow}); refused {
		return nil, ruling
	}
	var pass *Pass
	ruling := g.admit(ctx, flow, func(route *egress.Route, conn *gate.Connection, ruling Ruling) {
		pass = newPass(ctx, g)
		pass.seat(route, conn, ruling)
	})
	if pass == nil {
		if place := g.Questions.Join(ruling.denial()); place != nil {
			return g.holdConnection(ctx, ruling, place), ruling
		}
	}
	g.Record(ruling)
	return pass, ruling
}

// Unrecordable refuses new traffic while the spool is full, if the operator has asked for that.
func (g *Guard) Unrecordable(r Ruling) (_ Ruling, refused bool) {
	if !g.journal.Refuses() {
		return r, false
	}
	return r.Refuse("audit", CodeUnrecordable, "the audit trail cannot take more events, and audit_spool_full is block; see `openshell audit status`"), true
}

func (g *Guard) revision() *Revision {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

// admit calls seat, with mu held, unless it denies the flow.
func (g *Guard) admit(ctx context.Context, flow Flow, seat func(*egress.Route, *gate.Connection, Ruling)) Ruling {
	for {
		rev := g.revision()
		conn, ruling := rev.connect(ctx, flow)
		if ruling.Denied() {
			return ruling
		}
		route, vetted, err := g.resolver.Resolve(ctx, flow.Host, flow.Port, conn)
		if err != nil {
			return ruling.Fail(CodeUnreachable, err)
		}
		if route == nil {
			ruling.Decision = vetted
			return ruling
		}
		if ruling = g.checkInspectable(ruling, conn, route); ruling.Denied() {
			g.journal.Finding("openshell.credentials.traffic_uninspectable", "Traffic to a host that gets credentials cannot be inspected",
				map[string]string{"host": flow.Host, "binary": flow.Executable})
			return ruling
		}

		g.mu.Lock()
		// A revision that arrived during the lookup has not seen this flow, so it decides afresh.
		if g.current == rev {
			seat(route, conn, ruling)
			g.mu.Unlock()
			return ruling
		}
		g.mu.Unlock()
	}
}

// checkInspectable repeats what the gateway checked, for policies that it does not compose, such as the global one.
func (g *Guard) checkInspectable(ruling Ruling, conn *gate.Connection, route *egress.Route) Ruling {
	if conn.MayCarryCredentials() || !g.keys.Serves(ruling.server(route)) {
		return ruling
	}
	ruling.Gate = policy.GateConnection
	return ruling.Refuse("credentials", CodeUninspected,
		ruling.Host+" gets credentials, so its endpoint needs an inspected protocol such as rest, or allow_uninspected_credentials: true")
}

func (f Flow) server(route *egress.Route) keys.Server {
	return keys.Server{Host: f.Host, Port: f.Port, Addrs: route.Addresses()}
}

// AdmitToHost rules on a flow to a host port, which the sandbox's owner has opened and no rule
// speaks of. Unless it is denied, the flow may last until the context ends. The caller records the ruling.
func (g *Guard) AdmitToHost(flow Flow) (context.Context, Ruling) {
	g.mu.Lock()
	defer g.mu.Unlock()
	ruling, sound := g.current.screen(flow)
	if refusal, refused := g.Unrecordable(ruling); refused {
		return nil, refusal
	} else if sound {
		ruling.Decision = policy.Decision{Verdict: policy.Allow, Rule: "host-port", Engine: OwnerEngine}
	}
	return g.serving, ruling
}

// connect makes every check that needs no lookup.
func (r *Revision) connect(ctx context.Context, flow Flow) (*gate.Connection, Ruling) {
	ruling, sound := r.screen(flow)
	if !sound {
		return nil, ruling
	}
	conn := r.Engine.Connect(ctx, gate.Flow{Binary: flow.Executable, Ancestors: flow.Ancestors, Host: flow.Host, Port: flow.Port})
	ruling.Decision = conn.Decision
	return conn, ruling
}

// screen refuses what no rule can allow.
func (r *Revision) screen(flow Flow) (_ Ruling, sound bool) {
	ruling := Ruling{Flow: flow, Revision: r, Decision: policy.Decision{Gate: policy.GateConnection}}
	switch {
	case flow.distrust != "":
		ruling = ruling.Refuse("identity", policy.CodePolicyDenied, flow.distrust)
		ruling.Cause = "untrusted_caller"
		return ruling, false
	case r.Engine == nil:
		ruling = ruling.Refuse(policy.EngineOPA, policy.CodePolicyDenied, fmt.Sprintf("no valid policy is loaded, so %s is refused like all else; see `openshell policy list`", flow.Host))
		ruling.Cause = "fail_closed"
		return ruling, false
	}
	return ruling, true
}
