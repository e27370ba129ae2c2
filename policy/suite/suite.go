// Package suite reads a file of the decisions that a policy is expected to make, and checks
// them with the gates that a sandbox uses. It reads no file, resolves no name and dials nothing.
//
// Load a file with [Parse], then call [Suite.Run]. docs/tighten.md describes the format.
package suite

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/internal/document"
)

const (
	formatVersion = 1
	maxErrors     = 50
	defaultPort   = 443
)

// A Suite is a valid file of at least one test.
type Suite struct {
	// Policy is the path of the policy that the file names, as written. It may be empty.
	Policy string
	tests  []test
	lines  []int
}

type file struct {
	Version  int      `doc:"version"`
	Policy   string   `doc:"policy"`
	Defaults defaults `doc:"defaults"`
	Tests    []test   `doc:"tests"`
}

type defaults struct {
	Binary    string   `doc:"binary"`
	Ancestors []string `doc:"ancestors"`
	Host      string   `doc:"host"`
	Port      uint16   `doc:"port"`
}

type test struct {
	Name      string   `doc:"name"`
	Binary    string   `doc:"binary"`
	Ancestors []string `doc:"ancestors"`
	Host      string   `doc:"host"`
	Port      uint16   `doc:"port"`
	IP        string   `doc:"ip"`
	Method    string   `doc:"method"`
	Path      string   `doc:"path"`

	WebSocket string                   `doc:"websocket,fold"`
	GraphQL   *policy.GraphQLOperation `doc:"graphql"`
	JSONRPC   *jsonRPCCall             `doc:"json_rpc"`
	MCP       *mcpCall                 `doc:"mcp"`

	Expect string `doc:"expect,fold"`
	Gate   string `doc:"gate,fold"`
	Rule   string `doc:"rule"`
	Cause  string `doc:"cause,fold"`
}

type jsonRPCCall struct {
	Method string `doc:"method"`
}

type mcpCall struct {
	Method  string `doc:"method"`
	Tool    string `doc:"tool"`
	Version string `doc:"version"`
}

// Parse reads a suite in YAML or JSON. The name appears in messages. The error is a [*policy.InvalidError].
func Parse(name string, data []byte) (*Suite, error) {
	r := &reader{file: name}
	tree, unreadable := document.Read(data)
	if unreadable != nil {
		if strings.HasPrefix(unreadable.Message, "the document is empty") {
			unreadable.Message = `the document is empty; a suite needs "version: 1" and a list of tests`
		}
		r.add(nil, unreadable.At, unreadable.Message)
		return nil, r.err()
	}
	r.tree = tree
	var f file
	decoder := document.Decoder{Fail: r.add, Warn: r.add, Full: r.full, Retired: map[string]document.Retired{
		"file.network_policies": {Advice: "belongs in a policy, and this must be a file of tests; name the policy with --policy"},
	}}
	decoder.Decode(tree, &f)
	// Another version has keys of its own, and what could not be decoded would be reported again as missing.
	if f.Version > formatVersion || len(r.faults) == 0 {
		r.faults = nil
		r.checkFile(&f)
	}
	if len(r.faults) > 0 {
		return nil, r.err()
	}
	return &Suite{Policy: f.Policy, tests: f.Tests, lines: r.lines}, nil
}

// A reader gathers what is wrong with one file.
type reader struct {
	file   string
	tree   *document.Node
	faults []policy.Diagnostic
	lines  []int
}

func (r *reader) full() bool { return len(r.faults) >= maxErrors }

func (r *reader) add(at *document.Path, position document.Position, message string) {
	if at != nil {
		message = at.String() + ": " + message
	}
	fault := policy.Diagnostic{File: r.file, Line: position.Line, Column: position.Column, Message: message}
	if !r.full() && !slices.Contains(r.faults, fault) {
		r.faults = append(r.faults, fault)
	}
}

func (r *reader) fail(at *document.Path, format string, args ...any) {
	r.add(at, r.tree.Locate(at), fmt.Sprintf(format, args...))
}

func (r *reader) err() error {
	slices.SortStableFunc(r.faults, func(a, b policy.Diagnostic) int { return a.Line - b.Line })
	if r.full() {
		r.faults = append(r.faults, policy.Diagnostic{File: r.file, Message: fmt.Sprintf("only the first %d are shown", maxErrors)})
	}
	return &policy.InvalidError{Diagnostics: r.faults}
}

func (r *reader) checkFile(f *file) {
	var root *document.Path
	if f.Version != formatVersion {
		r.fail(root.Key("version"), `must be %d, the only version that this program reads; start the file with "version: 1"`, formatVersion)
		return
	}
	if len(f.Tests) == 0 {
		r.fail(root.Key("tests"), "there are none, and an empty suite is no pass; list at least one, with binary, host and expect")
	}
	r.checkCaller(root.Key("defaults"), f.Defaults)
	named := map[string]int{}
	for i := range f.Tests {
		t, at := &f.Tests[i], root.Key("tests").Index(i)
		r.lines = append(r.lines, r.tree.Locate(at).Line)
		if first, repeated := named[t.Name]; repeated && t.Name != "" {
			r.fail(at.Key("name"), "%s is the name of the test on line %d too; rename one", document.Quote(t.Name), first)
		}
		named[t.Name] = r.lines[i]
		r.checkCaller(at, defaults{t.Binary, t.Ancestors, t.Host, t.Port})
		r.inherit(at, t, f.Defaults)
		r.checkRequest(at, t)
		r.checkExpectation(at, t)
	}
}

// checkCaller refuses what every policy denies, which would make `expect: deny` a test that cannot fail.
func (r *reader) checkCaller(at *document.Path, c defaults) {
	checkProgram := func(at *document.Path, program string) {
		if !path.IsAbs(program) || path.Clean(program) != program || strings.Contains(program, "*") {
			r.fail(at, "%s is not the real path of one program; write what `readlink -f` prints for it", document.Quote(program))
		}
	}
	if r.tree.Has(at.Key("binary")) {
		checkProgram(at.Key("binary"), c.Binary)
	}
	for i, ancestor := range c.Ancestors {
		checkProgram(at.Key("ancestors").Index(i), ancestor)
	}
	if _, err := policy.NormalizeHost(c.Host); r.tree.Has(at.Key("host")) && (err != nil || strings.Contains(c.Host, "*")) {
		r.fail(at.Key("host"), "%s is not one name or address; give the rest of a URL as port, method and path", document.Quote(c.Host))
	}
}

func (r *reader) inherit(at *document.Path, t *test, from defaults) {
	t.Binary, t.Host, t.Port = cmp.Or(t.Binary, from.Binary), cmp.Or(t.Host, from.Host), cmp.Or(t.Port, from.Port, defaultPort)
	if !r.tree.Has(at.Key("ancestors")) {
		t.Ancestors = from.Ancestors
	}
	if t.Binary == "" {
		r.fail(at, "has no binary; give the program's real path, here or under defaults")
	}
	if t.Host == "" {
		r.fail(at, "has no host; give one, here or under defaults")
	}
}

func (r *reader) checkRequest(at *document.Path, t *test) {
	if _, err := netip.ParseAddr(t.IP); err != nil && r.tree.Has(at.Key("ip")) {
		r.fail(at.Key("ip"), "%s is not one IPv4 or IPv6 address", document.Quote(t.IP))
	}
	r.choice(at.Key("websocket"), t.WebSocket, "handshake", "text", "binary")
	var bodies []string
	for _, key := range []string{"websocket", "graphql", "json_rpc", "mcp"} {
		if r.tree.Has(at.Key(key)) {
			bodies = append(bodies, key)
		}
	}
	t.Method = strings.ToUpper(t.Method)
	isMethod := t.Method != "" && strings.Trim(t.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == ""
	switch {
	case len(bodies) == 0 && !r.tree.Has(at.Key("method")) && !r.tree.Has(at.Key("path")):
	case t.Method == "" || t.Path == "":
		r.fail(at, "a request needs both method and path; with neither, only the connection is judged")
	case !isMethod:
		r.fail(at.Key("method"), "%s is not one HTTP method, such as GET", document.Quote(t.Method))
	case !strings.HasPrefix(t.Path, "/"):
		r.fail(at.Key("path"), `%s does not start with "/"; write the path as it is sent, with any query`, document.Quote(t.Path))
	case len(bodies) > 1 && (t.WebSocket != "text" || !slices.Equal(bodies, []string{"websocket", "graphql"})):
		r.fail(at.Key(bodies[1]), "cannot go with %s; keep one, or write websocket: text with graphql", bodies[0])
	case t.WebSocket != "" && t.Method != http.MethodGet:
		r.fail(at.Key("method"), "a WebSocket begins with GET; write that")
	case t.GraphQL != nil && t.GraphQL.OperationType == "":
		r.fail(at.Key("graphql"), "has no operation_type; give query, mutation or subscription")
	case t.GraphQL != nil && len(t.GraphQL.Fields) == 0:
		r.fail(at.Key("graphql"), "has no fields; list those at the root of the operation")
	case t.GraphQL != nil:
		r.choice(at.Key("graphql").Key("operation_type"), t.GraphQL.OperationType, "query", "mutation", "subscription")
	case t.JSONRPC != nil && t.JSONRPC.Method == "", t.MCP != nil && t.MCP.Method == "":
		r.fail(at.Key(bodies[0]), "has no method; give the one that the call names")
	case t.MCP != nil && (t.MCP.Method == "tools/call") != (t.MCP.Tool != ""):
		r.fail(at.Key("mcp"), "tools/call needs a tool, and no other method takes one")
	case t.MCP != nil:
		r.choice(at.Key("mcp").Key("version"), t.MCP.Version, policy.MCPVersions()...)
	}
}

func (r *reader) checkExpectation(at *document.Path, t *test) {
	if !r.tree.Has(at.Key("expect")) {
		r.fail(at, "has no expect; give allow, deny or audit")
	}
	r.choice(at.Key("expect"), t.Expect, policy.Allow.String(), policy.Deny.String(), policy.Audit.String())
	r.choice(at.Key("gate"), t.Gate, string(policy.GateConnection), string(policy.GateRequest))
	var causes []string
	for _, cause := range []policy.Cause{
		policy.CauseNoRule, policy.CauseBinaryNotListed, policy.CauseForbiddenAddress, policy.CauseControlPlanePort, policy.CauseBrokenAllowedIPs,
		policy.CauseDenyRule, policy.CauseNoAllow, policy.CauseNoSelector, policy.CauseUpgrade, policy.CauseEncodedSlash, policy.CauseMalformed, policy.CauseProtocol,
	} {
		causes = append(causes, string(cause))
	}
	r.choice(at.Key("cause"), t.Cause, causes...)
	if t.Expect == policy.Allow.String() && t.Gate+t.Cause != "" {
		r.fail(at, "expects allow, so no gate objects; remove gate and cause")
	}
}

// choice accepts an absent key too.
func (r *reader) choice(at *document.Path, value string, choices ...string) {
	if !r.tree.Has(at) || slices.Contains(choices, value) {
		return
	}
	advice := "use one of " + strings.Join(choices, ", ")
	if near := document.Nearest(value, choices); near != "" {
		advice += fmt.Sprintf(" (did you mean %q?)", near)
	}
	r.fail(at, "%s is not valid; %s", document.Quote(value), advice)
}
