// Package inproc joins two services of one process by gRPC over an in-memory pipe, so
// that they meet through the same contract as when they run apart.
package inproc

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/openshell/openshell/internal/telemetry"
)

const (
	pipeBytes = 256 << 10
	// maxMessageBytes is above what any outer listener accepts, so what came in can be passed on.
	maxMessageBytes = 16 << 20
	// streamWorkers spare each call the growing of a stack, and limit nothing.
	streamWorkers = 2
)

// Serve starts a server with the services that register adds and returns a connection to
// it. Calling stop ends both, and returns once every handler has.
func Serve(register func(grpc.ServiceRegistrar)) (conn *grpc.ClientConn, stop func(), err error) {
	pipe := bufconn.Listen(pipeBytes)
	conn, err = grpc.NewClient("passthrough:///inproc",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithDisableServiceConfig(), grpc.WithIdleTimeout(0), telemetry.DialOption(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)))
	if err != nil {
		return nil, nil, err
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxMessageBytes), grpc.WaitForHandlers(true), grpc.NumStreamWorkers(streamWorkers), telemetry.ServerOption())
	register(server)
	var serving sync.WaitGroup
	// The pipe fails only by being closed.
	serving.Go(func() { _ = server.Serve(pipe) })
	conn.Connect()
	return conn, func() {
		conn.Close()
		server.Stop()
		serving.Wait()
	}, nil
}
