package model

import (
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// A Grant is a binary and a host as a rule of the subject writes them, with the traffic that is its doing.
// Whatever the subject lets connect, or pass, is the doing of some grant.
type Grant struct {
	Binary, Host     string
	Connects, Passes logic.Term
}

// Grants returns those of the site, in the gate's order.
func (s *Space) Grants() (grants []Grant) {
	d := s.Subject
	connects, allows := make([]logic.Term, len(d.endpoints)), make([]logic.Term, len(d.endpoints))
	governs := make([]logic.Term, len(d.endpoints))
	for i, e := range d.endpoints {
		alone := s.newSide([]*endpoint{e.byItsRulesAlone()}, nil)
		if governs[i] = d.inspected().Not(); e.Protocol.Inspected() {
			governs[i] = alone.routes[0].covers
		}
		connects[i], allows[i] = alone.Connects, s.And(alone.Admitted, governs[i], alone.carries())
	}
	// What no endpoint's own rules allow passes by audit mode, or by several together.
	unclaimed := s.Or(allows...).Not()
	type spelling struct{ binary, host string }
	var order []spelling
	connectsBy, passesBy := map[spelling][]logic.Term{}, map[spelling][]logic.Term{}
	for i, e := range d.endpoints {
		for _, b := range e.binaries {
			at := spelling{b.Path, e.host.String()}
			if connectsBy[at] == nil {
				order = append(order, at)
			}
			connectsBy[at] = append(connectsBy[at], connects[i])
			passesBy[at] = append(passesBy[at], allows[i], s.And(unclaimed, governs[i]))
		}
	}
	for _, at := range order {
		calling := s.callers.some(patternsOf(classes.Binary, at.binary))
		grants = append(grants, Grant{
			Binary: at.binary, Host: at.host,
			Connects: s.And(calling, d.Connects, s.Or(connectsBy[at]...)),
			Passes:   s.And(calling, d.Passes, s.Or(passesBy[at]...)),
		})
	}
	return grants
}

func (e *endpoint) byItsRulesAlone() *endpoint {
	copied, settings := *e, *e.Endpoint
	settings.Enforcement, settings.AllowEncodedSlash = policy.Enforce, true
	copied.Endpoint = &settings
	return &copied
}

// Calling returns whether the callers include a program that matches a grant's binary
// and one of [Builder.Programs], and whether they include one that matches only the binary.
func (s *Space) Calling(binary string, programs []classes.Pattern) (among, others logic.Term) {
	listed := matching(s.callers.Partition, programs)
	var inside, outside []int
	for _, class := range matching(s.callers.Partition, patternsOf(classes.Binary, binary)) {
		if _, found := slices.BinarySearch(listed, class); found {
			inside = append(inside, class)
		} else {
			outside = append(outside, class)
		}
	}
	return s.callers.hasAnyOf(inside), s.callers.hasAnyOf(outside)
}

// An Action is a kind of traffic beyond the connection. Together they are all such traffic.
type Action struct {
	// Method is HTTP's, a kind of WebSocket message, or "*" for all the rest.
	Method string
	Is     logic.Term
}

// Actions returns the site's. A WebSocket message counts as one where the subject judges
// its text or the reference lets its handshake pass; elsewhere the handshake says it all.
func (s *Space) Actions() (actions []Action) {
	request := s.form.is(replay.Request, replay.Handshake)
	for _, method := range s.method.values {
		if method != s.otherMethod {
			actions = append(actions, Action{method, s.And(request, s.method.is(method))})
		}
	}
	handshake := *s
	handshake.form = newOption(s.Circuit, replay.Handshake)
	opened := handshake.newSide(s.site.reference, nil).carries()
	judged := s.Subject.pick(func(e *endpoint) logic.Term { return logic.Bool(e.Protocol == policy.WebSocket) })
	return append(actions,
		Action{webSocketText, s.And(s.form.is(replay.TextMessage), s.Or(opened, judged))},
		Action{"WEBSOCKET_BINARY", s.And(s.form.is(replay.BinaryMessage), opened)},
		Action{"*", s.Or(s.And(request, s.method.is(s.otherMethod)), s.form.is(replay.RawBytes, replay.Unopened))},
	)
}
