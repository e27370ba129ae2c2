package learn

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/openshell/openshell/cli/internal/generalise"
	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// maxKeyHostBytes keeps a rule's key within the format's limit.
const maxKeyHostBytes = 128

// A server is one host and port, with all the traffic to it.
type server struct {
	host  string
	port  uint16
	flows []*recorded.Flow
	// name is fit for a remark.
	name string
	// listed are the starting policy's endpoints for it, whichever programs they are for. New ones must agree with them.
	listed    []listed
	inspected bool
	// encodedSlash and plainSockets are of all its programs, since a child is also judged by its parent's rules.
	encodedSlash, plainSockets bool
	relaying                   map[string]bool
	result                     *Result
}

type listed struct {
	policy.Endpoint
	selector *pattern.Glob
}

func newServer(start *policy.Policy, flows []*recorded.Flow, result *Result) *server {
	s := &server{host: flows[0].Host, port: flows[0].Port, flows: flows, name: Quote(flows[0].Server()), result: result}
	host, err := pattern.ParseHost(s.host)
	if err != nil || !host.Exact() {
		s.flows = nil // no gate lets such a host through
		return s
	}
	for _, key := range slices.Sorted(maps.Keys(start.Rules)) {
		for _, e := range start.Rules[key].Endpoints {
			// The starting policy is valid, so its patterns compile.
			if theirs, _ := pattern.ParseHost(e.Host); slices.Contains(e.Ports, s.port) && theirs.Overlaps(host) {
				selector, _ := pattern.Selector(e.Path)
				s.listed, s.inspected = append(s.listed, listed{e, selector}), s.inspected || e.Protocol.Inspected()
			}
		}
	}
	s.surveyRequests()
	s.findRelaying()
	return s
}

func (s *server) key() string {
	key := "learned_" + strings.NewReplacer(".", "_", "-", "_", ":", "_").Replace(s.host[:min(len(s.host), maxKeyHostBytes)])
	if s.port != 443 {
		key += fmt.Sprint("_", s.port)
	}
	return key
}

// rules gives programs one rule between them only if they need the very same.
func (s *server) rules() (rules []policy.Rule) {
	byProgram := map[string][]*recorded.Flow{}
	for _, flow := range s.flows {
		byProgram[flow.Program] = append(byProgram[flow.Program], flow)
	}
	for _, program := range slices.Sorted(maps.Keys(byProgram)) {
		flows := byProgram[program]
		if !slices.ContainsFunc(flows, wasLearned) {
			continue
		}
		binary, exact := binaryOf(flows[0])
		if !exact {
			s.result.Gaps.Add("no rule can name the program %s, which reached %s", Quote(program), s.name)
			continue
		}
		endpoints := s.endpoints(program, flows)
		if len(endpoints) > 0 && (strings.HasPrefix(program, "/tmp/") || strings.HasPrefix(program, "/var/tmp/")) {
			s.result.Notes.Add("%s is in a temporary folder; if its path changes from run to run, name the program that starts it instead", Quote(program))
		}
		if i := slices.IndexFunc(rules, func(r policy.Rule) bool { return reflect.DeepEqual(r.Endpoints, endpoints) }); i >= 0 {
			rules[i].Binaries = append(rules[i].Binaries, binary)
		} else if len(endpoints) > 0 {
			rules = append(rules, policy.Rule{Endpoints: endpoints, Binaries: []policy.Binary{binary}})
		}
	}
	return rules
}

func wasLearned(flow *recorded.Flow) bool {
	return len(flow.Learned) > 0 || slices.ContainsFunc(flow.Requests, func(r *recorded.Request) bool { return len(r.Learned) > 0 })
}

// binaryOf escapes only a path with a star, since any other is compared literally.
func binaryOf(flow *recorded.Flow) (_ policy.Binary, exact bool) {
	path := flow.Program
	if strings.Contains(path, "*") {
		path = generalise.Literal(path)
	}
	// A reader could not tell what a path with hidden characters names.
	hidden := strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) })
	_, err := pattern.Binary(path)
	return policy.Binary{Path: path}, err == nil && !hidden && !flow.Inexact() && strings.HasPrefix(path, "/")
}

func (s *server) endpoints(program string, flows []*recorded.Flow) []policy.Endpoint {
	who := Quote(program) + " to " + s.name
	if e, needed := s.uninspected(program); needed {
		s.result.Notes.Add("traffic from %s was not inspected, or was not HTTP, so its rule allows anything there", who)
		return []policy.Endpoint{e}
	}
	var requests []*recorded.Request
	silent := true
	for _, flow := range flows {
		// What the program did under a parent's rule says nothing of its own connections.
		silent = silent && (!wasLearned(flow) || len(flow.Requests) == 0 && flow.Failed == 0 && flow.Denied == 0)
		for _, request := range flow.Requests {
			if len(request.Learned) > 0 {
				requests = append(requests, request)
			}
		}
	}
	if silent {
		s.result.Notes.Add("a connection from %s carried nothing; its rule allows HEAD /, since a rule must allow something", who)
		requests = append(requests, &recorded.Request{Method: "HEAD", Path: "/", Count: recorded.Count{Learned: []policy.Cause{policy.CauseNoAllow}}})
	} else if len(requests) == 0 {
		s.result.Notes.Add("nothing got through from %s, so it has no rule", who)
	}
	return s.inspecting(who, requests)
}

// uninspected returns the endpoint for a program whose traffic, or whose children's, the trail has no requests of.
// It gives none beside an inspected endpoint, whose denies it would lead around.
func (s *server) uninspected(program string) (e policy.Endpoint, needed bool) {
	e = policy.Endpoint{Host: s.host, Ports: []uint16{s.port}}
	for _, other := range s.listed {
		if other.TLS == policy.TLSSkip || other.Protocol == policy.TCP {
			e.Protocol, e.TLS, needed = other.Protocol, other.TLS, true
		}
	}
	e.AllowEncodedSlash = s.encodedSlash && !needed
	return e, !s.inspected && (needed || s.relaying[program])
}

// findRelaying marks the programs whose traffic has no requests in the trail. Their ancestors count
// too, and theirs in turn: a parent's inspected rule would have its children's traffic inspected.
func (s *server) findRelaying() {
	s.relaying = map[string]bool{}
	var marked []string
	parents := map[string][]string{}
	for _, flow := range s.flows {
		if parents[flow.Program] = append(parents[flow.Program], flow.Ancestors...); flow.Relayed {
			marked = append(marked, flow.Program)
		}
	}
	for ; len(marked) > 0; marked = marked[1:] {
		if program := marked[0]; !s.relaying[program] {
			s.relaying[program], marked = true, append(marked, parents[program]...)
		}
	}
}
