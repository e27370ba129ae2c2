package replay

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// An Index finds the parts of a policy that have a say about some traffic. It decides nothing: the gates do.
type Index struct {
	// All is ordered by rule, and then by place.
	All      []*Endpoint
	bySuffix map[string][]*Endpoint
}

// An Endpoint is one of a policy's, with its patterns compiled.
type Endpoint struct {
	*policy.Endpoint
	Rule     string
	Binaries []Binary
	// Allowed and Denied are its rules over method and path, in order. Protocols that judge bodies have none.
	Allowed, Denied []Matcher

	host     pattern.Host
	selector *pattern.Glob
}

// A Binary is one entry of a rule's binaries.
type Binary struct {
	Path string
	*pattern.Glob
}

// A Matcher is an allow or a deny.
type Matcher struct {
	policy.Matcher
	path *pattern.Glob
}

// NewIndex takes a valid policy, which must not change afterwards.
func NewIndex(p *policy.Policy) (*Index, error) {
	index := &Index{bySuffix: map[string][]*Endpoint{}}
	for _, key := range slices.Sorted(maps.Keys(p.Rules)) {
		var binaries []Binary
		for _, binary := range p.Rules[key].Binaries {
			glob, err := pattern.Binary(binary.Path)
			if err != nil {
				return nil, err
			}
			binaries = append(binaries, Binary{binary.Path, glob})
		}
		for i := range p.Rules[key].Endpoints {
			e := &Endpoint{Endpoint: &p.Rules[key].Endpoints[i], Rule: key, Binaries: binaries}
			if err := e.compile(); err != nil {
				return nil, err
			}
			index.All = append(index.All, e)
			index.bySuffix[e.host.Suffix()] = append(index.bySuffix[e.host.Suffix()], e)
		}
	}
	return index, nil
}

func (e *Endpoint) compile() (err error) {
	if e.host, err = pattern.ParseHost(e.Host); err != nil {
		return err
	}
	if e.selector, err = pattern.Selector(e.Path); err != nil || e.Protocol != policy.REST && e.Protocol != policy.WebSocket {
		return err
	}
	for compiled, rules := range map[*[]Matcher][]policy.Matcher{&e.Allowed: e.Allows(), &e.Denied: e.Deny} {
		for _, rule := range rules {
			if rule.OperationType != "" {
				continue
			}
			path, err := pattern.Path(rule.Path)
			if err != nil {
				return err
			}
			*compiled = append(*compiled, Matcher{rule, path})
		}
	}
	return nil
}

// At returns the endpoints that name a host and port, for whichever program.
func (x *Index) At(host string, port uint16) (found []*Endpoint) {
	name, err := policy.NormalizeHost(host)
	if err != nil {
		return nil
	}
	exact, err := pattern.ParseHost(name)
	if err != nil {
		return nil
	}
	for suffix := range pattern.Suffixes(name) {
		for _, e := range x.bySuffix[suffix] {
			if slices.Contains(e.Ports, port) && e.host.Overlaps(exact) {
				found = append(found, e)
			}
		}
	}
	return found
}

// Wildcard reports whether the endpoint names more than one host.
func (e *Endpoint) Wildcard() bool { return !e.host.Exact() }

// Admits reports whether one of the rule's binaries is among the programs.
func (e *Endpoint) Admits(programs []string) bool {
	return slices.ContainsFunc(e.Binaries, func(b Binary) bool { return b.Nearest(programs) != "" })
}

// Covers reports whether the endpoint's own path takes in a request's.
func (e *Endpoint) Covers(path string) bool { return e.selector.Match(path) }

// Nearest returns the first of the programs that it matches, or "".
func (b Binary) Nearest(programs []string) string {
	for _, program := range programs {
		if program == b.Path || b.Match(program) {
			return program
		}
	}
	return ""
}

// Fits reports whether the rule matches the request, if its query does.
func (m Matcher) Fits(r *recorded.Request) bool {
	method := strings.ToUpper(r.Method)
	return (m.Method == "*" || m.Method == method || m.Method == http.MethodGet && method == http.MethodHead) && m.path.Match(r.Path)
}

// Programs returns a flow's program and its ancestors. A pattern that let it through stands in for an ancestor that is not on record.
func Programs(f *recorded.Flow) []string {
	programs := append([]string{f.Program}, f.Ancestors...)
	if !f.AllAncestors {
		programs = append(programs, f.Listed...)
	}
	return programs
}
