package allinone

import (
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/internal/home"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

// openCredentialStore dials the one at socket or, if that is empty, starts one in this process.
func openCredentialStore(dirs home.Dirs, socket string) (grpc.ClientConnInterface, func(), error) {
	if socket != "" {
		return Apart{Address: "unix:" + socket}.dial("the credential store", "openshell-credstore")
	}
	service, err := credstore.New(filepath.Join(dirs.State, "credstore"), os.Getenv)
	if err != nil {
		return nil, nil, err
	}
	return embed(service, func(registrar grpc.ServiceRegistrar) {
		credstorev1.RegisterCredentialStoreServiceServer(registrar, service)
	})
}
