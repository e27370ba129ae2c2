package credstore

import (
	"context"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

// Serve runs the store apart from the gateway until ctx ends, with its files and its
// socket in dir. It serves only this user, outside any sandbox.
func Serve(ctx context.Context, dir string, getenv func(string) string, listening func(socket string)) error {
	service, err := New(dir, getenv)
	if err != nil {
		return err
	}
	defer service.Close()
	listener, err := listen.On("unix:"+filepath.Join(dir, "credstore.sock"), mtls.Files{})
	if err != nil {
		return err
	}
	defer listener.Close()
	listening(strings.TrimPrefix(listener.Address, "unix:"))
	return listener.Serve(ctx, 2*maxValueBytes, func(server grpc.ServiceRegistrar) { credstorev1.RegisterCredentialStoreServiceServer(server, service) })
}
