package allinone

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/health" // turns on the client's health checks
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/pki"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

const (
	maxReplyBytes = 16 << 20
	// failover puts a call that one replica drops or refuses to the next. Every call of these services may be repeated, given [confirmCreation].
	failover = `"loadBalancingConfig": [{"round_robin": {}}], "methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 4, "initialBackoff": "0.02s", "maxBackoff": "0.2s", "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}}]`
	// onlyReady passes over a replica that stands by.
	onlyReady = `"healthCheckConfig": {"serviceName": ""}`
)

// liveness drops a frozen or unreachable replica after 15 seconds. gRPC allows no shorter interval.
var liveness = grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second, PermitWithoutStream: true})

// Apart is where a service runs that is not in this process.
type Apart struct {
	// Address is unix:PATH, or HOST:PORT together with TLS. Commas separate those of replicas.
	Address string
	TLS     mtls.Files
}

// OnTCP reports whether any of the addresses needs TLS.
func (a Apart) OnTCP() bool {
	addresses, _ := directory.ParseAddresses(a.Address) // dial reports a bad one
	return slices.ContainsFunc(addresses, func(address directory.Address) bool { return address.Socket == "" })
}

// folders lists those through which a sandbox could reach the service.
func (a Apart) folders() []string {
	addresses, _ := directory.ParseAddresses(a.Address)
	return foldersOf(addresses, a.TLS.Key)
}

func foldersOf(addresses []directory.Address, secrets ...string) (folders []string) {
	for _, address := range addresses {
		secrets = append(secrets, address.Socket)
	}
	for _, path := range secrets {
		if path != "" {
			folders = append(folders, pki.PrivateFolder(path))
		}
	}
	return folders
}

// dial returns a connection whose calls fail at once while the service is away.
func (a Apart) dial(service, what, program string, logger *slog.Logger) (grpc.ClientConnInterface, func(), error) {
	addresses, err := directory.ParseAddresses(a.Address)
	if err != nil {
		return nil, nil, err
	}
	options := []grpc.DialOption{grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)), grpc.WithIdleTimeout(0)}
	// A driver has no replicas, and one written by others may take pings for abuse.
	if replicated := a.OnTCP() || len(addresses) > 1; replicated && service == mtls.Audit {
		options = append(options, liveness, grpc.WithDefaultServiceConfig("{"+failover+","+onlyReady+"}"), grpc.WithUnaryInterceptor(a.explainStandby))
	} else if replicated && service == mtls.Credstore {
		options = append(options, liveness, grpc.WithDefaultServiceConfig("{"+failover+"}"), grpc.WithUnaryInterceptor(confirmCreation))
	}
	replicas := &directory.Directory{Service: service, What: what, Program: program, Addresses: addresses, TLS: a.TLS, Logger: logger}
	conn, err := replicas.NewClient(options...)
	return conn, func() { conn.Close() }, err
}

func (a Apart) explainStandby(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if status.Code(err) == codes.Unavailable && strings.Contains(err.Error(), "NOT_SERVING") {
		return status.Errorf(codes.Unavailable, "no audit service at %s is writing the trail just now; check its database, and see its log", a.Address)
	}
	return err
}

// confirmCreation accepts a secret that is there with the same value: an attempt whose answer was lost has stored it.
func confirmCreation(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	wanted, creates := request.(*credstorev1.CreateSecretRequest)
	if !creates || status.Code(err) != codes.AlreadyExists {
		return err
	}
	stored, unread := credstorev1.NewCredentialStoreServiceClient(conn).GetSecret(ctx, &credstorev1.GetSecretRequest{Name: wanted.GetName()})
	if unread != nil || bytes.Equal(stored.GetValue(), wanted.GetValue()) {
		return unread
	}
	return err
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
