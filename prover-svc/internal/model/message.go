package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/policy/pattern"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// judgeBody is for GraphQL, JSON-RPC and MCP.
func (d *Side) judgeBody(e *endpoint) (readable, obeys logic.Term) {
	switch e.Protocol {
	case policy.GraphQL:
		readable, obeys = d.syntax.is(replay.GraphQL), d.operationsObey(e)
	case policy.JSONRPC:
		readable, obeys = d.judgeJSONRPC()
	default:
		readable, obeys = d.judgeMCP(e)
	}
	fits := d.bytes.where(func(size int) bool { return size <= e.BodyLimit() })
	return d.And(d.form.is(replay.Request), d.upgrade.Not(), fits, readable), d.And(obeys, d.blocked().Not())
}

func (d *Side) operationsObey(e *endpoint) logic.Term {
	registered := []logic.Term{d.persisted.is("")}
	for _, id := range d.persisted.values[1:] {
		if stored, has := e.GraphQLPersistedQueries[id]; has && e.PersistedQueries == "allow_registered" {
			registered = append(registered, d.And(d.persisted.is(id),
				d.storedMatched(e.Protocol, true, stored).Not(), d.storedMatched(e.Protocol, false, stored)))
		}
	}
	return d.And(d.Or(registered...), d.implies(d.inline, d.inlineMatched(e.Protocol, true).Not(), d.inlineMatched(e.Protocol, false)))
}

func (d *Side) inlineMatched(protocol policy.Protocol, denies bool) logic.Term {
	return d.pooled(pool{protocol, denies, "operation"}, func(m policy.Matcher) logic.Term {
		term := d.operationType.is(m.OperationType)
		if m.OperationName != "" {
			term = d.And(term, d.operationName.matches(classes.Value, m.OperationName))
		}
		if len(m.Fields) > 0 {
			term = d.And(term, d.fields.fit(m.Fields, denies))
		}
		return term
	})
}

// storedMatched needs no variables, since the policy itself says what a stored operation is.
func (d *Side) storedMatched(protocol policy.Protocol, denies bool, op policy.GraphQLOperation) logic.Term {
	return d.pooled(pool{protocol, denies, fmt.Sprintf("stored %q", op)}, func(m policy.Matcher) logic.Term {
		if m.OperationType != op.OperationType || m.OperationName != "" && !matchesAny(op.OperationName, m.OperationName) {
			return logic.False
		}
		listed := func(field string) bool { return matchesAny(field, m.Fields...) }
		stray := slices.ContainsFunc(op.Fields, func(field string) bool { return !listed(field) })
		return logic.Bool(len(m.Fields) == 0 || slices.ContainsFunc(op.Fields, listed) && (denies || !stray))
	})
}

func matchesAny(value string, globs ...string) bool {
	return slices.ContainsFunc(globs, func(text string) bool {
		glob, err := pattern.Value(text)
		return err == nil && glob.Match(value)
	})
}

// isCall is true of calls that are neither a response nor one of MCP's requests without a body.
func (s *Space) isCall() logic.Term { return s.And(s.method.is("POST"), s.response.Not()) }

func (d *Side) judgeJSONRPC() (readable, obeys logic.Term) {
	matches := func(m policy.Matcher) logic.Term {
		return d.Or(logic.Bool(m.Method == "*"), d.call.matches(classes.Literal, m.Method))
	}
	return d.And(d.syntax.is(replay.Calls), d.isCall()),
		d.And(d.pooled(pool{policy.JSONRPC, true, "call"}, matches).Not(), d.pooled(pool{policy.JSONRPC, false, "call"}, matches))
}

func (d *Side) judgeMCP(e *endpoint) (readable, obeys logic.Term) {
	// A request without a version means the oldest, which alone has batches.
	oldest := policy.MCPVersions()[0]
	versionAllowed := d.version.where(func(v string) bool { return slices.Contains(e.MCP.AllowedVersions(), cmp.Or(v, oldest)) })
	negotiates := d.And(d.isCall(), d.batch.Not(), d.call.matches(classes.Literal, initialize))
	callsTool := d.call.matches(classes.Literal, toolsCall)
	oddName := d.tool.matches(classes.Selector, hasOddCharacter)
	if d.countsToolNames {
		oddName = d.Or(oddName, d.tool.matches(classes.Selector, isOverlong))
	}
	readable = d.And(
		d.syntax.is(replay.Calls),
		d.implies(d.batch, d.version.is("", oldest)),
		d.Or(negotiates, versionAllowed),
		d.And(logic.Bool(e.MCP.StrictNames()), d.isCall(), callsTool, oddName).Not(),
	)

	matches := func(m policy.Matcher) logic.Term {
		if tools := toolsOf(m); len(tools) > 0 {
			return d.And(callsTool, d.tool.matches(classes.Value, tools...))
		}
		return d.call.matches(classes.Value, m.Method)
	}
	allowed := d.Or(d.pooled(pool{policy.MCP, false, "call"}, matches), d.allowedAsKnown(callsTool))
	exactPath := e.Path != "" && !strings.Contains(e.Path, "*")
	return readable, d.And(
		d.implies(d.method.is("DELETE"), logic.Bool(exactPath)),
		d.implies(d.isCall(), d.pooled(pool{policy.MCP, true, "call"}, matches).Not(), allowed),
	)
}

func (d *Side) allowedAsKnown(callsTool logic.Term) logic.Term {
	return d.anyRoute(pool{policy.MCP, false, "known"}, func(e *endpoint) logic.Term {
		if !e.MCP.AllowsAll() {
			return logic.False
		}
		namesTools := slices.ContainsFunc(e.Allows(), func(m policy.Matcher) bool { return len(toolsOf(m)) > 0 })
		return d.And(d.call.matches(classes.Literal, gate.KnownMCPMethods()...), d.And(logic.Bool(namesTools), callsTool).Not())
	})
}
