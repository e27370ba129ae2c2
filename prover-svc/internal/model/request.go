package model

import (
	"maps"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// A route is an inspected endpoint.
type route struct {
	*endpoint
	// covers is true if it admits the caller and its path selects the request.
	covers logic.Term
}

func (d *Side) findRoutes() {
	for i, e := range d.endpoints {
		if e.Protocol.Inspected() {
			d.routes = append(d.routes, route{e, d.And(d.admits[i], d.path.matches(classes.Selector, e.Path))})
		}
	}
	slices.SortStableFunc(d.routes, func(a, b route) int { return pattern.Specificity(b.Path) - pattern.Specificity(a.Path) })
}

// pick is what the first route that covers the request says, and false if none does.
// Neighbours that say the same share one branch, which keeps a thousand routes easy to solve.
func (d *Side) pick(says func(*endpoint) logic.Term) logic.Term {
	result, said := logic.False, logic.False
	var run []logic.Term
	for _, r := range slices.Backward(d.routes) {
		if d.Err() != nil {
			return logic.False
		}
		if next := says(r.endpoint); next != said {
			result, said, run = d.If(d.Or(run...), said, result), next, run[:0]
		}
		run = append(run, r.covers)
	}
	return d.If(d.Or(run...), said, result)
}

// A pool names one question to the rules of all routes that cover a request.
type pool struct {
	// protocol limits it to some routes, if set.
	protocol policy.Protocol
	denies   bool
	about    string
}

// pooled is true if a rule of the pool matches. The same pool must always come with the same matches.
func (d *Side) pooled(p pool, matches func(policy.Matcher) logic.Term) logic.Term {
	return d.anyRoute(p, func(e *endpoint) logic.Term {
		rules := e.Deny
		if !p.denies {
			rules = e.Allows()
		}
		var terms []logic.Term
		for i := 0; i < len(rules) && d.Err() == nil; i++ {
			terms = append(terms, matches(rules[i]))
		}
		return d.Or(terms...)
	})
}

func (d *Side) anyRoute(p pool, holds func(*endpoint) logic.Term) logic.Term {
	if _, known := d.pools[p]; !known {
		var terms []logic.Term
		for _, r := range d.routes {
			if p.protocol == "" || r.Protocol == p.protocol {
				terms = append(terms, d.And(r.covers, holds(r.endpoint)))
			}
		}
		d.pools[p] = d.Or(terms...)
	}
	return d.pools[p]
}

// inspect is true of a request that passes when e is the picked route.
func (d *Side) inspect(e *endpoint) logic.Term {
	// Audit mode softens the rules, and never what could not be read.
	var readable, obeys logic.Term
	switch e.Protocol {
	case policy.REST:
		readable, obeys = logic.True, d.obeysREST(e)
	case policy.WebSocket:
		readable, obeys = d.judgeWebSocket(e)
	default:
		readable, obeys = d.judgeBody(e)
	}
	return d.And(
		d.implies(d.encodedSlash(), logic.Bool(e.AllowEncodedSlash)),
		readable,
		d.implies(logic.Bool(e.Enforcement == policy.Enforce), obeys),
	)
}

func (d *Side) obeysREST(e *endpoint) logic.Term {
	needsAnyMethod := d.Or(d.upgrade, d.And(d.onSocket(), logic.Bool(!e.WebSocketCredentialRewrite)))
	allowsStream := d.byTarget(pool{policy.REST, false, "stream"}, func(method string) logic.Term { return logic.Bool(method == "*") })
	return d.And(d.blocked().Not(), d.allowed(policy.REST), d.implies(needsAnyMethod, allowsStream))
}

func (d *Side) allowed(protocol policy.Protocol) logic.Term {
	return d.byTarget(pool{protocol, false, "request"}, d.methodFits)
}

func (d *Side) blocked() logic.Term { return d.byTarget(pool{"", true, "request"}, d.methodFits) }

func (s *Space) methodFits(method string) logic.Term {
	switch method {
	case "*":
		return logic.True
	case "GET":
		return s.method.is("GET", "HEAD")
	}
	return s.method.is(method)
}

// byTarget pools the rules over method, path and query.
func (d *Side) byTarget(p pool, methodFits func(string) logic.Term) logic.Term {
	return d.pooled(p, func(m policy.Matcher) logic.Term {
		if m.Path == "" { // a rule over messages
			return logic.False
		}
		terms := []logic.Term{methodFits(methodOf(m)), d.path.matches(classes.Path, m.Path)}
		for _, name := range slices.Sorted(maps.Keys(m.Query)) {
			terms = append(terms, d.query[name].fit(m.Query[name], p.denies))
		}
		return d.And(terms...)
	})
}

// fit is how a rule reads a list of values: an allow needs them all to match, and a deny just one.
func (s set) fit(globs []string, deny bool) logic.Term {
	if deny {
		return s.some(patternsOf(classes.Value, globs...))
	}
	return s.all(patternsOf(classes.Value, globs...))
}

func (d *Side) judgeWebSocket(e *endpoint) (readable, obeys logic.Term) {
	isOperation := func(m policy.Matcher) logic.Term { return logic.Bool(m.OperationType != "") }
	readsOperations := d.Or(
		d.pooled(pool{policy.WebSocket, false, "any operation"}, isOperation),
		d.pooled(pool{policy.WebSocket, true, "any operation"}, isOperation),
	)
	isText := d.form.is(replay.TextMessage)
	readable = d.And(d.onSocket(), d.implies(readsOperations,
		d.form.is(replay.BinaryMessage).Not(), d.implies(isText, d.syntax.is(replay.GraphQL))))

	fitsText := func(method string) logic.Term { return logic.Bool(method == "*" || method == webSocketText) }
	textAllowed := d.byTarget(pool{policy.WebSocket, false, "text"}, fitsText)
	// A rule for all text stands in for GraphQL's allows, but not for its denies or its register.
	standsIn := d.And(textAllowed, d.persisted.is(""), d.And(d.inline, d.inlineMatched(policy.WebSocket, true)).Not())
	textObeys := d.And(
		d.byTarget(pool{"", true, "text"}, fitsText).Not(),
		d.If(readsOperations, d.Or(standsIn, d.operationsObey(e)), textAllowed),
	)
	return readable, d.And(d.blocked().Not(), d.allowed(policy.WebSocket), d.implies(isText, textObeys))
}
