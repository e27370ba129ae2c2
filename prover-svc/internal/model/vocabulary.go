package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/prover-svc/internal/classes"
)

// The gate's limits.
const (
	maxMethodBytes   = 64
	maxToolNameBytes = 128
)

// Methods with a meaning of their own.
const (
	webSocketText = "WEBSOCKET_TEXT"
	initialize    = "initialize"
	toolsCall     = "tools/call"
)

// Selectors, since there a star crosses everything.
const (
	hasEncodedSlash = "*%2F*"
	hasOddCharacter = "*[!A-Za-z0-9_.-]*"
)

var isOverlong = strings.Repeat("?", maxToolNameBytes+1) + "*"

// A vocabulary is all that the endpoints of a site tell apart, by dimension.
type vocabulary struct {
	programs, paths    []classes.Pattern
	methods            []string
	query              map[string][]classes.Pattern
	operations, fields []classes.Pattern
	persisted          []string
	calls, tools       []classes.Pattern
	bodyLimits         []int
	providers          []string
	readsBodies        bool
	hasWebSocket       bool
	// countsToolNames is set only where their length can matter, since counting multiplies states.
	countsToolNames bool
}

func gather(endpoints []*endpoint) *vocabulary {
	v := &vocabulary{
		methods: []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"},
		paths:   patternsOf(classes.Selector, hasEncodedSlash),
		query:   map[string][]classes.Pattern{},
		calls:   patternsOf(classes.Literal, initialize, toolsCall),
		tools:   patternsOf(classes.Selector, hasOddCharacter),
	}
	for _, e := range endpoints {
		v.addEndpoint(e)
		if e.Protocol.Inspected() {
			for _, m := range slices.Concat(e.Allows(), e.Deny) {
				v.addMatcher(e.Protocol, m)
			}
		}
	}
	if slices.ContainsFunc(endpoints, func(e *endpoint) bool { return e.MCP.AllowsAll() }) {
		v.calls = append(v.calls, patternsOf(classes.Literal, gate.KnownMCPMethods()...)...)
	}
	if v.countsToolNames {
		v.tools = append(v.tools, patternsOf(classes.Selector, isOverlong)...)
	}
	return v
}

func (v *vocabulary) addEndpoint(e *endpoint) {
	v.programs = append(v.programs, e.programs()...)
	v.paths = append(v.paths, patternsOf(classes.Selector, e.Path)...)
	v.persisted = append(v.persisted, slices.Sorted(maps.Keys(e.GraphQLPersistedQueries))...)
	v.countsToolNames = v.countsToolNames || !e.MCP.StrictNames()
	v.hasWebSocket = v.hasWebSocket || e.Protocol == policy.WebSocket
	if e.CredentialBinding != nil {
		v.providers = append(v.providers, e.CredentialBinding.Provider)
	}
	if e.Protocol.Inspected() && e.Protocol != policy.REST {
		v.readsBodies, v.bodyLimits = true, append(v.bodyLimits, e.BodyLimit())
	}
}

func (v *vocabulary) addMatcher(protocol policy.Protocol, m policy.Matcher) {
	switch {
	case m.OperationType != "":
		v.operations = append(v.operations, patternsOf(classes.Value, m.OperationName)...)
		v.fields = append(v.fields, patternsOf(classes.Value, m.Fields...)...)
	case protocol == policy.JSONRPC:
		v.calls = append(v.calls, patternsOf(classes.Literal, m.Method)...)
	case protocol == policy.MCP:
		v.calls = append(v.calls, patternsOf(classes.Value, m.Method)...)
		v.tools = append(v.tools, patternsOf(classes.Value, toolsOf(m)...)...)
		v.countsToolNames = v.countsToolNames || slices.ContainsFunc(toolsOf(m), func(tool string) bool { return len(tool) > maxToolNameBytes })
	default:
		if method := methodOf(m); method != "*" && len(method) <= maxMethodBytes && (protocol == policy.REST || method != webSocketText) {
			v.methods = append(v.methods, method)
		}
		v.paths = append(v.paths, patternsOf(classes.Path, m.Path)...)
		for name, globs := range m.Query {
			v.query[name] = append(v.query[name], patternsOf(classes.Value, globs...)...)
		}
	}
}

func (e *endpoint) programs() []classes.Pattern {
	patterns := make([]classes.Pattern, len(e.binaries))
	for i, b := range e.binaries {
		patterns[i] = classes.Pattern{Dialect: classes.Binary, Text: b.Path}
	}
	return patterns
}

func methodOf(m policy.Matcher) string { return strings.ToUpper(strings.TrimSpace(m.Method)) }

func toolsOf(m policy.Matcher) []string { return slices.Concat(m.Tool, m.Params["name"]) }
