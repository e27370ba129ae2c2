package allinone

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/internal/home"
	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/peer"
	"github.com/openshell/openshell/internal/unixsock"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

// openCredentialStore dials the one at socket or, if that is empty, starts one in this process.
func openCredentialStore(dirs home.Dirs, socket string) (grpc.ClientConnInterface, func(), error) {
	if socket != "" {
		conn, err := grpc.NewClient("passthrough:///credstore", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second}),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dialCredentialStore(ctx, socket) }))
		return conn, func() { conn.Close() }, err
	}
	service, err := credstore.New(filepath.Join(dirs.State, "credstore"), os.Getenv)
	if err != nil {
		return nil, nil, err
	}
	conn, stop, err := inproc.Serve(func(registrar grpc.ServiceRegistrar) {
		credstorev1.RegisterCredentialStoreServiceServer(registrar, service)
	})
	if err != nil {
		return nil, nil, errors.Join(err, service.Close())
	}
	return conn, func() {
		stop()
		service.Close()
	}, nil
}

// dialCredentialStore hands no secret to a socket that someone else has planted.
func dialCredentialStore(ctx context.Context, socket string) (net.Conn, error) {
	conn, err := unixsock.Dial(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("the credential store does not answer at %s; start openshell-credstore", socket)
	}
	if err := peer.CheckOwner(conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%s is not served by your own openshell-credstore: %w", socket, err)
	}
	return conn, nil
}
