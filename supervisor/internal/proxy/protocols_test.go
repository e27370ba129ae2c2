package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

func (r *rig) postJSON(body string, fields ...string) string {
	r.t.Helper()
	return r.ask(r.dial(80), fmt.Sprintf("POST /rpc%sContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s", headers, strings.Join(fields, ""), len(body), body))
}

func echoBody(w http.ResponseWriter, request *http.Request) { _, _ = io.Copy(w, request.Body) }

func TestGraphQLBodyIsJudgedThenForwardedWhole(t *testing.T) {
	r := newRig(t, "protocol: graphql, enforcement: enforce, access: read-only, graphql_max_body_bytes: 100", echoBody)
	equal(t, r.postJSON(`{"query": "{a}"}`), `200 {"query": "{a}"}`)
	contains(t, r.postJSON(`[{"query": "{a}"}, {"query": "mutation{b}"}]`), "403", "GraphQL operation not permitted by policy")
	contains(t, r.postJSON(`{"query": "{a}"}`+strings.Repeat(" ", 100)), "403", "larger than 100 bytes")
	// The server would get this without its type, and so could read it another way.
	contains(t, r.postJSON(`{"query": "{a}", "x": "&query=mutation{b}&"}`, "Connection: Content-Type\r\n"), "403", "Content-Type")
	contains(t, r.postJSON(`{"query": "{a}"}`, "X-HTTP-Method-Override: DELETE\r\n"), "403", "method override")
	equal(t, r.arrived(), "POST example.com/rpc")
	contains(t, r.log(), "l7-graphql")
}

func TestAuditModeStillRefusesWhatItCannotRead(t *testing.T) {
	r := newRig(t, "protocol: json-rpc, rules: [{allow: {method: read}}]", nil)
	equal(t, r.postJSON(`{"jsonrpc": "2.0", "method": "drop"}`), "200 ")
	contains(t, r.postJSON(`{"jsonrpc": "2.0", "method": "read", "method": "drop"}`), "400", "invalid_jsonrpc_request")
	contains(t, r.log(), "VERDICT_AUDITED")
}

func TestForgedAuthorityOnOneStream(t *testing.T) {
	r := newRig(t, readOnly, nil)
	client := r.client(true)
	for _, c := range []struct {
		authority string
		status    int
	}{{host, 200}, {"other.test", 403}, {host, 200}} {
		request, _ := http.NewRequest(http.MethodGet, "https://"+host+"/", nil)
		request.Host = c.authority
		response, err := client.Do(request)
		r.check(err)
		response.Body.Close()
		equal(t, response.StatusCode, c.status)
	}
	equal(t, r.arrived(), "GET example.com/, GET example.com/")
}

// socketRig's server answers each message with what it saw, after a prefix that a test can compare.
func socketRig(t *testing.T, endpoint string) (r *rig, say func(websocket.MessageType, string) string) {
	r = newRig(t, endpoint, func(w http.ResponseWriter, request *http.Request) {
		conn, err := websocket.Accept(w, request, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		for err == nil {
			var kind websocket.MessageType
			var data []byte
			if kind, data, err = conn.Read(t.Context()); err == nil {
				err = conn.Write(t.Context(), kind, fmt.Appendf(nil, "%v %s", strings.Contains(string(data), realKey), data))
			}
		}
		if conn != nil {
			_ = conn.CloseNow()
		}
	}).withKey()
	var conn *websocket.Conn
	return r, func(kind websocket.MessageType, text string) string {
		if conn == nil {
			var err error
			conn, _, err = websocket.Dial(t.Context(), "wss://"+host+"/v1/socket", //nolint:bodyclose // the library does
				&websocket.DialOptions{HTTPClient: r.client(false), CompressionMode: websocket.CompressionContextTakeover})
			r.check(err)
		}
		r.check(conn.Write(t.Context(), kind, []byte(text)))
		_, reply, err := conn.Read(t.Context())
		if err != nil {
			_, conn = conn.CloseNow(), nil
			return fmt.Sprint("closed ", int(websocket.CloseStatus(err)))
		}
		return string(reply)
	}
}

func TestWebSocketMessagesMeetThePolicyInForce(t *testing.T) {
	const socket = "protocol: websocket, enforcement: enforce, "
	r, say := socketRig(t, socket+"access: read-write")
	equal(t, say(websocket.MessageText, placeholder), "false "+placeholder)

	r.load(socket + "access: read-write, websocket_credential_rewrite: true")
	equal(t, say(websocket.MessageText, placeholder), "true "+blanked)
	equal(t, say(websocket.MessageText, placeholder+"2"), "closed 1008")

	equal(t, say(websocket.MessageBinary, "a"), "closed 1008")
	r.load(socket + "access: read-write, allow_uninspected_credentials: true")
	equal(t, say(websocket.MessageBinary, placeholder), "false "+placeholder)
	r.load(socket + "access: read-only")
	equal(t, say(websocket.MessageText, "hunter2"), "closed 1008")
	contains(t, r.log(), "l7-websocket", "WEBSOCKET_TEXT /v1/socket not permitted")
	equal(t, strings.Contains(r.log(), "hunter2"), false)
}

func TestGraphQLOverWebSocket(t *testing.T) {
	_, say := socketRig(t, "protocol: websocket, enforcement: enforce, rules: [{allow: {method: GET, path: /**}}, {allow: {operation_type: subscription}}]")
	const subscribe = `{"type": "subscribe", "payload": {"query": "%s{a}"}}`
	contains(t, say(websocket.MessageText, `{"type": "connection_init"}`), "connection_init")
	contains(t, say(websocket.MessageText, fmt.Sprintf(subscribe, "subscription")), "subscription")
	equal(t, say(websocket.MessageText, fmt.Sprintf(subscribe, "mutation")), "closed 1008")
	equal(t, say(websocket.MessageBinary, fmt.Sprintf(subscribe, "mutation")), "closed 1008")
}

func TestMCPStreamReadsNothingElse(t *testing.T) {
	r := newRig(t, "protocol: mcp, enforcement: enforce, rules: [{allow: {method: ping}}]", func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/mcp" {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		fmt.Fprint(w, "content")
	})
	const listening = headers + "Accept: text/event-stream\r\nMCP-Protocol-Version: 2025-11-25\r\n\r\n"
	equal(t, r.ask(r.dial(80), "GET /mcp"+listening), "200 content")
	contains(t, r.ask(r.dial(80), "GET /admin"+listening), "403", "only for an event stream")
}
