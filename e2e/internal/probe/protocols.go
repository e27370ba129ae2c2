package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
)

// callGRPC ADDRESS makes single calls and a two-way one on one connection, with $API_KEY.
func callGRPC(args []string) error {
	conn, err := grpc.NewClient(args[0], grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer "+os.Getenv("API_KEY"))
	health := healthv1.NewHealthClient(conn)
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	if err != nil {
		return err
	}
	for _, service := range []string{"", "absent"} {
		var trailer metadata.MD
		_, err := health.Check(ctx, &healthv1.HealthCheckRequest{Service: service}, grpc.Trailer(&trailer))
		fmt.Println("check", status.Code(err), trailer["seen"])
		_, err = health.List(ctx, &healthv1.HealthListRequest{})
		fmt.Println("list", status.Code(err))

		if err := stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}); err != nil {
			return err
		}
		reply, err := stream.Recv()
		if err != nil {
			return err
		}
		fmt.Println("stream", len(reply.GetListServicesResponse().GetService()))
	}
	_ = stream.CloseSend()
	_, err = stream.Recv()
	fmt.Println("end", err)
	return nil
}

// callWebSocket URL trades messages with an echo server each time a line comes on standard input.
func callWebSocket(args []string) error {
	ctx := context.Background()
	conn, _, err := websocket.Dial(ctx, args[0], nil) //nolint:bodyclose // the library does
	if err != nil {
		return err
	}
	conn.SetReadLimit(-1)
	echoes, closed := make(chan []byte), make(chan error, 1)
	go func() {
		for {
			_, data, err := conn.Read(ctx)
			if err != nil {
				closed <- err
				return
			}
			echoes <- data
		}
	}()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("traded") {
		for _, kind := range []websocket.MessageType{websocket.MessageText, websocket.MessageBinary} {
			fragments := []string{"small", strings.Repeat("large", 2<<20), "end"}
			writer, err := conn.Writer(ctx, kind)
			if err != nil {
				return err
			}
			for _, fragment := range fragments {
				fmt.Fprint(writer, fragment)
			}
			if writer.Close() != nil || !bytes.Equal(<-echoes, []byte(strings.Join(fragments, ""))) {
				return fmt.Errorf("a %v came back changed", kind)
			}
		}
		if err := conn.Ping(ctx); err != nil {
			return err
		}
	}
	if err := conn.Write(ctx, websocket.MessageText, []byte("bye")); err != nil {
		return err
	}
	fmt.Println("closed", int(websocket.CloseStatus(<-closed)))
	return nil
}

// callMCP URL TOOL... calls each tool in a session of its own, with the official SDK.
func callMCP(args []string) error {
	ctx := context.Background()
	for _, tool := range args[1:] {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "probe"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: args[0]}, nil)
		if err != nil {
			return err
		}
		tools, err := session.ListTools(ctx, nil)
		if err != nil {
			return err
		}
		if result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool}); err != nil {
			fmt.Println(tool, "refused")
		} else {
			fmt.Println(tool, "of", len(tools.Tools), "said", result.Content[0].(*mcp.TextContent).Text, "in", session.InitializeResult().ProtocolVersion)
		}
		session.Close()
	}
	return nil
}
