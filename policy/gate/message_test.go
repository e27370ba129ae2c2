package gate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// judgeMessage returns the verdict and reason for a POST to /rpc under the endpoints.
func judgeMessage(t *testing.T, m gate.Message, endpoints ...string) string {
	t.Helper()
	const common = "host: a.example.com, port: 443, enforcement: enforce, "
	p, _, err := policy.Parse("test", fmt.Appendf(nil, "{version: 1, network_policies: {r: {binaries: [{path: /c}], endpoints: [{%s%s}]}}}",
		common, strings.Join(endpoints, "}, {"+common)))
	if err != nil {
		t.Fatal(err)
	}
	engine, err := gate.New(p, gate.Options{})
	if err != nil {
		t.Fatal(err)
	}
	d := engine.Connect(t.Context(), gate.Flow{Binary: "/c", Host: "a.example.com", Port: 443}).Request(gate.Request{Method: "POST", Target: "/rpc", Message: &m})
	return d.Verdict.String() + " " + d.Reason
}

func TestGraphQLRules(t *testing.T) {
	const endpoint = `path: /rpc, protocol: graphql, persisted_queries: allow_registered,
		graphql_persisted_queries: {good: {operation_type: query}, bad: {operation_type: mutation, fields: [drop]}},
		rules: [{allow: {operation_type: query}}, {allow: {operation_type: mutation, operation_name: "Add*", fields: ["add*"]}}],
		deny_rules: [{operation_type: query, fields: [secrets]}]`
	op := func(kind, name string, fields ...string) gate.Operation {
		return gate.Operation{Type: kind, Name: name, Fields: fields}
	}
	for _, c := range []struct {
		operations []gate.Operation
		want       string
	}{
		{[]gate.Operation{op("query", "", "a"), op("mutation", "AddOne", "addA", "addB")}, "allow"},
		{[]gate.Operation{op("mutation", "AddOne", "addA", "drop")}, "not permitted"},
		{[]gate.Operation{op("mutation", "", "addA")}, "not permitted"},
		{[]gate.Operation{op("query", "", "a", "secrets")}, "blocked"},
		{[]gate.Operation{op("subscription", "", "a"), op("query", "", "a")}, "not permitted"},
		{[]gate.Operation{{PersistedID: "good"}}, "allow"},
		{[]gate.Operation{{PersistedID: "bad"}}, "not permitted"},
		{[]gate.Operation{{PersistedID: "unknown"}}, "not registered"},
	} {
		// The REST endpoint allows every POST, and rescues none of these.
		got := judgeMessage(t, gate.Message{Protocol: policy.GraphQL, Operations: c.operations}, strings.ReplaceAll(endpoint, "\t", " "), "protocol: rest, access: full")
		if !strings.Contains(got, c.want) {
			t.Errorf("%v: got %s, want %s", c.operations, got, c.want)
		}
	}
}

func TestCallRules(t *testing.T) {
	const (
		rpc     = "protocol: json-rpc, rules: [{allow: {method: '*'}}], deny_rules: [{method: admin.drop}]"
		named   = "protocol: mcp, rules: [{allow: {method: initialize}}, {allow: {method: tools/call, tool: 'read_*'}}], deny_rules: [{method: tools/call, tool: read_key}]"
		all     = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true, versions: ['2025-03-26', '2025-11-25']}"
		current = "2025-11-25"
	)
	for _, c := range []struct{ endpoint, version, calls, want string }{
		{rpc, "", "a.b c", "allow"},
		{rpc, "", "a admin.drop", "blocked"},
		{rpc, "", ":", "may not send a response"},
		{named, "", "initialize", "allow"},
		{named, current, "tools/call:read_file", "allow"},
		{named, current, ":", "allow"},
		{named, current, "tools/call:read_key", "blocked"},
		{named, current, "tools/call:write", "not permitted"},
		{named, current, "tools/call:read_/", "tool's name"},
		{named, current, "tools/list", "not permitted"},
		{named, "", "tools/call:read_file", "add it to mcp.versions"},
		{named, "1999-01-01", "tools/call:read_file", "not one that can be inspected"},
		{all, current, "tools/call:write", "allow"},
		{all, current, "vendor/drop", "not permitted"},
		{all, "", "ping tools/list", "allow"},
		{all, current, "ping tools/list", "has batches"},
		{all + ", rules: [{allow: {tool: read}}]", current, "tools/call:write", "not permitted"},
		{all + ", rules: [{allow: {tool: read}}]", current, "tools/list", "allow"},
	} {
		m := gate.Message{Protocol: policy.MCP, Version: c.version, Batch: strings.Contains(c.calls, " ")}
		if c.endpoint == rpc {
			m.Protocol = policy.JSONRPC
		}
		for call := range strings.FieldsSeq(c.calls) {
			method, tool, _ := strings.Cut(call, ":")
			m.Calls = append(m.Calls, gate.Call{Method: method, Tool: tool})
		}
		if got := judgeMessage(t, m, c.endpoint); !strings.Contains(got, c.want) {
			t.Errorf("%s under %s: got %s, want %s", c.calls, c.endpoint, got, c.want)
		}
	}
}
