package gate

import (
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// learnedEndpoint governs learned requests, so that each is recorded. It asks for no key anywhere.
var learnedEndpoint = &policy.Endpoint{Protocol: policy.REST, Enforcement: policy.Enforce}

// uncoveredCauses are those of denials that only a missing rule or setting is behind.
var uncoveredCauses = []policy.Cause{policy.CauseNoAllow, policy.CauseNoSelector, policy.CauseUpgrade, policy.CauseEncodedSlash}

// A learner lets one connection do what no rule covers.
type learner struct {
	// routes are the host's inspected endpoints, whichever programs they list: their denies hold for all.
	routes []*route
	// unlisted means that no rule admits the connection itself.
	unlisted bool
	// public means that Vet has seen the addresses, and none is internal.
	public atomic.Bool
}

// Learns reports whether the engine was made with [Options.Learn].
func (g *Engine) Learns() bool { return g.options.Learn }

// learn returns the connection that takes the place of one that the rules have judged.
func (g *Engine) learn(f Flow, c *Connection) *Connection {
	cause := c.Decision.Cause
	unlisted := cause == policy.CauseNoRule || cause == policy.CauseBinaryNotListed
	if !unlisted && (c.Decision.Verdict != policy.Allow || c.mode != Inspected) || f.Binary == "" || policy.IsGatewayAlias(f.Host) {
		return c
	}
	listed, open := g.listedForLearning(f)
	if !open {
		return c
	}
	l, mode := &learner{unlisted: unlisted}, Parsed
	for _, e := range listed {
		if e.TLS == policy.TLSSkip || e.Protocol == policy.TCP {
			mode = Opaque
		}
		if e.Protocol.Inspected() {
			r, err := e.route()
			if err != nil {
				return c
			}
			l.routes = append(l.routes, r)
		}
	}
	if len(l.routes) > 0 {
		mode = Inspected
	}
	if unlisted {
		// It is never declared, so that it gets no internal address, not even as a literal.
		c = &Connection{
			Decision: policy.Decision{Verdict: policy.Allow, Engine: learning.ConnectionEngine, Cause: cause, Reason: "allowed by learning"},
			mode:     mode, public: g.options.PublicCIDRs, floor: g.options.Floor,
		}
		c.fixed, _ = netip.ParseAddr(f.Host) // a name leaves it zero
		c.Decision = c.checkWithoutLookup(f, nil)
	}
	c.learner = l
	return c
}

// listedForLearning returns the endpoints that name the flow's host and port. Learning stays away
// from a host that may get keys, on every port, and from one whose addresses are limited.
func (g *Engine) listedForLearning(f Flow) (listed []*endpoint, open bool) {
	host, err := pattern.ParseHost(f.Host)
	if err != nil {
		return nil, false
	}
	for _, e := range g.candidates(f.Host) {
		if !e.host.Overlaps(host) {
			continue
		}
		onPort := slices.Contains(e.Ports, f.Port)
		keyed := policy.IsProviderRule(e.rule) || e.CredentialBinding != nil
		if keyed && (onPort || e.Host != "") || onPort && len(e.AllowedIPs) > 0 {
			return nil, false
		}
		if onPort {
			listed = append(listed, e)
		}
	}
	return listed, true
}

// judge allows a request that the rules have not, unless something explicit is against it.
func (l *learner) judge(s *subject, r Request, d *RequestDecision) {
	uncovered := d.Verdict == policy.Deny && slices.Contains(uncoveredCauses, d.Cause)
	if !l.unlisted && (!uncovered || !l.public.Load()) {
		return
	}
	in := scopeOf(nil, l.routes, s.Path)
	if denial, blocked := in.blocked(s); blocked {
		d.Decision = denial
		return
	}
	// An encoded slash could lead around such a route.
	guarded := slices.IndexFunc(l.routes, func(r *route) bool { return len(r.Deny) > 0 || r.Protocol != policy.REST })
	switch picked := in.picked; {
	case picked != nil && picked.Protocol != policy.REST:
		// Its rules are about messages, which the trail does not have.
		if l.unlisted {
			d.Decision = in.refuse(policy.CodePolicyDenied, s.method+" "+s.Path+" is for a "+string(picked.Protocol)+" endpoint, which does not list this program; only REST requests are learned")
		}
	case s.EncodedSlash && guarded >= 0 && (picked == nil || !picked.AllowEncodedSlash || d.Cause == policy.CauseEncodedSlash):
		d.Decision = denyEncodedSlash(l.routes[guarded].rule)
	default:
		cause := policy.CauseNoAllow
		if r.WebSocket {
			cause = learning.CauseWebSocket
		} else if r.Upgrade {
			cause = policy.CauseUpgrade
		}
		d.Decision = policy.Decision{Verdict: policy.Allow, Engine: learning.RequestEngine, Cause: cause, Reason: "allowed by learning"}
		d.Endpoint, d.EndpointRule = learnedEndpoint, ""
	}
}
