package gate

import (
	"net/url"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// A route is an inspected endpoint with its patterns compiled.
type route struct {
	*endpoint
	selector       *pattern.Glob
	specificity    int
	allows, denies []matcher
}

// A matcher is a rule over method, path and query.
type matcher struct {
	method string
	path   *pattern.Glob
	query  map[string][]*pattern.Glob
}

func (e *endpoint) compile() (*route, error) {
	r := &route{endpoint: e, specificity: pattern.Specificity(e.Path)}
	var err error
	if r.selector, err = pattern.Selector(e.Path); err != nil {
		return nil, err
	}
	// Another protocol's allows say nothing of plain requests, but a deny on a method and path holds anywhere.
	if e.Protocol == policy.REST {
		if r.allows, err = compileMatchers(e.Allows()); err != nil {
			return nil, err
		}
	}
	r.denies, err = compileMatchers(e.Deny)
	return r, err
}

func compileMatchers(rules []policy.Matcher) ([]matcher, error) {
	var matchers []matcher
	for _, rule := range rules {
		path, err := pattern.Path(rule.Path)
		if err != nil {
			return nil, err
		}
		m := matcher{method: strings.ToUpper(rule.Method), path: path, query: map[string][]*pattern.Glob{}}
		for name, texts := range rule.Query {
			for _, text := range texts {
				glob, err := pattern.Value(text)
				if err != nil {
					return nil, err
				}
				m.query[name] = append(m.query[name], glob)
			}
		}
		matchers = append(matchers, m)
	}
	return matchers, nil
}

// A subject is a well-formed request, ready for matching.
type subject struct {
	policy.Target
	method string              // upper case
	params map[string][]string // decoded when a matcher first asks
}

func (s *subject) values(name string) []string {
	if s.params == nil {
		// Not url.ParseQuery, which drops any pair that holds a ";" and so would hide it from a deny.
		s.params = map[string][]string{}
		for pair := range strings.SplitSeq(s.Query, "&") {
			if pair == "" {
				continue
			}
			key, value, _ := strings.Cut(pair, "=")
			key, _ = url.QueryUnescape(key) // ParseTarget has checked the escapes
			value, _ = url.QueryUnescape(value)
			s.params[key] = append(s.params[key], value)
		}
	}
	return s.params[name]
}

// matches needs every listed parameter to be present. A server may read any one of
// a repeated parameter's values, so an allow needs them all to match and a deny just one.
func (m *matcher) matches(s *subject, deny bool) bool {
	methodFits := m.method == "*" || m.method == s.method || m.method == "GET" && s.method == "HEAD"
	if !methodFits || !m.path.Match(s.Path) {
		return false
	}
	for name, globs := range m.query {
		values, hits := s.values(name), 0
		for _, value := range values {
			if slices.ContainsFunc(globs, func(g *pattern.Glob) bool { return g.Match(value) }) {
				hits++
			}
		}
		if hits == 0 || !deny && hits < len(values) {
			return false
		}
	}
	return true
}
