package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
)

func TestW07GRPCWithRulesAndKeysOnEachStream(t *testing.T) {
	w := newWorld(t)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		_ = grpc.SetTrailer(ctx, metadata.Pairs("seen", metadata.ValueFromIncomingContext(ctx, "authorization")[0]))
		return handle(ctx, request)
	}))
	healthv1.RegisterHealthServer(server, health.NewServer())
	reflection.RegisterV1(server)
	seen := w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+markedKey {
			t.Errorf("%s came without the key", r.URL.Path)
		}
		server.ServeHTTP(rw, r)
	})
	w.provide(profile(inAuthorization, writeAPI+", deny_rules: [{method: POST, path: /grpc.health.v1.Health/List}]"))
	const round = " [Bearer **************************]\nlist PermissionDenied\nstream 2\n"
	w.sandbox("", "--provider", "api").exec("/tools/probe", "grpc", api+":443").prints("check OK" + round + "check NotFound" + round + "end EOF")
	seen.lack(t, "POST /grpc.health.v1.Health/List")
}

func TestW07HTTP2ClientReachesAnHTTP1Server(t *testing.T) {
	w := newWorld(t)
	certificate, err := w.Network.CA.Issue(api)
	check(t, err)
	listener, err := w.Network.Listen(api, 443)
	check(t, err)
	go http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}), //nolint:errcheck // it ends with the network
		http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, r.Proto) }))
	w.sandbox(rules(anyBinary, readAPI)).exec(need(t, "node"), "-e", `
const session = http2.connect("`+apiURL+`");
session.request({":path": "/"}).on("end", () => session.close()).pipe(process.stdout)`).prints("HTTP/1.1")
}

func TestW09WebSocket(t *testing.T) {
	w := newWorld(t)
	w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(rw, r, nil)
		if err != nil {
			return
		}
		conn.SetReadLimit(-1)
		for {
			kind, data, err := conn.Read(w.ctx)
			if err != nil || string(data) == "bye" || conn.Write(w.ctx, kind, data) != nil {
				_ = conn.Close(4321, "bye")
				return
			}
		}
	})
	const socket = "host: " + api + ", port: 443, protocol: websocket, enforcement: enforce, access: read-write, allow_uninspected_credentials: true"
	w.provide(profile(inAuthorization, socket))
	for name, flags := range map[string][]string{"plain": nil, "masked": {"--provider", "api"}} {
		box := w.sandbox(rules(anyBinary, socket), append(flags, "--name", name)...)
		bot := w.start(box.execArgs("/tools/probe", "websocket", "wss://"+api)...)
		for i := range 2 {
			bot.send("")
			bot.expect("traded")
			box.setPolicy(rules(anyBinary, socket, fmt.Sprint("host: other.example.com, port: ", i+1))).ok()
		}
		bot.stdin.Close()
		bot.expect("closed 4321")
		box.logs().says("NET:OTHER [INFO] ALLOWED", "engine:l7-websocket")
	}
}

func TestGraphQLAndJSONRPC(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	const endpoint = "host: " + api + ", port: 443, enforcement: enforce, "
	box := w.sandbox(rules(anyBinary,
		endpoint+"path: /graphql, protocol: graphql, access: read-write, deny_rules: [{operation_type: mutation, fields: [drop]}]",
		endpoint+"path: /rpc, protocol: json-rpc, rules: [{allow: {method: read}}]"))
	for _, c := range [][3]string{
		{"/graphql", `{"query": "mutation { add }"}`, "hello"},
		{"/graphql", `{"query": "mutation { ...F } fragment F on Mutation { add: drop }"}`, "blocked by endpoint policy"},
		{"/graphql", `{"query": "{ a }", "query": "mutation { drop }"}`, "duplicate key"},
		{"/rpc", `[{"jsonrpc": "2.0", "method": "read"}]`, "hello"},
		{"/rpc", `[{"jsonrpc": "2.0", "method": "read"}, {"jsonrpc": "2.0", "method": "write"}]`, "not permitted by policy"},
	} {
		box.curl("-H", "Content-Type: application/json", "-d", c[1], apiURL+c[0]).says(c[2])
	}
	seen.are(t, "POST /graphql", "POST /rpc")
	box.logs().says("engine:l7-graphql", "engine:l7-jsonrpc")
}

func TestMCPWithTheOfficialSDK(t *testing.T) {
	for version, options := range map[string]string{"2025-11-25": "", "2026-07-28": `versions: ["2026-07-28"], `} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t)
			server, called := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil), &arrivals{}
			for _, name := range []string{"read_file", "delete_file"} {
				mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
					called.add(name)
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, nil
				})
			}
			w.serve(api, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: options != ""}).ServeHTTP)
			box := w.sandbox(rules(anyBinary, "host: "+api+", port: 443, path: /mcp, protocol: mcp, enforcement: enforce, "+
				"mcp: {"+options+"allow_all_known_mcp_methods: true}, rules: [{allow: {tool: read_*}}]"))
			box.exec("/tools/probe", "mcp", apiURL+"/mcp", "read_file", "delete_file").prints("read_file of 2 said done in " + version + "\ndelete_file refused")
			called.are(t, "read_file")
			box.logs().matches(`DENIED .*engine:l7-mcp.*MCP tool "delete_file" not permitted`).omits("DENIED DELETE", "DENIED GET")
		})
	}
}
