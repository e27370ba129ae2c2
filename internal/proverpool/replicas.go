package proverpool

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health" // turns on the client's health checks

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/peer"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/unixsock"
)

const (
	// defaultAttemptLimit is a replica's default time for a check, and a little for its queue.
	defaultAttemptLimit = 12 * time.Second
	defaultRefresh      = 10 * time.Second

	serviceConfig = `{"loadBalancingConfig": [{"` + balancerName + `": {}}], "healthCheckConfig": {"serviceName": ""}}`
)

var reconnection = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 5 * time.Second},
	MinConnectTimeout: 5 * time.Second,
}

// Replicas says where provers run apart from the gateway.
type Replicas struct {
	Addresses []Address
	// TLS is needed for every address that is not a Unix socket.
	TLS mtls.Files

	// The rest is optional. AttemptLimit is how long one replica may take while another is untried.
	AttemptLimit time.Duration
	// Resolver looks names up, and again after each Refresh.
	Resolver *net.Resolver
	Refresh  time.Duration
}

// Validate fails unless the TLS files suit the addresses, and can be loaded.
func (r Replicas) Validate() error {
	switch needsTLS := slices.ContainsFunc(r.Addresses, func(a Address) bool { return a.Socket == "" }); {
	case needsTLS && !r.TLS.Complete():
		return errors.New("a prover at HOST:PORT needs mutual TLS; give --prover-tls-cert, --prover-tls-key and --prover-tls-ca")
	case needsTLS:
		_, err := r.TLS.Client("")
		return err
	case r.TLS != mtls.Files{}:
		return errors.New("the --prover-tls files are for a prover at HOST:PORT; give --prover-address one, or drop them")
	}
	return nil
}

// Dial returns a pool that takes the healthy replicas in turn.
func Dial(replicas Replicas, logger *slog.Logger) (*Pool, error) {
	if err := replicas.Validate(); err != nil {
		return nil, err
	}
	r := &remote{Replicas: replicas, directory: &directory{
		addresses: replicas.Addresses, dns: replicas.Resolver, refresh: cmp.Or(replicas.Refresh, defaultRefresh), logger: logger,
	}}
	var err error
	// The dialer authenticates, since one pool can hold both sockets and hosts.
	r.conn, err = grpc.NewClient(scheme+":///provers", grpc.WithResolvers(r.directory), grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithContextDialer(r.dial), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(reconnection), liveness, telemetry.DialOption())
	if err != nil {
		return nil, err
	}
	return &Pool{r, logger}, nil
}

type remote struct {
	Replicas
	directory *directory
	conn      *grpc.ClientConn
}

func (r *remote) attempt(ctx context.Context, c *call) error {
	if r.conn.GetState() == connectivity.TransientFailure {
		// A replica that has just come back is then there for the next attempt.
		r.conn.ResetConnectBackoff()
	}
	// The last replica gets all the time that is left. Before the first look-up, their number is unknown.
	if known := int(r.directory.known.Load()); known == 0 || len(c.tried)+1 < known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cmp.Or(r.AttemptLimit, defaultAttemptLimit))
		defer cancel()
	}
	return c.invoke(context.WithValue(ctx, callKey{}, c), r.conn)
}

func (r *remote) explain(cause string) string {
	if strings.Contains(cause, "NOT_SERVING") {
		return fmt.Sprintf("no prover at %v is serving: it is stopping, or cannot load Z3; install libz3 there (Debian and Ubuntu: libz3-4), or see its log", r.Addresses)
	}
	return fmt.Sprintf("no prover answers at %v (%s); start `openshell-prover serve` there, or correct the gateway's --prover options", r.Addresses, cause)
}

func (r *remote) close() { r.conn.Close() }

// dial takes a replica's name as [directory] writes it.
func (r *remote) dial(ctx context.Context, replica string) (net.Conn, error) {
	if socket, ok := strings.CutPrefix(replica, "unix:"); ok {
		return dialSocket(ctx, socket)
	}
	host, address, _ := strings.Cut(replica, "@")
	config, err := r.TLS.Client(host)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
}

// dialSocket takes no verdict from a socket that someone else has planted.
func dialSocket(ctx context.Context, socket string) (net.Conn, error) {
	conn, err := unixsock.Dial(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	if err := peer.CheckOwner(conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%s is not served by your own openshell-prover: %w", socket, err)
	}
	return conn, nil
}
