package allinone

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/peer"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/unixsock"
)

const maxReplyBytes = 16 << 20

// Apart is where a service runs that is not in this process.
type Apart struct {
	// Address is unix:PATH, or HOST:PORT together with TLS.
	Address string
	TLS     mtls.Files
}

// folders lists those through which a sandbox could reach the service.
func (a Apart) folders() (folders []string) {
	if socket, local := strings.CutPrefix(a.Address, "unix:"); local {
		return []string{filepath.Dir(socket)}
	} else if a.TLS.Key != "" {
		return []string{filepath.Dir(a.TLS.Key)}
	}
	return nil
}

// dial returns a connection whose calls fail at once while the service is away.
func (a Apart) dial(what, program string) (grpc.ClientConnInterface, func(), error) {
	return dialWith(program, func(ctx context.Context) (net.Conn, error) { return a.connect(ctx, what, program) })
}

func dialWith(program string, connect func(context.Context) (net.Conn, error)) (grpc.ClientConnInterface, func(), error) {
	conn, err := grpc.NewClient("passthrough:///"+program, grpc.WithTransportCredentials(insecure.NewCredentials()), telemetry.DialOption(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return connect(ctx) }))
	return conn, func() { conn.Close() }, err
}

// connect hands nothing to a socket that someone else has planted.
func (a Apart) connect(ctx context.Context, what, program string) (net.Conn, error) {
	socket, local := strings.CutPrefix(a.Address, "unix:")
	if !local {
		host, _, _ := net.SplitHostPort(a.Address)
		config, err := a.TLS.Client(host)
		if err != nil {
			return nil, err
		}
		conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", a.Address)
		if err != nil {
			return nil, fmt.Errorf("%s does not answer at %s (%w); start %s, or check the certificates", what, a.Address, err, program)
		}
		return conn, nil
	}
	conn, err := unixsock.Dial(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer at %s; start %s", what, socket, program)
	}
	if err := peer.CheckOwner(conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%s is not served by your own %s: %w", socket, program, err)
	}
	return conn, nil
}

// embed serves a service in this process, and closes it when it is stopped.
func embed(service io.Closer, register func(grpc.ServiceRegistrar)) (grpc.ClientConnInterface, func(), error) {
	conn, stop, err := inproc.Serve(register)
	if err != nil {
		return nil, nil, errors.Join(err, service.Close())
	}
	return conn, func() {
		stop()
		service.Close()
	}, nil
}
