package proverpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	_ "google.golang.org/grpc/health" // turns on the client's health checks

	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/mtls"
)

const (
	// defaultAttemptLimit is a replica's default time for a check, and a little for its queue.
	defaultAttemptLimit = 12 * time.Second

	serviceConfig = `{"loadBalancingConfig": [{"` + balancerName + `": {}}], "healthCheckConfig": {"serviceName": ""}}`
)

// Address is where one replica is, or several.
type Address = directory.Address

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
		return errors.New("a prover at HOST:PORT needs mutual TLS; give --service-cert, --service-key and --service-ca, or --prover-tls-cert, --prover-tls-key and --prover-tls-ca")
	case needsTLS:
		return r.TLS.Suit(mtls.Gateway)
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
	r := &remote{Replicas: replicas, directory: &directory.Directory{
		Service: mtls.Prover, What: "a prover", Program: "openshell-prover", Addresses: replicas.Addresses, TLS: replicas.TLS, DNS: replicas.Resolver, Refresh: replicas.Refresh, Logger: logger,
	}}
	var err error
	r.conn, err = r.directory.NewClient(grpc.WithDefaultServiceConfig(serviceConfig), liveness)
	if err != nil {
		return nil, err
	}
	return &Pool{r, logger}, nil
}

type remote struct {
	Replicas
	directory *directory.Directory
	conn      *grpc.ClientConn
}

func (r *remote) attempt(ctx context.Context, c *call) error {
	if r.conn.GetState() == connectivity.TransientFailure {
		// A replica that has just come back is then there for the next attempt.
		r.conn.ResetConnectBackoff()
	}
	// The last replica gets all the time that is left. Before the first look-up, their number is unknown.
	if known := r.directory.Known(); known == 0 || len(c.tried)+1 < known {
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
