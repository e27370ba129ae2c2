package allinone

import (
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/mtls"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

func (c Config) secrets() Apart {
	if c.CredentialStore != "" {
		return Apart{Address: "unix:" + c.CredentialStore}
	}
	return c.Secrets
}

// openCredentialStore dials the one that runs apart or, if there is none, starts one in this process.
func openCredentialStore(dirs home.Dirs, config Config) (grpc.ClientConnInterface, func(), error) {
	if apart := config.secrets(); apart.Address != "" {
		return apart.dial(mtls.Credstore, "the credential store", "openshell-credstore", config.Logger)
	}
	service, err := credstore.New(filepath.Join(dirs.State, "credstore"), os.Getenv)
	if err != nil {
		return nil, nil, err
	}
	return embed(service, func(registrar grpc.ServiceRegistrar) {
		credstorev1.RegisterCredentialStoreServiceServer(registrar, service)
	})
}
