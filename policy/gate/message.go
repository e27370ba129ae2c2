package gate

import (
	"fmt"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// A Message is what a request's body, or one WebSocket message from a client, says.
type Message struct {
	// Protocol is the one that it was read in. For a WebSocket message that is
	// [policy.WebSocket] while it is unread, and [policy.GraphQL] once it is.
	Protocol policy.Protocol
	// Unreadable says why it could not be read in one way only. Such a message is refused.
	Unreadable string
	// Binary marks a WebSocket message that is not text.
	Binary     bool
	Operations []Operation
	Calls      []Call
	Batch      bool
	// Version is the revision of MCP that the request names, if it does.
	Version string
}

// An Operation is one GraphQL operation.
type Operation struct {
	Type, Name string
	// Fields are those at its root, by their real names.
	Fields []string
	// PersistedID, if set, names a stored operation in place of the rest.
	PersistedID string
}

// A Call is one JSON-RPC frame.
type Call struct {
	// Method is empty in a response to the server.
	Method string
	// Tool is the name in an MCP tools/call.
	Tool string
}

// A messageMatcher is a rule over an operation or a call. An empty part matches anything.
type messageMatcher struct {
	grant string

	operationType string
	names, fields []*pattern.Glob

	exactMethod    string
	methods, tools []*pattern.Glob
}

func compileMessageMatcher(protocol policy.Protocol, rule policy.Matcher) (m messageMatcher, err error) {
	m.operationType = rule.OperationType
	optional := func(text string) []string {
		return slices.DeleteFunc([]string{text}, func(s string) bool { return s == "" })
	}
	method := rule.Method
	if protocol == policy.JSONRPC {
		m.exactMethod, method = rule.Method, ""
	}
	for globs, texts := range map[*[]*pattern.Glob][]string{
		&m.names: optional(rule.OperationName), &m.fields: rule.Fields,
		&m.methods: optional(method), &m.tools: slices.Concat(rule.Tool, rule.Params["name"]),
	} {
		if *globs, err = compileValues(texts...); err != nil {
			return m, err
		}
	}
	return m, nil
}

// judgeBody decides a request to a GraphQL, JSON-RPC or MCP endpoint.
func (in scope) judgeBody(s *subject, m *Message) (d policy.Decision, needsMessage bool) {
	protocol := in.picked.Protocol
	switch {
	case m == nil || m.Protocol != protocol:
		return in.unreadable("no message was read from it"), true
	case m.Unreadable != "":
		return in.unreadable(m.Unreadable), false
	case protocol == policy.GraphQL:
		d = in.judgeOperations(m.Operations)
	case protocol == policy.MCP:
		d = in.judgeMCP(s, m)
	default:
		d = in.judgeJSONRPC(m.Calls)
	}
	if d.Verdict == policy.Allow {
		if blocked, is := in.blocked(s); is {
			return blocked, false
		}
	}
	return d, false
}

func (in scope) unreadable(why string) policy.Decision {
	switch in.picked.Protocol {
	case policy.JSONRPC:
		return in.refuse(policy.CodeInvalidJSONRPC, "JSON-RPC request rejected: "+why)
	case policy.MCP:
		return in.refuse(policy.CodeInvalidMCP, "MCP request rejected: "+why)
	}
	return in.refuse(policy.CodePolicyDenied, "GraphQL request rejected: "+why)
}

// find returns the rule of the first route in the picked protocol with a deny, or an allow, that matches.
func (in scope) find(denies bool, matches func(*messageMatcher) bool) (d policy.Decision, found bool) {
	for _, r := range in.covering {
		matchers := r.messages.allows
		if denies {
			matchers = r.messages.denies
		}
		for i := range matchers {
			if r.Protocol == in.picked.Protocol && matches(&matchers[i]) {
				return r.allow(matchers[i].grant), true
			}
		}
	}
	return d, false
}

// sinkBatch judges every part. What cannot be read outranks what breaks a rule, which audit mode lets through.
func sinkBatch[T any](in scope, parts []T, judge func(T) policy.Decision) policy.Decision {
	worst := in.picked.allow("")
	for _, part := range parts {
		switch d := judge(part); {
		case d.Cause == policy.CauseProtocol:
			return d
		case worst.Verdict == policy.Allow, d.Cause == policy.CauseDenyRule:
			worst = d
		}
	}
	return worst
}

func (in scope) judgeOperations(operations []Operation) policy.Decision {
	return sinkBatch(in, operations, func(op Operation) policy.Decision {
		if op.PersistedID != "" {
			stored, registered := in.picked.GraphQLPersistedQueries[op.PersistedID]
			if !registered || in.picked.PersistedQueries != "allow_registered" {
				return deny(in.picked.rule, policy.CauseNoAllow, "GraphQL persisted query is not registered")
			}
			op = Operation{Type: stored.OperationType, Name: stored.OperationName, Fields: stored.Fields}
		}
		listed := func(m *messageMatcher) (count int) {
			for _, field := range op.Fields {
				if matchesAny(m.fields, field) {
					count++
				}
			}
			return count
		}
		fits := func(m *messageMatcher) bool {
			return m.operationType == op.Type && (len(m.names) == 0 || matchesAny(m.names, op.Name))
		}
		if d, found := in.find(true, func(m *messageMatcher) bool { return fits(m) && (len(m.fields) == 0 || listed(m) > 0) }); found {
			return deny(d.Rule, policy.CauseDenyRule, "GraphQL operation blocked by endpoint policy")
		}
		if d, found := in.find(false, func(m *messageMatcher) bool {
			return fits(m) && (len(m.fields) == 0 || len(op.Fields) > 0 && listed(m) == len(op.Fields))
		}); found {
			return d
		}
		return deny(in.picked.rule, policy.CauseNoAllow, "GraphQL operation not permitted by policy")
	})
}

func (in scope) judgeJSONRPC(calls []Call) policy.Decision {
	return sinkBatch(in, calls, func(call Call) policy.Decision {
		if call.Method == "" {
			return in.unreadable("a client may not send a response")
		}
		return in.judgeCall(fmt.Sprintf("JSON-RPC method %.100q", call.Method), func(m *messageMatcher) bool {
			return m.exactMethod == "*" || m.exactMethod == call.Method
		})
	})
}

func (in scope) judgeCall(what string, matches func(*messageMatcher) bool) policy.Decision {
	if d, found := in.find(true, matches); found {
		return deny(d.Rule, policy.CauseDenyRule, what+" blocked by deny rule")
	}
	if d, found := in.find(false, matches); found {
		return d
	}
	return deny(in.picked.rule, policy.CauseNoAllow, what+" not permitted by policy")
}

// judgeWebSocket decides a handshake or, given a message, that message.
func (in scope) judgeWebSocket(s *subject, r Request) (d policy.Decision, needsMessage bool) {
	if !r.WebSocket {
		return in.refuse(policy.CodePolicyDenied, "websocket endpoint requires a valid WebSocket upgrade request"), false
	}
	m := r.Message
	if m == nil {
		return in.applyRules(s, false), false
	}
	anyRule := func(*messageMatcher) bool { return true }
	_, allowsOperations := in.find(false, anyRule)
	_, deniesOperations := in.find(true, anyRule)
	if m.Binary && !allowsOperations && !deniesOperations {
		return in.picked.allow(""), false
	}
	text := subject{Target: s.Target, method: "WEBSOCKET_TEXT"}
	d = in.applyRules(&text, false)
	switch {
	case !allowsOperations && !deniesOperations:
		return d, false
	case m.Binary:
		return in.unreadable("a binary message could hide an operation"), false
	case m.Protocol != policy.GraphQL:
		return in.unreadable("no message was read from it"), true
	case m.Unreadable != "":
		return in.unreadable(m.Unreadable), false
	case d.Cause == policy.CauseDenyRule:
		return d, false
	}
	// A rule for all text stands in for GraphQL's allows, but not for its denies.
	if operations := in.judgeOperations(m.Operations); d.Verdict != policy.Allow || operations.Cause == policy.CauseDenyRule ||
		slices.ContainsFunc(m.Operations, func(op Operation) bool { return op.PersistedID != "" }) {
		return operations, false
	}
	return d, false
}
