package proposal

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
)

// These stand where a [policy.Grant] has its request. The grant of a connection cannot stand for an
// endpoint that is not inspected, since inspected ones have that too, and allow far less.
const (
	AnyTraffic   = "uninspected"
	encodedSlash = "uninspected allow_encoded_slash"
)

// Expirable returns the grants of a policy that can end by themselves, some of them more than once:
// each request of an inspected endpoint, and each other endpoint as a whole. A connection ends with the last that uses it.
func Expirable(p *policy.Policy) (grants []policy.Grant) {
	for _, key := range slices.Sorted(maps.Keys(p.Rules)) {
		for _, c := range cellsOf(key, p.Rules[key]) {
			grants = append(grants, c.grants()...)
		}
	}
	return grants
}

// IsUninspected reports whether a grant of [Expirable] stands for an endpoint and not for a request.
// [policy.Policy.Grants] does not list those.
func IsUninspected(g policy.Grant) bool { return g.Request == AnyTraffic || g.Request == encodedSlash }

// A cell is what one endpoint gives one program at one port.
type cell struct {
	placed
	// place is the endpoint's in its rule.
	place int
	// gone means that it grants nothing any more, and limit that it stays all the same.
	gone, limit bool
}

func cellsOf(key string, rule policy.Rule) (cells []*cell) {
	for _, binary := range rule.Binaries {
		for place, e := range rule.Endpoints {
			for _, port := range e.Ports {
				own := e
				own.Ports = []uint16{port}
				cells = append(cells, &cell{placed: placed{&own, key, []policy.Binary{binary}}, place: place})
			}
		}
	}
	return cells
}

func (c *cell) grant(request string) policy.Grant {
	return policy.Grant{Binary: c.binaries[0].Path, Host: hostOf(c.Endpoint).String(), Port: c.Ports[0], Request: request}
}

func (c *cell) listsRequests() bool { return c.Protocol.Inspected() && c.Protocol != policy.SQL }

func (c *cell) grants() (grants []policy.Grant) {
	g := c.grant("")
	add := func(request string) { g.Request = request; grants = append(grants, g) }
	for _, m := range withoutFillers(c.Allows()) {
		add(c.GrantText(&m))
	}
	if c.MCP.AllowsAll() {
		add(c.GrantText(nil))
	}
	if !c.listsRequests() {
		add(AnyTraffic)
		if c.AllowEncodedSlash {
			add(encodedSlash)
		}
	}
	return grants
}

// WithoutExpired returns a valid policy less the grants of [Expirable] that are over, or p itself if that changes nothing.
// The rules of providers, if p has them, are heeded and never changed.
//
// The result allows nothing that p refuses. So an endpoint that narrows another, by its deny rules or by
// being inspected, stays as a limit which grants nothing, until a later call finds nothing left to narrow.
// If such a limit cannot stand beside a provider's endpoint, the result is invalid, which stops all traffic.
func WithoutExpired(p *policy.Policy, over func(policy.Grant) bool) *policy.Policy {
	next, _ := expire(p, over)
	return next
}

// EndsApart reports whether all that [WithoutExpired] removes is at hosts and ports that no remaining endpoint has.
func EndsApart(p *policy.Policy, over func(policy.Grant) bool) bool {
	_, apart := expire(p, over)
	return apart
}

func expire(p *policy.Policy, over func(policy.Grant) bool) (next *policy.Policy, apart bool) {
	next = p.Clone()
	touched, elsewhere := map[string][]*cell{}, map[policy.Grant]bool{}
	var all []*cell
	for _, key := range slices.Sorted(maps.Keys(next.Rules)) {
		rule := next.Rules[key]
		cells, grants := cellsOf(key, rule), Expirable(Rule{key, rule}.Alone())
		if !policy.IsProviderRule(key) && (slices.ContainsFunc(grants, over) || slices.ContainsFunc(cells, func(c *cell) bool { return IsLimit(c.Endpoint) })) {
			touched[key], all = cells, append(all, cells...)
			continue
		}
		for i := range rule.Endpoints {
			all = append(all, &cell{placed: placed{&rule.Endpoints[i], key, rule.Binaries}})
		}
		for _, g := range grants {
			elsewhere[g] = elsewhere[g] || !policy.IsProviderRule(key)
		}
	}
	if len(touched) == 0 {
		return p, true
	}
	apart = true
	for _, cells := range touched {
		for _, c := range cells {
			// What another rule has too goes as well, or the approved rule would linger as a copy of it.
			trimmed := c.trim(func(g policy.Grant) bool { return over(g) || elsewhere[g] })
			apart = apart && !trimmed
		}
	}
	apart = !keepLimits(all) && apart
	for _, key := range slices.Sorted(maps.Keys(touched)) {
		regroup(next, key, touched[key])
	}
	if next.Hash() == p.Hash() {
		return p, true
	}
	return next, apart
}

// trim takes grants away, and reports whether that left a part of the cell. One that is gone keeps its form.
func (c *cell) trim(ends func(policy.Grant) bool) (trimmed bool) {
	if !c.listsRequests() {
		c.gone = ends(c.grant(AnyTraffic)) && (!c.AllowEncodedSlash || ends(c.grant(encodedSlash)))
		if trimmed = !c.gone && c.AllowEncodedSlash && ends(c.grant(encodedSlash)); trimmed {
			c.AllowEncodedSlash = false
		}
		return trimmed
	}
	allKnown, had := c.MCP.AllowsAll() && !ends(c.grant(c.GrantText(nil))), withoutFillers(c.Allows())
	left := slices.DeleteFunc(slices.Clone(had), func(m policy.Matcher) bool {
		// A tool without a method only narrows "all known methods".
		return ends(c.grant(c.GrantText(&m))) || c.Protocol == policy.MCP && m.Method == "" && !allKnown
	})
	if c.gone = len(left) == 0 && !allKnown; c.gone || len(left) == len(had) && allKnown == c.MCP.AllowsAll() {
		return false
	}
	c.allowOnly(left, allKnown)
	return true
}

// regroup puts a rule's cells together again. Programs that no longer have the same endpoints get rules of their own.
func regroup(p *policy.Policy, key string, cells []*cell) {
	original := p.Rules[key]
	var rules []policy.Rule
	for own := range slices.Chunk(cells, len(cells)/len(original.Binaries)) {
		endpoints := joinPorts(own)
		if i := slices.IndexFunc(rules, func(r policy.Rule) bool { return reflect.DeepEqual(r.Endpoints, endpoints) }); i >= 0 {
			rules[i].Binaries = slices.Concat(rules[i].Binaries, own[0].binaries)
		} else if len(endpoints) > 0 {
			rules = append(rules, policy.Rule{Name: original.Name, Endpoints: endpoints, Binaries: own[0].binaries})
		}
	}
	delete(p.Rules, key)
	stem := Rule{Key: strings.ToValidUTF8(key[:min(len(key), maxNameBytes)], "")}
	for _, rule := range rules {
		p.Rules[key] = rule
		key = stem.FreeKey(func(key string) bool {
			_, taken := p.Rules[key]
			return taken
		})
	}
}

// joinPorts returns the endpoints of one program's cells.
func joinPorts(cells []*cell) (endpoints []policy.Endpoint) {
	first := 0 // of those that come from the same endpoint as the cell
	for i, c := range cells {
		if i > 0 && c.place != cells[i-1].place {
			first = len(endpoints)
		}
		if c.gone && !c.limit {
			continue
		}
		same := slices.IndexFunc(endpoints[first:], func(e policy.Endpoint) bool {
			e.Ports = c.Ports
			return reflect.DeepEqual(e, *c.Endpoint)
		})
		if same < 0 {
			endpoints = append(endpoints, *c.Endpoint)
		} else {
			endpoints[first+same].Ports = slices.Concat(endpoints[first+same].Ports, c.Ports)
		}
	}
	return endpoints
}
