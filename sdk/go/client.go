// Package openshell is the Go client of an OpenShell gateway.
//
// A [Client] holds one typed gRPC client per service, and adds what takes more
// than one call: waiting ([Client.WaitForPhase]), paging ([Client.AllSandboxes])
// and running programs ([Client.Exec]). Every failed call returns an [*Error].
//
// It starts no gateway: run `openshell gateway start`, which prints the address.
package openshell

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxMessage leaves room for a reply that holds two policy files of 4 MiB each.
const maxMessage = 16 << 20

// A gateway restarts in well under gRPC's default first pause of one second, and
// a dialer may need longer than its default 20 s to start one.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
	MinConnectTimeout: time.Minute,
}

// Client is safe for concurrent use.
type Client struct {
	Gateway    gatewayv1.GatewayServiceClient
	Sandboxes  gatewayv1.SandboxServiceClient
	Policies   gatewayv1.PolicyServiceClient
	Settings   gatewayv1.SettingsServiceClient
	Profiles   gatewayv1.ProfileServiceClient
	Providers  gatewayv1.ProviderServiceClient
	Proposals  gatewayv1.ProposalServiceClient
	Trail      gatewayv1.TrailServiceClient
	Workspaces gatewayv1.WorkspaceServiceClient
	Tokens     gatewayv1.TokenServiceClient
	Quotas     gatewayv1.QuotaServiceClient

	conn *grpc.ClientConn
	// gRPC keeps only the text of a dialer's error, wrapped in its own.
	dialError atomic.Pointer[error]
}

// An Option changes how [New] connects.
type Option func(*options)

type options struct {
	dial func(context.Context) (net.Conn, error)
}

// WithDialer makes the client get its connections from dial. They are used as they
// are, so dial answers for their privacy and for who is at the other end.
func WithDialer(dial func(context.Context) (net.Conn, error)) Option {
	return func(o *options) { o.dial = dial }
}

// New returns a client of the gateway at address, which has the form
// unix:///path/to/gateway.sock. It connects on first use, and again after a break.
func New(address string, with ...Option) (*Client, error) {
	socket, ok := strings.CutPrefix(address, "unix://")
	if !ok {
		return nil, fmt.Errorf("gateway address %q is not supported; use unix:///path/to/gateway.sock", address)
	}
	chosen := options{dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	for _, option := range with {
		option(&chosen)
	}

	c := new(Client)
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := chosen.dial(ctx)
			c.dialError.Store(&err)
			return conn, err
		}),
		grpc.WithConnectParams(reconnect),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithUnaryInterceptor(c.typeUnaryErrors),
		grpc.WithStreamInterceptor(c.typeStreamErrors),
	)
	if err != nil {
		return nil, err
	}
	c.conn = conn
	c.Gateway = gatewayv1.NewGatewayServiceClient(conn)
	c.Sandboxes = gatewayv1.NewSandboxServiceClient(conn)
	c.Policies = gatewayv1.NewPolicyServiceClient(conn)
	c.Settings = gatewayv1.NewSettingsServiceClient(conn)
	c.Profiles = gatewayv1.NewProfileServiceClient(conn)
	c.Providers = gatewayv1.NewProviderServiceClient(conn)
	c.Proposals = gatewayv1.NewProposalServiceClient(conn)
	c.Trail = gatewayv1.NewTrailServiceClient(conn)
	c.Workspaces = gatewayv1.NewWorkspaceServiceClient(conn)
	c.Tokens = gatewayv1.NewTokenServiceClient(conn)
	c.Quotas = gatewayv1.NewQuotaServiceClient(conn)
	return c, nil
}

// Close ends every call and the connection.
func (c *Client) Close() error { return c.conn.Close() }
