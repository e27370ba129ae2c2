// Package allinone runs the gateway, the credential store, the audit service and the local driver in one process,
// for one user. They meet through the same gRPC contracts as when they run apart. The prover is
// always another process, since Z3 is a native library that can crash.
package allinone

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/drivers/local"
	"github.com/openshell/openshell/gateway"
	"github.com/openshell/openshell/internal/home"
	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/proverpool"
	"github.com/openshell/openshell/internal/sibling"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/unixsock"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// ErrRunning means that another gateway has the state folder.
var ErrRunning = errors.New("a gateway is already running")

// supervisorVariables are what a supervisor gets of the gateway's environment, besides where traces go: whom to trust, and how to resolve names.
var supervisorVariables = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "LOCALDOMAIN", "RES_OPTIONS"}

// Config is what [Run] needs beyond the environment, which says where the state is.
type Config struct {
	Options gateway.Options
	// CredentialStore, if it is set, is the socket of a credential store that runs apart.
	CredentialStore string
	// Audit, if it has an address, takes the place of the built-in service.
	Audit Apart
	// Provers, if it has addresses, takes the place of a child.
	Provers proverpool.Replicas
	// ProxyResolvesNames leaves every address check to the outer proxy.
	ProxyResolvesNames bool
	// Ready, if it is set, is called once the socket takes calls.
	Ready  func()
	Logger *slog.Logger
}

// Run serves until ctx ends or the gateway is asked to stop. Sandboxes keep running after it.
func Run(ctx context.Context, config Config) error {
	dirs, err := home.Find()
	if err != nil {
		return err
	}
	lock, err := claimState(dirs)
	if err != nil {
		return err
	}
	defer lock.Close()
	programs, err := sibling.Dir()
	if err != nil {
		return err
	}
	events, closeEvents, err := openAudit(ctx, dirs, config)
	if err != nil {
		return err
	}
	defer closeEvents()
	secrets, closeSecrets, err := openCredentialStore(dirs, config.CredentialStore)
	if err != nil {
		return err
	}
	defer closeSecrets()
	provers, err := openProvers(dirs, config)
	if err != nil {
		return err
	}
	defer provers.Close()
	hidden := slices.Concat(hiddenDirs(dirs), proverFolders(config.Provers), config.Audit.folders())
	if config.CredentialStore != "" {
		hidden = append(hidden, filepath.Dir(config.CredentialStore))
	}
	driver, err := local.New(local.Config{
		StateDir: filepath.Join(dirs.State, "local"), ProgramDir: programs,
		Hidden: hidden, SupervisorEnv: supervisorEnv(), Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	defer driver.Close()
	services, stop, err := inproc.Serve(func(registrar grpc.ServiceRegistrar) {
		driverv1.RegisterDriverServiceServer(registrar, driver)
	})
	if err != nil {
		return err
	}
	defer stop()
	g, err := gateway.Open(ctx, gateway.Config{
		StateDir: dirs.State, SocketPath: dirs.GatewaySocket(), Owner: ownerName(),
		Driver: driverv1.NewDriverServiceClient(services), Audit: auditv1.NewAuditServiceClient(events),
		Secrets: credstorev1.NewCredentialStoreServiceClient(secrets), OuterProxy: outerProxy(config.ProxyResolvesNames),
		Prover: provers, Options: config.Options, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	defer g.Close()

	// With the lock held, any socket here is a dead gateway's.
	if err := os.Remove(dirs.GatewaySocket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := unixsock.Listen("unix", dirs.GatewaySocket())
	if err != nil {
		return err
	}
	defer os.Remove(dirs.GatewaySocket())
	if config.Ready != nil {
		config.Ready()
	}
	return g.Serve(ctx, listener)
}

func supervisorEnv() []string {
	env := telemetry.ForChild()
	for _, name := range supervisorVariables {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func outerProxy(resolvesNames bool) *sessionv1.OuterProxy {
	either := func(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))) }
	return &sessionv1.OuterProxy{
		HttpsProxy: cmp.Or(either("HTTPS_PROXY"), either("ALL_PROXY")), HttpProxy: cmp.Or(either("HTTP_PROXY"), either("ALL_PROXY")),
		NoProxy: either("NO_PROXY"), ResolvesNames: resolvesNames,
	}
}
