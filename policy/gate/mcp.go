package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/policy"
)

const (
	toolsCall = "tools/call"
	// oldestMCP is what a request without a version header means, and the only revision with batches.
	oldestMCP   = "2025-03-26"
	maxMCPBatch = 64
)

// knownMCPMethods are those that a client sends, in any revision.
var knownMCPMethods = strings.Fields(`initialize ping server/discover subscriptions/listen completion/complete logging/setLevel
	tools/list tools/call prompts/list prompts/get
	resources/list resources/templates/list resources/read resources/subscribe resources/unsubscribe
	tasks/get tasks/list tasks/result tasks/cancel
	notifications/initialized notifications/cancelled notifications/progress notifications/roots/list_changed notifications/tasks/status`)

var strictToolName = lazyregexp.New(`^[A-Za-z0-9_.-]{1,128}$`)

func (in scope) judgeMCP(s *subject, m *Message) policy.Decision {
	options, version := in.picked.MCP, cmp.Or(m.Version, oldestMCP)
	switch {
	case m.Batch && (version != oldestMCP || len(m.Calls) > maxMCPBatch):
		return in.unreadable(fmt.Sprintf("only revision %s has batches, of at most %d calls", oldestMCP, maxMCPBatch))
	case !m.Batch && len(m.Calls) == 1 && m.Calls[0].Method == "initialize": // the revision is yet to be agreed
	case !slices.Contains(policy.MCPVersions(), version):
		return in.refuse(policy.CodeUnknownMCPVersion, fmt.Sprintf("MCP revision %.40q is not one that can be inspected", version))
	case m.Version == "" && !slices.Contains(options.AllowedVersions(), version):
		return in.refuse(policy.CodeMCPVersion, "a request without MCP-Protocol-Version means revision "+version+"; send that header, or add it to mcp.versions")
	case !slices.Contains(options.AllowedVersions(), version):
		return in.refuse(policy.CodeMCPVersion, fmt.Sprintf("MCP revision %s is not allowed; add it to mcp.versions", version))
	}
	// Without a path, ending a session would be a licence to delete anything on the host.
	if s.method == "DELETE" && (in.picked.Path == "" || strings.Contains(in.picked.Path, "*")) {
		return deny(in.picked.rule, policy.CauseNoAllow, "DELETE "+s.Path+" ends an MCP session only on an endpoint with an exact path; without one it is not permitted by policy")
	}
	return sinkBatch(in, m.Calls, in.judgeMCPCall)
}

func (in scope) judgeMCPCall(call Call) policy.Decision {
	what := fmt.Sprintf("MCP method %.100q", call.Method)
	switch {
	case call.Method == "": // an answer to the server's own request
		return in.picked.allow("")
	case call.Method != toolsCall:
	case in.picked.MCP.StrictNames() && !strictToolName.MatchString(call.Tool):
		return in.unreadable("a tool's name must be 1 to 128 letters, digits, '_', '.' or '-', unless mcp.strict_tool_names is false")
	default:
		what = fmt.Sprintf("MCP tool %.128q", call.Tool)
	}
	d := in.judgeCall(what, func(m *messageMatcher) bool {
		if len(m.tools) > 0 {
			return call.Method == toolsCall && matchesAny(m.tools, call.Tool)
		}
		return matchesAny(m.methods, call.Method)
	})
	if d.Cause != policy.CauseNoAllow || !slices.Contains(knownMCPMethods, call.Method) {
		return d
	}
	for _, r := range in.covering {
		narrowed := call.Method == toolsCall && slices.ContainsFunc(r.messages.allows, func(m messageMatcher) bool { return len(m.tools) > 0 })
		if r.MCP.AllowsAll() && !narrowed {
			return r.allow(r.GrantText(nil))
		}
	}
	return d
}
