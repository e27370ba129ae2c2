package payload

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

func post(body string, fields ...string) Request {
	header := http.Header{"Content-Type": {"application/json"}}
	for pair := range slices.Chunk(fields, 2) {
		header.Set(pair[0], pair[1])
	}
	return Request{Method: "POST", Header: header, Body: []byte(body)}
}

func withQuery(r Request, query string) Request {
	r.Query = query
	return r
}

func describe(m *gate.Message) string {
	if m.Unreadable != "" {
		return "refused: " + m.Unreadable
	}
	return fmt.Sprint(m.Operations, m.Calls)
}

type example struct {
	request Request
	want    string
}

func run(t *testing.T, protocol policy.Protocol, examples map[string]example) {
	for name, e := range examples {
		if got := describe(Read(protocol, e.request)); !strings.Contains(got, e.want) {
			t.Errorf("%s: got %s, want %s", name, got, e.want)
		}
	}
}

func TestGraphQL(t *testing.T) {
	run(t, policy.GraphQL, map[string]example{
		"shorthand": {post(`{"query": "{a{b} c}"}`), "[{query  [a c] }]"},
		"alias":     {post(`{"query": "mutation M{safe: drop}"}`), "[{mutation M [drop] }]"},
		"fragments": {post(`{"query": "{...F ...on Query{b @skip(if:true)}} fragment F on Query{a ...F}"}`), "[{query  [a b] }]"},
		"selected":  {post(`{"query": "query A{a} mutation B{b}", "operationName": "B"}`), "[{mutation B [b] }]"},
		"batch":     {post(`[{"query": "{a}"}, {"query": "mutation{b}"}]`), "[{query  [a] } {mutation  [b] }]"},
		"GET":       {Request{Method: "GET", Query: "query=mutation%7Ba%7D&x=1"}, "[{mutation  [a] }]"},
		"raw":       {post("{a}", "Content-Type", "application/graphql"), "[{query  [a] }]"},
		"curl -d":   {post(`{"query": "{a}"}`, "Content-Type", "application/x-www-form-urlencoded"), "[{query  [a] }]"},
		"hash only": {post(`{"extensions": {"persistedQuery": {"sha256Hash": "h"}}}`), "[{  [] h}]"},
		"id too":    {post(`{"query": "{a}", "documentId": "d"}`), "[{  [] d} {query  [a] }]"},

		"unselected":       {post(`{"query": "query A{a} mutation B{b}"}`), "refused: operationName"},
		"two of one name":  {post(`{"query": "query A{a} mutation A{b}", "operationName": "A"}`), "refused: operationName"},
		"two fragments":    {post(`{"query": "{...F} fragment F on Q{a} fragment F on Q{b}"}`), "refused: its document defines"},
		"duplicate key":    {post(`{"query": "{a}", "\u0071uery": "mutation{b}"}`), "refused: its JSON has a duplicate"},
		"other case":       {post(`{"query": "{a}", "QUERY": "mutation{b}"}`), "refused: its JSON has another spelling"},
		"URL and body":     {withQuery(post(`{"query": "{a}"}`), "query=mutation%7Bb%7D"), "refused: it names an operation both"},
		"twice in the URL": {Request{Method: "GET", Query: "query=%7Ba%7D&query=mutation%7Bb%7D"}, "refused: its URL repeats"},
		"also a form":      {post(`{"query": "{a}", "x": "&query=mutation{b}&"}`, "Content-Type", "application/x-www-form-urlencoded"), "refused: its body must be sent as"},
		"compressed":       {post(`{"query": "{a}"}`, "Content-Encoding", "gzip"), "refused: an encoded body"},
		"other charset":    {post(`{"query": "{a}"}`, "Content-Type", "application/json; charset=utf-7"), "refused: its charset"},
		"trailing value":   {post(`{"query": "{a}"}{"query": "mutation{b}"}`), "refused: it is not valid JSON"},
		"odd comment":      {post(`{"query": "{a #\u2028 b\n}"}`), "refused: its document has both"},
		"wide JSON":        {post("[" + strings.Repeat("0,", maxValues) + "0]"), "refused: its JSON has more than"},
		"deep JSON":        {post(strings.Repeat("[", 10_000)), "refused: its JSON is nested"},
		"deep document":    {post(`{"query": "` + strings.Repeat("{a", 30_000) + `"}`), "refused: its document is not valid"},
	})
}

func TestJSONRPCAndMCP(t *testing.T) {
	const call = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read"%s}}`
	run(t, policy.MCP, map[string]example{
		"call":     {post(fmt.Sprintf(call, "")), "[{tools/call read}]"},
		"response": {post(`{"jsonrpc": "2.0", "id": 1, "result": {}}`), "[{ }]"},
		"stream":   {Request{Method: "GET", Header: http.Header{"Accept": {"text/event-stream"}}}, "[] []"},

		"plain GET":      {Request{Method: "GET"}, "refused: its method"},
		"two names":      {post(fmt.Sprintf(call, `, "Name": "drop"`)), "refused: its JSON has another spelling"},
		"header differs": {post(fmt.Sprintf(call, ""), "Mcp-Name", "drop"), "refused: its Mcp-Method"},
		"call as result": {post(`{"jsonrpc": "2.0", "result": 1, "method": "drop"}`), "refused: each frame needs either"},
		"hidden method":  {post(`{"jsonrpc": "2.0", "result": 1, "Method": "drop"}`), "refused: its JSON has another spelling"},
		"in the URL":     {withQuery(post(fmt.Sprintf(call, "")), "method=drop"), "refused: it names a call both"},
		"empty batch":    {post(`[]`), "refused: its batch is empty"},
	})
}

func TestGraphQLSocket(t *testing.T) {
	for text, want := range map[string]string{
		`{"type": "connection_init"}`: "[] []",
		`{"type": "subscribe", "id": "1", "payload": {"query": "subscription{a}"}}`: "[{subscription  [a] }]",
		`{"query": "mutation{a}"}`: "refused",
	} {
		if got := describe(ReadGraphQLSocket([]byte(text))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestRootFieldsAreFoundHoweverTheyAreWrapped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SliceOfN(rapid.StringMatching(`[a-c]{1,2}`), 1, 5).Draw(t, "fields")
		var selections, fragments string
		for i, field := range fields {
			for depth, wrap := range rapid.SliceOfN(rapid.IntRange(0, 1), 0, 3).Draw(t, "wraps") {
				if depth == 0 {
					field = "alias: " + field + "{inner}"
				}
				if name := fmt.Sprintf("F%d_%d", i, depth); wrap == 0 {
					fragments, field = fragments+" fragment "+name+" on Q{"+field+"}", "..."+name
				} else {
					field = "... on Q{" + field + "}"
				}
			}
			selections += " " + field
		}
		if op, err := selectOperation("{"+selections+"}"+fragments, ""); err != nil || !slices.Equal(op.Fields, fields) {
			t.Fatalf("got %v, %v", op.Fields, err)
		}
	})
}

// A server on Go's lenient decoder must read what we read.
func FuzzCall(f *testing.F) {
	f.Add(`{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "a"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		m := Read(policy.MCP, post(body))
		var server struct {
			Method string
			Params struct{ Name string }
		}
		if m.Unreadable != "" || m.Batch || json.Unmarshal([]byte(body), &server) != nil {
			return
		}
		if call := m.Calls[0]; call.Method != server.Method || call.Method == "tools/call" && call.Tool != server.Params.Name {
			t.Fatalf("we read %+v and the server %+v", call, server)
		}
	})
}

func FuzzGraphQL(f *testing.F) {
	f.Add(`{"query": "mutation M{...F} fragment F on Q{a}"}`, "x=1")
	f.Fuzz(func(t *testing.T, body, query string) {
		for _, r := range []Request{withQuery(post(body), query), {Method: "GET", Query: query}} {
			if m := Read(policy.GraphQL, r); (m.Unreadable == "") == (len(m.Operations) == 0) {
				t.Fatalf("neither refused nor read: %+v", m)
			}
		}
		if m := ReadGraphQLSocket([]byte(body)); m.Unreadable == "" && !json.Valid([]byte(body)) {
			t.Fatalf("read from what is not JSON: %+v", m)
		}
	})
}
