package credstore

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

// Server is the store when it runs apart from the gateway.
type Server struct {
	// Dir holds its files. It may be empty if the secrets are in PostgreSQL or Vault.
	Dir string
	// Getenv gives the variables of [Options].
	Getenv func(string) string
	// Address is unix:PATH, for this user outside any sandbox, or HOST:PORT with TLS, for gateways.
	Address string
	TLS     mtls.Files
	// HealthAddress, if it is set, is where to serve health over HTTP.
	HealthAddress string
	Logger        *slog.Logger
}

// Check fails if the settings are not valid. It dials nothing.
func (s Server) Check() error {
	o, err := readOptions(s.Getenv)
	if err != nil {
		return err
	}
	if s.Dir == "" && !o.shared() {
		return errors.New("give --dir, the folder for its files, or keep the secrets in PostgreSQL or Vault; see --help")
	}
	if err := listen.Check(mtls.Credstore, s.Address, s.TLS); err != nil || strings.HasPrefix(s.Address, "unix:") {
		return err
	}
	// With a plain certificate, any plain one from the authority could read every key.
	return s.TLS.Identify(mtls.Credstore)
}

// Serve runs the store until ctx ends.
func (s Server) Serve(ctx context.Context, listening func(address string)) error {
	if err := s.Check(); err != nil {
		return err
	}
	service, err := New(s.Dir, s.Getenv)
	if err != nil {
		return err
	}
	defer service.Close()
	listener, err := listen.On(s.Address, s.TLS)
	if err != nil {
		return err
	}
	defer listener.Close()
	listener.Health = health.NewMonitor(ctx, service.Ready, s.Logger)
	stop, err := health.ServeHTTP(s.HealthAddress, listener.Health)
	if err != nil {
		return err
	}
	defer stop()
	if service.Shared() {
		_ = listener.Health.Ready(ctx) // it logs what is wrong, which may yet mend
	}
	listening(listener.Address)
	return listener.Serve(ctx, 2*maxValueBytes, func(server grpc.ServiceRegistrar) { credstorev1.RegisterCredentialStoreServiceServer(server, service) })
}
