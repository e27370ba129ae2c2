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
	selector    *pattern.Glob
	specificity int
	// These are the rules over method and path; messages holds those over what a body says.
	allows, denies []matcher
	messages       struct{ allows, denies []messageMatcher }
}

// A matcher is a rule over method, path and query.
type matcher struct {
	grant  string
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
	if r.allows, r.messages.allows, err = e.compileMatchers(e.Allows()); err != nil {
		return nil, err
	}
	r.denies, r.messages.denies, err = e.compileMatchers(e.Deny)
	return r, err
}

func (e *endpoint) compileMatchers(rules []policy.Matcher) (requests []matcher, messages []messageMatcher, err error) {
	protocol := e.Protocol
	for _, rule := range rules {
		if rule.OperationType != "" || protocol != policy.REST && protocol != policy.WebSocket {
			m, err := compileMessageMatcher(protocol, rule)
			if err != nil {
				return nil, nil, err
			}
			m.grant = e.GrantText(&rule)
			messages = append(messages, m)
			continue
		}
		m := matcher{grant: e.GrantText(&rule), method: strings.ToUpper(strings.TrimSpace(rule.Method)), query: map[string][]*pattern.Glob{}}
		if m.path, err = pattern.Path(rule.Path); err != nil {
			return nil, nil, err
		}
		for name, texts := range rule.Query {
			if m.query[name], err = compileValues(texts...); err != nil {
				return nil, nil, err
			}
		}
		requests = append(requests, m)
	}
	return requests, messages, nil
}

func compileValues(texts ...string) ([]*pattern.Glob, error) {
	globs := make([]*pattern.Glob, len(texts))
	for i, text := range texts {
		var err error
		if globs[i], err = pattern.Value(text); err != nil {
			return nil, err
		}
	}
	return globs, nil
}

func matchesAny(globs []*pattern.Glob, value string) bool {
	return slices.ContainsFunc(globs, func(g *pattern.Glob) bool { return g.Match(value) })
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
			if matchesAny(globs, value) {
				hits++
			}
		}
		if hits == 0 || !deny && hits < len(values) {
			return false
		}
	}
	return true
}
