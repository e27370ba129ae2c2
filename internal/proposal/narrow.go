package proposal

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/openshell/openshell/policy"
)

// maxNarrowingPairs bounds how many of a draft's request rules are compared with how many of a boundary's.
const maxNarrowingPairs = 4096

// Narrow cuts a draft down to what the boundaries allow its program at its host and port, and reports
// whether that changed it. A draft of which nothing would be left stays as it is, so that its refusal
// names what was asked for. Narrowing the result changes nothing. It is a best effort, and proves nothing.
func (r Rule) Narrow(boundaries ...*policy.Policy) (_ Rule, changed bool) {
	result := r.narrowToEach(boundaries)
	if reflect.DeepEqual(result, r) {
		return r, false
	}
	document := result.Document()
	result, err := Parse(document)
	if err != nil || len(document) > MaxBytes || !reflect.DeepEqual(result.narrowToEach(boundaries), result) {
		return r, false
	}
	return result, true
}

func (r Rule) narrowToEach(boundaries []*policy.Policy) Rule {
	first := r.Endpoints[0]
	elsewhere := func(e policy.Endpoint) bool { return e.Host != first.Host || !slices.Equal(e.Ports, first.Ports) }
	if len(r.Binaries) > 1 || len(first.Ports) > 1 || !hostOf(&first).Exact() || slices.ContainsFunc(r.Endpoints, elsewhere) {
		return r
	}
	for _, boundary := range boundaries {
		there := meeting(boundary, &first)
		own := slices.DeleteFunc(slices.Clone(there), func(n placed) bool { return !n.lists(r.Binaries[0]) })
		if len(own) == 0 {
			continue
		}
		endpoints := slices.Clone(r.Endpoints)
		for _, limits := range requestLimits(own, there) {
			endpoints = withinLimits(endpoints, limits)
		}
		endpoints = withDeniesOf(endpoints, there)
		if !slices.ContainsFunc(endpoints, passesSomething) {
			continue
		}
		for i := range endpoints {
			endpoints[i].AllowedIPs = withinRanges(endpoints[i].AllowedIPs, own[0].AllowedIPs)
		}
		r.Endpoints = endpoints
	}
	return r
}

// requestLimits returns sets of inspected endpoints, each of which must allow a request. If the program's own
// are plain, those of other programs count: a process has its ancestors' rules too, and is then inspected.
func requestLimits(own, there []placed) (sets [][]placed) {
	plain := func(n placed) bool { return !n.Protocol.Inspected() }
	if inspected := slices.DeleteFunc(slices.Clone(own), plain); len(inspected) > 0 {
		return [][]placed{inspected}
	}
	byRule := map[string][]placed{}
	for _, n := range slices.DeleteFunc(slices.Clone(there), plain) {
		byRule[n.key] = append(byRule[n.key], n)
	}
	for _, key := range slices.Sorted(maps.Keys(byRule)) {
		sets = append(sets, byRule[key])
	}
	return sets
}

// withinLimits returns nil if the limits leave one of the endpoints nothing: without it, another might govern its paths.
func withinLimits(endpoints []policy.Endpoint, limits []placed) []policy.Endpoint {
	audits := slices.ContainsFunc(limits, func(n placed) bool { return !enforces(n.Endpoint) })
	if len(endpoints) == 1 {
		e := endpoints[0]
		if e.Protocol == "" && e.TLS == "" || e.Protocol == policy.REST && !enforces(&e) && e.Path == "" && !audits {
			return inPlaceOf(e, limits)
		}
	}
	if audits || tooManyPairs(endpoints, limits) {
		return endpoints
	}
	for i := range endpoints {
		e := &endpoints[i]
		if !enforces(e) || e.MCP.AllowsAll() {
			continue
		}
		allows := sharedAllows(e, limits)
		if len(allows) == 0 {
			return nil
		}
		if !reflect.DeepEqual(allows, e.Allows()) {
			e.Access, e.Allow = "", allows
		}
	}
	return endpoints
}

// inPlaceOf gives an endpoint that passes any request the limits' rules. It takes none of their settings
// that open more, such as where keys go.
func inPlaceOf(open policy.Endpoint, limits []placed) (endpoints []policy.Endpoint) {
	for _, n := range limits {
		e := policy.Endpoint{
			Host: open.Host, Ports: open.Ports, AllowedIPs: open.AllowedIPs, AllowEncodedSlash: open.AllowEncodedSlash,
			Path: n.Path, Protocol: n.Protocol, Enforcement: n.Enforcement, Access: n.Access, Allow: n.Allow, Deny: n.Deny,
			PersistedQueries: n.PersistedQueries, GraphQLPersistedQueries: n.GraphQLPersistedQueries,
			GraphQLMaxBodyBytes: n.GraphQLMaxBodyBytes, JSONRPC: n.JSONRPC, MCP: n.MCP,
		}
		endpoints = appendNew(endpoints, e)
	}
	return endpoints
}

// withDeniesOf adds the deny rules that bear on what the endpoints allow. Those of every program do, as any may be an ancestor.
func withDeniesOf(endpoints []policy.Endpoint, there []placed) []policy.Endpoint {
	if tooManyPairs(endpoints, there) {
		return endpoints
	}
	for _, n := range there {
		for _, deny := range n.Deny {
			if slices.ContainsFunc(endpoints, func(e policy.Endpoint) bool { return e.Path == n.Path && contains(e.Deny, deny) }) {
				continue
			}
			for i := range endpoints {
				e := &endpoints[i]
				bears := e.MCP.AllowsAll() || slices.ContainsFunc(e.Allows(), func(m policy.Matcher) bool { return mayOverlap(m, deny) })
				if bears && enforces(e) && e.Protocol == n.Protocol && selectorsOverlap(e.Path, n.Path) {
					e.Deny = appendNew(slices.Clip(e.Deny), deny)
				}
			}
		}
	}
	return endpoints
}

func tooManyPairs(endpoints []policy.Endpoint, others []placed) bool {
	ours, theirs := 0, 0
	for _, e := range endpoints {
		ours += len(e.Allows())
	}
	for _, n := range others {
		theirs += len(n.Allows()) + len(n.Deny)
	}
	return ours*theirs > maxNarrowingPairs
}

func passesSomething(e policy.Endpoint) bool {
	return !enforces(&e) || e.MCP.AllowsAll() || slices.ContainsFunc(e.Allows(), func(m policy.Matcher) bool {
		return !slices.ContainsFunc(e.Deny, func(deny policy.Matcher) bool { return includes(deny, m) })
	})
}

// withinRanges returns the addresses of both lists, or ours if they share none. An approved name with
// no list reaches only public addresses, so it takes no range that may hold others.
func withinRanges(ours, theirs []string) (shared []string) {
	holds := func(outer, inner netip.Prefix) bool { return outer.Bits() <= inner.Bits() && outer.Overlaps(inner) }
	for _, limit := range theirs {
		wide, err := policy.ParseAllowedIP(limit)
		if err == nil && len(ours) == 0 && !policy.MayBeInternal(wide) {
			shared = appendNew(shared, limit)
		}
		for _, entry := range ours {
			if own, _ := policy.ParseAllowedIP(entry); holds(wide, own) {
				shared = appendNew(shared, entry)
			} else if holds(own, wide) {
				shared = appendNew(shared, limit)
			}
		}
	}
	if len(shared) == 0 || !slices.ContainsFunc(ours, func(entry string) bool { return !slices.Contains(shared, entry) }) && len(ours) > 0 {
		return ours
	}
	return shared
}

func contains[T any](list []T, wanted T) bool {
	return slices.ContainsFunc(list, func(have T) bool { return reflect.DeepEqual(have, wanted) })
}

func appendNew[T any](list []T, item T) []T {
	if contains(list, item) {
		return list
	}
	return append(list, item)
}
