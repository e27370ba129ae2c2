package guard

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// Pass is the right of one flow to reach one route.
type Pass struct {
	Route *egress.Route

	guard    *Guard
	ctx      context.Context
	revoke   context.CancelFunc
	released chan struct{}
	release  sync.Once
	settled  chan struct{}
	// expected is the mode until there is a route.
	expected gate.Mode
	// unread is what the bodies of held requests may take of the connection's buffer.
	unread atomic.Int64

	mu        sync.Mutex
	conn      *gate.Connection
	ruling    Ruling
	rawBytes  bool // it carries something that is not HTTP
	exchanges map[*Exchange]struct{}
	tally     *Tally
	bytesSeen int64 // of the tally, by [Guard.RecordTraffic]
}

// Exchange is one request that is under way.
type Exchange struct {
	// Its Path and Query are what must be forwarded.
	gate.RequestDecision
	// To is where keys would go.
	To keys.Destination

	pass   *Pass
	asked  Request
	cancel context.CancelFunc
	ended  chan struct{}
}

// Request is what the request gate looks at.
type Request struct {
	gate.Request
	// Overrides are other methods that the request asks its server to use.
	Overrides []string
	TLS       bool
	// Read returns what the request says in an endpoint's protocol. It may block.
	Read func(endpoint *policy.Endpoint, query string) *gate.Message
}

func newPass(ctx context.Context, g *Guard) *Pass {
	ctx, revoke := context.WithCancel(ctx)
	return &Pass{guard: g, ctx: ctx, revoke: revoke, released: make(chan struct{}), settled: settledAlready, exchanges: map[*Exchange]struct{}{}}
}

// Context ends when the pass is revoked or released.
func (p *Pass) Context() context.Context { return p.ctx }

// Ruling is the one that admits the flow now.
func (p *Pass) Ruling() Ruling {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ruling
}

// Mode says how the flow's bytes must be treated. A pass is revoked rather than
// change to or from [gate.Opaque].
func (p *Pass) Mode() gate.Mode {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.mode()
}

func (p *Pass) mode() gate.Mode {
	if p.Route == nil {
		return p.expected
	}
	return p.conn.Mode()
}

// HTTPOnly reports whether the flow may carry nothing else.
func (p *Pass) HTTPOnly() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.httpOnly(p.mode())
}

// httpOnly holds on the web's ports too, unless the endpoint is opaque. One address there
// serves many sites, and bytes that we do not read as HTTP could ask for any of them.
func (p *Pass) httpOnly(mode gate.Mode) bool {
	return mode == gate.Inspected || mode == gate.Parsed && (p.ruling.Port == 80 || p.ruling.Port == 443)
}

// AllowRawBytes asks to carry something other than HTTP.
func (p *Pass) AllowRawBytes() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rawBytes = p.rawBytes || !p.httpOnly(p.conn.Mode())
	return p.rawBytes
}

// Tally adds up the flow's traffic that has no events of its own. The total is recorded when the pass is released.
func (p *Pass) Tally() *Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tally == nil {
		p.tally = NewTally()
	}
	return p.tally
}

// Release says that the flow's connections are closed. It may be called again.
func (p *Pass) Release() {
	p.release.Do(func() {
		p.revoke()
		<-p.settled
		p.mu.Lock()
		closed := p.ruling
		closed.Tally = p.tally
		p.mu.Unlock()
		if closed.Tally != nil {
			p.guard.RecordClose(closed)
		}
		p.guard.mu.Lock()
		delete(p.guard.passes, p)
		p.guard.mu.Unlock()
		close(p.released)
	})
}

// Begin runs the request gate; the caller records the ruling. Unless that is a denial,
// the exchange must be ended, and cancel is called if a later policy forbids it.
func (p *Pass) Begin(request Request, cancel context.CancelFunc) (*Exchange, Ruling) {
	request.Redact = keys.Redact
	p.mu.Lock()
	defer p.mu.Unlock()
	ruling, decision := p.judge(request)
	if decision.NeedsMessage {
		p.mu.Unlock()
		request.Message = request.Read(decision.Endpoint, decision.Query)
		p.mu.Lock()
		ruling, decision = p.judge(request)
	}
	if p.ctx.Err() != nil {
		ruling = ruling.Refuse(policy.EngineOPA, policy.CodePolicyDenied, "not permitted because policy changed")
	}
	if ruling.Denied() {
		return nil, ruling
	}
	exchange := &Exchange{
		RequestDecision: decision,
		To: keys.Destination{
			Server: ruling.server(p.Route), Path: ruling.Path,
			// What only learning allows gets no key, even in the moment between new keys and their policy.
			Opaque:    p.conn.Mode() == gate.Opaque || learning.Allowed(decision.Engine),
			Protected: request.TLS || p.Route.StaysPrivate(p.conn.IsPublic),
		},
		pass: p, asked: request, cancel: cancel, ended: make(chan struct{}),
	}
	p.exchanges[exchange] = struct{}{}
	return exchange, ruling
}

// JudgeMessage rules on one message of an exchange that became a WebSocket, under the policy in force now.
func (e *Exchange) JudgeMessage(message *gate.Message) (Ruling, gate.RequestDecision) {
	request := e.asked
	request.Message, request.Overrides = message, nil
	e.pass.mu.Lock()
	defer e.pass.mu.Unlock()
	return e.pass.judge(request)
}

// End says that no more of the exchange will be forwarded.
func (e *Exchange) End() {
	e.pass.mu.Lock()
	delete(e.pass.exchanges, e)
	e.pass.mu.Unlock()
	close(e.ended)
}

// judge gives the strictest verdict among the methods that the server might act on.
func (p *Pass) judge(request Request) (Ruling, gate.RequestDecision) {
	ruling := p.ruling
	decision := p.conn.Request(request.Request)
	ruling.Decision, ruling.Method, ruling.Path, ruling.TLS = decision.Decision, request.Method, keys.Redact(decision.Path), request.TLS
	ruling.Endpoint = decision.Endpoint
	if ruling.Path == "" {
		ruling.Path = LoggablePath(request.Target)
	}
	if e := decision.Endpoint; e != nil && e.Protocol != policy.REST && len(request.Overrides) > 0 && !ruling.Denied() {
		return ruling.Refuse(ruling.Engine, policy.CodePolicyDenied, "a method override has no place on a "+string(e.Protocol)+" endpoint"), decision
	}
	if reason := request.unreadable(); reason != "" && !ruling.Denied() && p.mustSeeAll(decision.Endpoint) {
		return ruling.Refuse("credentials", CodeUninspected, reason), decision
	}
	for _, method := range request.Overrides {
		if ruling.Denied() {
			break
		}
		overridden := request.Request
		overridden.Method = method
		if other := p.conn.Request(overridden); other.Verdict != policy.Allow {
			ruling.Decision, ruling.Override = other.Decision, method
			ruling.Reason += " (asked for by a method override)"
		} else if learning.Allowed(other.Engine) && !strings.EqualFold(method, request.Method) {
			ruling = ruling.Refuse(policy.EngineL7, policy.CodePolicyDenied, "a method override is not recorded, so it cannot be learned; write a rule for it")
		}
	}
	return ruling, decision
}

// unreadable says why a host that gets keys cannot have the request, or is empty if it can.
func (r Request) unreadable() string {
	switch {
	case r.Upgrade && !r.WebSocket:
		return "this host gets credentials, so only a valid WebSocket may be upgraded to, unless allow_uninspected_credentials is set"
	case r.Message != nil && r.Message.Binary:
		return "a binary message to a host that gets credentials needs allow_uninspected_credentials"
	}
	return ""
}

// mustSeeAll reports whether the server gets keys, and the endpoint allows nothing uninspected.
// A request with no endpoint has got past the connection gate only by allowing that.
func (p *Pass) mustSeeAll(endpoint *policy.Endpoint) bool {
	return endpoint != nil && !endpoint.AllowUninspectedCredentials && p.guard.keys.Serves(p.ruling.server(p.Route))
}

// rejudge ends what the revision would not have started, and returns channels that close when it has ended.
func (p *Pass) rejudge(ctx context.Context, rev *Revision) (ending []<-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil
	}
	conn, ruling := rev.connect(ctx, p.ruling.Flow)
	holds := !ruling.Denied()
	if holds {
		var denial *policy.Decision
		if denial, holds = p.guard.resolver.Recheck(p.Route, conn); denial != nil {
			ruling.Decision = *denial
		} else {
			ruling = p.guard.checkInspectable(ruling, conn, p.Route)
		}
	}
	if !holds || ruling.Denied() || !p.canContinueAs(conn.Mode()) {
		p.revoke()
		event := ruling.event(auditv1.Network_ACTIVITY_CLOSE)
		event.Message = "closed because the policy changed"
		p.guard.journal.Record(event)
		return []<-chan struct{}{p.released}
	}
	p.conn, p.ruling = conn, ruling
	for exchange := range p.exchanges {
		if ruling, _ := p.judge(exchange.asked); ruling.Denied() {
			exchange.cancel()
			ruling.Reason = "cut off because the policy changed: " + ruling.Reason
			// Not through Record: a person has just taken this away, so it is no matter for a draft.
			p.guard.journal.Record(ruling.event(auditv1.Network_ACTIVITY_OPEN))
			ending = append(ending, exchange.ended)
		}
	}
	return ending
}

func (p *Pass) canContinueAs(mode gate.Mode) bool {
	if (p.conn.Mode() == gate.Opaque) != (mode == gate.Opaque) {
		return false
	}
	return !p.rawBytes || !p.httpOnly(mode)
}
