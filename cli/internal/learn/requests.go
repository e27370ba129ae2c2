package learn

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/generalise"
	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

const (
	// anyMethod is what a REST endpoint needs to allow an upgrade.
	anyMethod = "*"
	// maxSelectors bounds a server's endpoints that have a pattern for a path, each pair of which is checked for overlap.
	maxSelectors = 32
)

// plainMethod leaves out "*", which a workload can send as a method too.
var plainMethod = lazyregexp.New(`^[A-Z][A-Z0-9_-]*$`)

func isSocket(r *recorded.Request) bool {
	return slices.Equal(r.Learned, []policy.Cause{learning.CauseWebSocket})
}

func isUpgrade(r *recorded.Request) bool {
	return slices.Contains(r.Learned, learning.CauseWebSocket) || slices.Contains(r.Learned, policy.CauseUpgrade)
}

// surveyRequests settles what all the server's new endpoints must agree on.
func (s *server) surveyRequests() {
	var sockets, others []string
	for _, flow := range s.flows {
		for _, r := range flow.Requests {
			s.encodedSlash = s.encodedSlash || len(r.Learned) > 0 && hasEncodedSlash(r)
			if isSocket(r) {
				sockets = append(sockets, r.Path)
			} else if r.Passed() > 0 {
				others = append(others, r.Path)
			}
		}
	}
	// A websocket endpoint refuses every other request under its path.
	globs := generalise.Paths(anyMethod, sockets)
	s.plainSockets = !s.inspected && len(globs) <= maxSelectors && !slices.ContainsFunc(globs, func(glob string) bool {
		selector, err := pattern.Selector(glob)
		return err == nil && slices.ContainsFunc(others, selector.Match)
	})
}

// inspecting returns the endpoints that allow one program's requests.
func (s *server) inspecting(who string, requests []*recorded.Request) (endpoints []policy.Endpoint) {
	var sockets []string
	var encoded []*recorded.Request
	groups := map[int][]*recorded.Request{}
	for _, r := range requests {
		switch picked := s.pick(r.Path); {
		case r.Inexact() || len(generalise.Literal(r.Path)) > pattern.MaxBytes || !plainMethod.MatchString(strings.ToUpper(r.Method)),
			picked >= 0 && s.listed[picked].Protocol != policy.REST:
			s.cannotName(who, r)
		case picked >= 0 && !s.listed[picked].AllowEncodedSlash && hasEncodedSlash(r):
			encoded = append(encoded, r)
		case isSocket(r) && s.plainSockets:
			sockets = append(sockets, r.Path)
		default:
			groups[picked] = append(groups[picked], r)
		}
	}
	for _, picked := range slices.Sorted(maps.Keys(groups)) {
		endpoints = append(endpoints, s.rest(who, picked, groups[picked]))
	}
	endpoints = append(endpoints, s.withEncodedSlash(who, encoded)...)
	for _, glob := range generalise.Paths(anyMethod, sockets) {
		s.result.Notes.Add("the WebSocket %s from %s may carry any message", Quote(glob), who)
		e := s.blank(policy.WebSocket)
		e.Path, e.Allow = glob, []policy.Matcher{{Method: "GET", Path: glob}, {Method: "WEBSOCKET_TEXT", Path: glob}}
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func (s *server) cannotName(who string, r *recorded.Request) {
	s.result.Gaps.Add("no rule can name the request %s from %s", Quote(r.Method+" "+r.Path), who)
}

// pick returns the place of the listed endpoint that governs a path, or -1.
func (s *server) pick(path string) int {
	picked := -1
	for i, e := range s.listed {
		if e.Protocol.Inspected() && e.selector.Match(path) && (picked < 0 || pattern.Specificity(e.Path) > pattern.Specificity(s.listed[picked].Path)) {
			picked = i
		}
	}
	return picked
}

func (s *server) blank(protocol policy.Protocol) policy.Endpoint {
	return policy.Endpoint{Host: s.host, Ports: []uint16{s.port}, Protocol: protocol, Enforcement: policy.Enforce, AllowEncodedSlash: s.encodedSlash}
}

// rest returns the endpoint for requests that one listed endpoint governs, or that none does.
func (s *server) rest(who string, picked int, requests []*recorded.Request) policy.Endpoint {
	e := s.blank(policy.REST)
	if picked >= 0 {
		e = s.listed[picked].Endpoint
		e.Host, e.Ports, e.Access, e.Allow, e.Deny = s.host, []uint16{s.port}, "", nil, nil
		if e.Enforcement != policy.Enforce {
			s.result.Notes.Add("the rule from %s is not enforced, since it must agree with the starting policy, which only audits there", who)
		}
	}
	literally := s.inheritDenies(&e, requests)
	paths := map[string][]string{}
	for _, r := range requests {
		method := strings.ToUpper(r.Method)
		if isUpgrade(r) {
			method = anyMethod
			s.result.Notes.Add("%s from %s asked for an upgrade, so its rule allows any method there, and any stream", Quote(r.Path), who)
		}
		paths[method] = append(paths[method], r.Path)
	}
	// A rule for GET allows HEAD too.
	got := map[string]bool{}
	for _, method := range slices.Sorted(maps.Keys(paths)) {
		for _, glob := range patterns(method, paths[method], literally) {
			if got[glob] = got[glob] || method == "GET"; method != "HEAD" || !got[glob] {
				e.Allow = append(e.Allow, policy.Matcher{Method: method, Path: glob})
			}
		}
	}
	return e
}

func patterns(method string, paths []string, literally bool) []string {
	if !literally {
		return generalise.Paths(method, paths)
	}
	for i := range paths {
		paths[i] = generalise.Literal(paths[i])
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// inheritDenies keeps the server's deny rules in force for a program that their own rule may not list. It
// reports whether some restriction cannot be carried over, so that a pattern might reach around it.
func (s *server) inheritDenies(e *policy.Endpoint, requests []*recorded.Request) (incomplete bool) {
	for _, other := range s.listed {
		switch {
		case !other.Protocol.Inspected(), len(other.Deny) == 0 && (other.Protocol == policy.REST || other.Protocol == policy.WebSocket):
			continue
		case other.Protocol != policy.REST:
			incomplete = true
			continue
		}
		incomplete = incomplete || other.Path != e.Path && !slices.Contains([]string{"", "**", "/**"}, other.Path)
		if slices.ContainsFunc(requests, func(r *recorded.Request) bool { return !other.selector.Match(r.Path) }) {
			continue
		}
		for _, deny := range other.Deny {
			if !slices.ContainsFunc(e.Deny, func(m policy.Matcher) bool { return reflect.DeepEqual(m, deny) }) {
				e.Deny = append(e.Deny, deny)
			}
		}
	}
	return incomplete
}
