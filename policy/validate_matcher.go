package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// knownMethods are those of HTTP and WebDAV. Any other is probably a slip.
var knownMethods = strings.Fields("* GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT")

var httpToken = regexp.MustCompile("^[A-Z0-9!#$%&'*+.^_`|~-]+$")

// httpMethod is the one spelling of a rule's method.
func httpMethod(text string) string { return strings.ToUpper(strings.TrimSpace(text)) }

const toolsCall = "tools/call"

// matchers yields an endpoint's allow rules and then its deny rules, with their places.
func (e *Endpoint) matchers(at *document.Path) func(func(*document.Path, *Matcher) bool) {
	return func(yield func(*document.Path, *Matcher) bool) {
		for i := range e.Allow {
			if !yield(at.Key("rules").Index(i).Key("allow"), &e.Allow[i]) {
				return
			}
		}
		for i := range e.Deny {
			if !yield(at.Key("deny_rules").Index(i), &e.Deny[i]) {
				return
			}
		}
	}
}

// toolNames returns the globs over MCP tool names, however they are spelt.
func (m *Matcher) toolNames() []string { return slices.Concat(m.Tool, m.Params["name"]) }

func (r *report) checkMatchers(endpointAt *document.Path, e *Endpoint) {
	byName := slices.ContainsFunc(e.Allow, func(m Matcher) bool { return len(m.toolNames()) > 0 })
	for at, m := range e.matchers(endpointAt) {
		switch {
		case e.Protocol == GraphQL, e.Protocol == WebSocket && (m.OperationType != "" || m.OperationName != "" || len(m.Fields) > 0):
			r.checkMatcherKeys(at, m, "GraphQL", "operation_type", "operation_name", "fields")
			r.checkOperationType(at, m.OperationType)
			r.checkGlobs(at.Key("operation_name"), pattern.Value, m.OperationName)
			r.checkGlobs(at.Key("fields"), pattern.Value, m.Fields...)
		case e.Protocol == REST, e.Protocol == WebSocket:
			r.checkHTTPMatcher(at, m, e.Protocol)
		case e.Protocol == JSONRPC:
			r.checkMatcherKeys(at, m, "JSON-RPC", "method")
			if m.Method == "" || m.Method != "*" && isGlob(m.Method) {
				r.fail(at, `needs a method that is one exact name, or "*"`)
			}
		case e.Protocol == MCP:
			r.checkMCPMatcher(at, m, e.MCP, byName)
		}
	}
}

func isGlob(s string) bool { return strings.ContainsAny(s, "*?[{") }

func (r *report) checkMatcherKeys(at *document.Path, m *Matcher, kind string, keys ...string) {
	for _, item := range document.Encode(m).Items {
		if !slices.Contains(keys, item.Key) {
			r.fail(at.Key(item.Key), "does not belong in a %s rule, which takes %s; remove it", kind, strings.Join(keys, ", "))
		}
	}
}

func (r *report) checkOperationType(at *document.Path, operation string) {
	if operation == "" {
		r.fail(at, "needs operation_type: query, mutation or subscription")
	}
	checkChoice(r, at.Key("operation_type"), operation, "query", "mutation", "subscription")
}

func (r *report) checkHTTPMatcher(at *document.Path, m *Matcher, protocol Protocol) {
	r.checkMatcherKeys(at, m, string(protocol), "method", "path", "query")
	switch method := httpMethod(m.Method); {
	case method == "" || m.Path == "":
		r.fail(at, `needs both method and path; write method: "*" or path: "/**" to match any`)
	case !httpToken.MatchString(method):
		// No request can have it, so a deny would be void.
		r.fail(at.Key("method"), "%s cannot be an HTTP method; use plain letters, and write one rule for each method", quote(m.Method))
	case protocol == WebSocket && method != "GET" && method != websocketText && method != "*":
		r.warn(at.Key("method"), `%s never matches on a websocket endpoint; use GET, WEBSOCKET_TEXT or "*"`, quote(m.Method))
	case protocol == REST && !slices.Contains(knownMethods, method):
		r.warn(at.Key("method"), "%s is not a usual HTTP method; check the spelling, and write one rule for each method", quote(m.Method))
	}
	r.checkGlobs(at.Key("path"), pattern.Path, m.Path)
	for _, name := range sortedKeys(m.Query) {
		if len(m.Query[name]) == 0 {
			r.fail(at.Key("query").Key(name), "is empty; list at least one pattern")
		}
		r.checkGlobs(at.Key("query").Key(name), pattern.Value, m.Query[name]...)
	}
}

// checkMCPMatcher checks one rule; byName says whether some allow on the endpoint names tools.
func (r *report) checkMCPMatcher(at *document.Path, m *Matcher, options *MCPOptions, byName bool) {
	r.checkMatcherKeys(at, m, "MCP", "method", "tool", "params")
	for _, key := range sortedKeys(m.Params) {
		if key != "name" || len(m.Params[key]) == 0 {
			r.fail(at.Key("params").Key(key), "cannot be matched; params takes only name, with at least one pattern")
		}
	}
	names := m.toolNames()
	r.checkGlobs(at, pattern.Value, names...)
	method, err := pattern.Value(m.Method)
	switch {
	case err != nil:
		r.fail(at.Key("method"), "%s %v", quote(m.Method), err)
	case len(m.Tool) > 0 && len(m.Params) > 0:
		r.fail(at, "sets both tool and params.name; keep one")
	case m.Method == "" && (!options.AllowsAll() || len(names) == 0):
		r.fail(at, "needs a method, such as %s", toolsCall)
	case isGlob(m.Method) && !strings.HasPrefix(m.Method, "tools/"):
		r.fail(at.Key("method"), "%s may be a glob only under tools/; name each method, or set mcp.allow_all_known_mcp_methods", quote(m.Method))
	case len(names) > 0 && m.Method != "" && m.Method != toolsCall:
		r.fail(at, "names a tool, so it needs method: %s", toolsCall)
	case slices.ContainsFunc(names, isGlob) && !options.StrictNames():
		r.fail(at, "has a glob over tool names, which needs mcp.strict_tool_names: true")
	case len(names) == 0 && byName && method.Match(toolsCall):
		r.fail(at, "covers all of %s and so overrides the rules that name tools; give it a tool, or remove it", toolsCall)
	}
}
