// Package replay puts recorded traffic through the gates of two policies, and says where they differ.
//
// The trail lacks some of what the gates look at: queries, bodies, the requests of an uninspected
// connection, and at times an address or an ancestor. Where a verdict hangs on one of those, it is
// reported as unknown and never guessed. The supervisor's checks on keys are not replayed.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// somePublicAddress stands for that of a host that was never reached.
var somePublicAddress = netip.AddrFrom4([4]byte{192, 88, 99, 1})

// Gates are those of one policy.
type Gates struct {
	*Index
	engine *gate.Engine
}

// New takes an effective policy, which must not change afterwards.
func New(p *policy.Policy, options gate.Options) (*Gates, error) {
	// Only the driver knows the machine's address, and any rule that names the machine reaches it.
	options.HostGateway = cmp.Or(options.HostGateway, somePublicAddress)
	engine, err := gate.New(p, options)
	if err != nil {
		return nil, err
	}
	index, err := NewIndex(p)
	return &Gates{index, engine}, err
}

// A Kind is how two policies differ about some traffic.
type Kind int

// The kinds. Audited traffic passes under both, but breaks a rule of only the second.
const (
	Same Kind = iota
	Denied
	Allowed
	Audited
	Unknown
)

// A Change is a connection, or one of its requests, that two policies may treat differently.
type Change struct {
	Kind Kind
	Flow *recorded.Flow
	// Request is nil for the connection as a whole.
	Request *recorded.Request
	// Rule and Reason are those of the second policy. For Unknown, Reason says what the trail lacks.
	Rule, Reason string
}

// An outcome is a decision, unless something is unknown.
type outcome struct {
	policy.Decision
	unknown string
}

// Compare returns the changes from one policy to the next, in the order of the traffic.
func Compare(ctx context.Context, traffic *recorded.Traffic, before, after *Gates) (changes []Change, err error) {
	for _, flow := range traffic.Flows {
		if flow.Cause == "untrusted_caller" && !flow.Used() {
			continue // no policy has a say
		}
		was, is := before.connect(ctx, flow), after.connect(ctx, flow)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		changes = append(changes, compareFlow(was, is)...)
	}
	return changes, nil
}

func compareFlow(was, is *connection) (changes []Change) {
	// Equal rules decide alike, whatever the trail lacks.
	alike := was.rules() == is.rules()
	note := func(request *recorded.Request, was, is outcome) {
		switch kind := kindOf(was, is); {
		case kind == Unknown && !alike:
			changes = append(changes, Change{Unknown, nil, request, "", cmp.Or(is.unknown, was.unknown)})
		case kind != Unknown && kind != Same:
			changes = append(changes, Change{kind, nil, request, is.Rule, is.Reason})
		}
	}
	note(nil, was.outcome, is.outcome)
	// An unknown address leaves the requests as they are.
	if was.open() && is.open() {
		if is.flow.Blind() && is.Mode() != gate.Opaque && (was.Mode() != is.Mode() || is.Mode() == gate.Inspected || was.encodedSlash() != is.encodedSlash()) {
			note(nil, was.outcome, outcome{unknown: "the connection would open, but the trail does not have all that it carried"})
		}
		for _, request := range is.flow.Requests {
			note(request, was.request(request), is.request(request))
		}
	}
	for i := range changes {
		changes[i].Flow = is.flow
	}
	return changes
}

func kindOf(was, is outcome) Kind {
	switch {
	case was.unknown != "" || is.unknown != "":
		return Unknown
	case was.Verdict != policy.Deny && is.Verdict == policy.Deny:
		return Denied
	case was.Verdict == policy.Deny && is.Verdict != policy.Deny:
		return Allowed
	case was.Verdict == policy.Allow && is.Verdict == policy.Audit:
		return Audited
	}
	return Same
}

// A connection is a flow under one policy.
type connection struct {
	*gate.Connection
	outcome
	flow *recorded.Flow
	// matched are the endpoints that admit it, or might.
	matched     []*Endpoint
	unsureOfWho bool
}

func (g *Gates) connect(ctx context.Context, f *recorded.Flow) *connection {
	programs := Programs(f)
	c := &connection{flow: f, Connection: g.engine.Connect(ctx, gate.Flow{Binary: f.Program, Ancestors: programs[1:], Host: f.Host, Port: f.Port})}
	for _, e := range g.At(f.Host, f.Port) {
		if admits := e.Admits(programs); admits || !f.AllAncestors || f.Inexact() {
			c.matched, c.unsureOfWho = append(c.matched, e), c.unsureOfWho || !admits
		}
	}
	addresses := slices.Concat(f.Addresses, f.Refused)
	if c.Addr().IsValid() {
		addresses = []netip.Addr{c.Addr()}
	}
	known := len(addresses) > 0
	if !known {
		addresses = append(addresses, somePublicAddress)
	}
	c.outcome.Decision = c.Vet(addresses)
	switch {
	case c.Cause == policy.CauseError:
		c.unknown = c.Reason
	case c.unsureOfWho:
		c.unknown = "the trail does not name all of the program's ancestors, and a rule for one of them would apply"
	case known || c.Connection.Decision.Verdict == policy.Deny:
	case c.Verdict == policy.Deny || f.Cause == policy.CauseForbiddenAddress:
		c.unknown = "the trail does not have the host's address"
	}
	return c
}

// Passing reports whether the policy admits a flow, wherever its host leads, and returns
// those of its requests that passed at the time and that the policy does not certainly deny.
func (g *Gates) Passing(ctx context.Context, f *recorded.Flow) (requests []*recorded.Request, admitted bool) {
	c := g.connect(ctx, f)
	if c.Connection.Decision.Verdict != policy.Allow {
		return nil, false
	}
	for _, r := range f.Requests {
		if o := c.request(r); r.Passed() > 0 && (o.Verdict != policy.Deny || o.unknown != "") {
			requests = append(requests, r)
		}
	}
	return requests, true
}

// open reports whether requests may get to be judged.
func (c *connection) open() bool {
	return !c.unsureOfWho && c.Connection.Decision.Verdict == policy.Allow && (c.Verdict == policy.Allow || c.unknown != "")
}

func (c *connection) encodedSlash() bool {
	return slices.ContainsFunc(c.matched, func(e *Endpoint) bool { return e.AllowEncodedSlash })
}

// rules spells out all that the policy says about the flow, however its rules are named and grouped.
func (c *connection) rules() string {
	var texts []string
	for _, e := range c.matched {
		endpoint, said := *e.Endpoint, []any{}
		if endpoint.Ports = nil; !e.Admits(Programs(c.flow)) {
			for _, binary := range e.Binaries {
				said = append(said, binary.Path)
			}
		}
		text, _ := json.Marshal(append(said, endpoint)) // plain data
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), "\n")
}

// ruled are the causes of denial that the request gate gives by method and path alone.
var ruled = []policy.Cause{policy.CauseDenyRule, policy.CauseNoAllow, policy.CauseNoSelector, policy.CauseUpgrade, policy.CauseEncodedSlash}

func (c *connection) request(r *recorded.Request) outcome {
	if r.Passed() == 0 && !slices.Contains(ruled, r.Cause) {
		return outcome{unknown: "it was refused for something that the trail does not have (" + string(r.Cause) + ")"}
	}
	upgrade := r.Upgraded || r.Passed() == 0 && r.Cause == policy.CauseUpgrade
	d := c.Request(gate.Request{Method: r.Method, Target: r.Path, Upgrade: upgrade, WebSocket: upgrade && r.Method == http.MethodGet})
	o := outcome{Decision: d.Decision}
	switch {
	case c.Mode() != gate.Inspected:
	case r.Inexact():
		o.unknown = "the trail does not have its exact path"
	case d.Endpoint == nil || d.Cause == policy.CauseEncodedSlash:
	case d.NeedsMessage:
		o.unknown = "a " + string(d.Endpoint.Protocol) + " endpoint decides by the body, which the trail does not record"
	case d.Endpoint.Protocol == policy.WebSocket && (d.Verdict != policy.Deny || !upgrade && r.Method == http.MethodGet):
		o.unknown = "a websocket endpoint decides by headers and messages, which the trail does not record"
	case c.hangsOnQuery(r, d.Decision):
		o.unknown = "a rule decides by the query, which the trail does not record"
	}
	return o
}

// hangsOnQuery takes the decision on the request without one, which no rule with a query matches.
func (c *connection) hangsOnQuery(r *recorded.Request, d policy.Decision) bool {
	if d.Cause == policy.CauseDenyRule {
		return false
	}
	fits := func(m Matcher) bool { return len(m.Query) > 0 && m.Fits(r) }
	return slices.ContainsFunc(c.matched, func(e *Endpoint) bool {
		if d.Verdict == policy.Allow {
			return e.Covers(r.Path) && slices.ContainsFunc(e.Denied, fits)
		}
		return e.Covers(r.Path) && slices.ContainsFunc(e.Allowed, fits)
	})
}
