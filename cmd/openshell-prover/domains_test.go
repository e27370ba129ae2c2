package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// Parts of rules.
const (
	api      = "host: api.example.com, port: 443"
	curl     = "/usr/bin/curl " + api
	wild     = `/usr/bin/curl host: "*.example.com", port: 443`
	enforced = ", enforcement: enforce"
	rest     = ", protocol: rest" + enforced
	socket   = ", protocol: websocket" + enforced
	graphql  = ", protocol: graphql" + enforced
	jsonRPC  = ", protocol: json-rpc" + enforced
	mcp      = ", protocol: mcp" + enforced
	readOnly = ", access: read-only"
	full     = ", access: full"
)

// rules returns a section with one rule for each "BINARY ENDPOINT'S FIELDS".
func rules(texts ...string) string {
	section := "network_policies:\n"
	for i, text := range texts {
		binary, endpoint, _ := strings.Cut(text, " ")
		section += fmt.Sprintf("  r%d: {binaries: [%q], endpoints: [{%s}]}\n", i, binary, endpoint)
	}
	return section
}

func allow(matchers ...string) string {
	return ", rules: [{allow: {" + strings.Join(matchers, "}}, {allow: {") + "}}]"
}

func deny(matcher string) string { return ", deny_rules: [{" + matcher + "}]" }

func files(fields string) string {
	return "filesystem_policy: {include_workdir: false, " + fields + "}"
}

func wantAnswer(t *testing.T, candidate, boundary string, status int, pattern string) {
	t.Helper()
	cmd := command(t, "check", save(t, candidate), "--boundary", save(t, boundary), "--timeout", "5m")
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile("(?m)"+pattern).Match(said) {
		t.Errorf("want status %d and %#q; got %v and\n%s", status, pattern, err, said)
	}
}

func TestTheNarrowIsWithinTheWideAndNotTheReverse(t *testing.T) {
	needZ3(t)
	for name, c := range map[string]struct{ narrow, wide, counterexample string }{
		"write":         {files("read_only: [/data]"), files("read_write: [/data/]"), `filesystem write /data$`},
		"parent folder": {files("read_only: [/data/a]"), files("read_only: [/data]"), `filesystem read /data$`},
		"root folder":   {files("read_only: [/data]"), files("read_only: [/]"), `filesystem read /$`},
		"baseline":      {files("read_only: [/tmp]") + "\n" + rules(curl), files("read_only: [/usr]") + "\n" + rules(curl), `filesystem write /tmp$`},
		"landlock":      {"landlock: {compatibility: hard_requirement}", "", `landlock boundary=hard_requirement candidate=best_effort$`},

		"any network":                 {"", rules(curl), `network binary=/usr/bin/curl .* host=api.example.com:443 .* protocol=l4 method=- path=-$`},
		"binary":                      {rules(curl), rules("/usr/bin/* " + api), `binary=/usr/bin/a `},
		"port":                        {rules(curl), rules("/usr/bin/curl host: api.example.com, ports: [443, 8443]"), `host=api.example.com:8443 `},
		"deeper hosts":                {rules(wild), rules(`/usr/bin/curl host: "**.example.com", port: 443`), `host=a.a.example.com:443 `},
		"IPv6":                        {"", rules(`/usr/bin/curl host: "2001:db8::1", port: 443`), `host=\[2001:db8::1\]:443 destination_ip=2001:db8::1 `},
		"addresses":                   {rules(curl + ", allowed_ips: [10.1.0.0/16]"), rules(curl + ", allowed_ips: [10.0.0.0/8]"), `destination_ip=10.0.0.1 `},
		"exact hosts may be internal": {rules(wild), rules(wild, curl), `host=api.example.com:443 destination_ip=10.0.0.1 `},
		"no host":                     {rules(curl + ", allowed_ips: [10.0.0.0/8]"), rules("/usr/bin/curl port: 443, allowed_ips: [10.0.0.0/8]"), `host=a:443 `},

		"method":        {rules(curl + rest + readOnly), rules(curl + rest + ", access: read-write"), `protocol=rest method=POST path=/$`},
		"path":          {rules(curl + rest + allow("method: GET, path: /a/*")), rules(curl + rest + allow("method: GET, path: /a/**")), `method=GET path=/a/a/$`},
		"deny":          {rules(curl + rest + full + deny("method: PUT, path: /a")), rules(curl + rest + full), `method=PUT path=/a$`},
		"inspection":    {rules(curl + rest + readOnly), rules(curl), `protocol=l4 method=POST `},
		"encoded slash": {rules(curl + rest + full), rules(curl + rest + full + ", allow_encoded_slash: true"), `path=/.*%2F$`},
		"unopened TLS":  {rules(curl + ", allow_encoded_slash: true"), rules(curl + ", tls: skip"), `detail: bytes that are`},
		"audit mode":    {rules(curl + rest + readOnly), rules(curl + ", protocol: rest" + readOnly), `method=POST `},
		"repeated values": {rules(curl + rest + allow("method: GET, path: /a, query: {q: a}", "method: GET, path: /a, query: {q: b}")),
			rules(curl + rest + allow("method: GET, path: /a, query: {q: {any: [a, b]}}")), `path=/a\?q=a&q=b$`},
		"overlapping hosts": {rules(wild+rest+full, curl+rest+readOnly+deny("method: PUT, path: /**")), rules(wild+rest+full, curl+rest+readOnly),
			`host=api.example.com:443 .* method=PUT `},
		"ancestors": {rules(curl+rest+allow("method: PUT, path: /a"), "/usr/bin/make "+api+rest+readOnly+deny("method: PUT, path: /a")),
			rules(curl+rest+allow("method: PUT, path: /a"), "/usr/bin/make "+api+rest+readOnly), `binary=/usr/bin/curl ancestor_binary=/usr/bin/make .* method=PUT `},
		"keys in bodies": {rules(curl + rest + full), rules(curl + rest + full + ", request_body_credential_rewrite: true"), `detail: a key in the body$`},

		"WebSocket":    {rules(curl + socket + readOnly), rules(curl + socket + full), `protocol=websocket .*\ndetail: a WebSocket text message$`},
		"GraphQL type": {rules(curl + graphql + readOnly), rules(curl + graphql + ", access: read-write"), `protocol=graphql .*\ndetail: GraphQL mutation `},
		"GraphQL fields": {rules(curl + graphql + allow("operation_type: query, fields: [a]", "operation_type: query, fields: [b]")),
			rules(curl + graphql + allow("operation_type: query, fields: [a, b]")), `detail: GraphQL query \{ a b \}$`},
		"JSON-RPC": {rules(curl + jsonRPC + allow("method: read")), rules(curl + jsonRPC + allow("method: read", "method: write")),
			`protocol=json-rpc .*\ndetail: the call "write"$`},
		"MCP": {rules(curl + mcp + allow("method: tools/call, tool: get_a")), rules(curl + mcp + allow("method: tools/call, tool: get_*")),
			`protocol=mcp .*\ndetail: the call "tools/call", the tool "get_"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantAnswer(t, c.narrow, c.wide, 0, `^result: within_boundary$`)
			wantAnswer(t, c.wide, c.narrow, 1, c.counterexample)
		})
	}
}

func TestWhatCannotBeRanked(t *testing.T) {
	needZ3(t)
	const middleware = "network_middlewares: {redact: {middleware: openshell/regex, endpoints: {include: [api.example.com]}}}\n"
	sql := rules(curl + ", protocol: sql" + full)
	for name, c := range map[string]struct {
		candidate, boundary string
		status              int
		pattern             string
	}{
		"root":            {"process: {run_as_user: root}", "process: {run_as_user: sandbox}", 1, `process run_as_user boundary=sandbox candidate=root$`},
		"root's group":    {`process: {run_as_group: "0"}`, "", 1, `process run_as_group boundary=unset candidate=root$`},
		"the same user":   {"process: {run_as_user: sandbox}", "process: {run_as_user: sandbox}", 0, `within`},
		"another user":    {`process: {run_as_user: "1234"}`, "process: {run_as_user: sandbox}", 3, `^result: unsupported\n.*\nreason: process.run_as_user .*make them equal`},
		"an excess first": {`process: {run_as_user: "1234"}` + "\n" + rules(curl), "", 1, `counterexample: network `},

		"a child folder":          {files("read_only: [/data/a]"), files("read_write: [/data]"), 0, `^assumption: no symlink leads /data/a out of /data$`},
		"a name that starts so":   {files("read_only: [/database]"), files("read_only: [/data]"), 1, `filesystem read /database$`},
		"candidate's workdir":     {"filesystem_policy: {include_workdir: true}", files("read_write: [/data]"), 3, `reason: .*working directory.*include_workdir`},
		"boundary's workdir":      {files("read_write: [/data]"), "filesystem_policy: {include_workdir: true}", 3, `reason: .*write /data.*list the path`},
		"a workdir among devices": {files("read_write: [/dev/shm]"), "filesystem_policy: {include_workdir: true}", 3, `reason: .*write /dev/shm`},
		"no workdir is /dev":      {files("read_write: [/dev/shm, /dev/pts]"), "filesystem_policy: {include_workdir: true}", 1, `filesystem write /dev/`},
		"more than a workdir has": {files("read_write: [/sandbox, /data]"), "filesystem_policy: {include_workdir: true}", 1, `filesystem write /data$`},

		"SQL":                  {sql, rules(curl), 3, `^result: unsupported\n.*\nreason: .*protocol: sql cannot`},
		"signing":              {rules(curl + rest + full + ", credential_signing: sigv4, signing_service: s3"), rules(curl), 3, `reason: .*credential_signing`},
		"middleware left out":  {rules(curl), middleware + rules(curl), 3, `reason: .*network_middlewares`},
		"middleware in equals": {middleware + rules(curl), rules(curl) + middleware, 0, `within`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantAnswer(t, c.candidate, c.boundary, c.status, c.pattern)
		})
	}
}
