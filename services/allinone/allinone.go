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
	"net"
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
	"github.com/openshell/openshell/internal/supervisorenv"
	"github.com/openshell/openshell/internal/unixsock"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// ErrRunning means that another gateway has the state folder.
var ErrRunning = errors.New("a gateway is already running")

// Config is what [Run] needs beyond the environment, which says where the state is.
type Config struct {
	Options gateway.Options
	// CredentialStore, if it is set, is the socket of a credential store that runs apart.
	CredentialStore string
	// Audit, if it has an address, takes the place of the built-in service.
	Audit Apart
	// Provers, if it has addresses, takes the place of a child.
	Provers proverpool.Replicas
	// Drivers are offered besides the local one, and Docker and Podman where they are found.
	Drivers []Driver
	// DefaultDriver is for sandboxes that name none. Empty means the local one.
	DefaultDriver string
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
	hidden := slices.Concat(hiddenDirs(dirs), proverFolders(config.Provers), config.Audit.folders(), driverFolders(config.Drivers))
	if config.CredentialStore != "" {
		hidden = append(hidden, filepath.Dir(config.CredentialStore))
	}
	driver, err := local.New(local.Config{
		StateDir: filepath.Join(dirs.State, "local"), ProgramDir: programs,
		Hidden: hidden, SupervisorEnv: supervisorenv.Current(), Logger: config.Logger,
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
	others, closeOthers, err := openDrivers(dirs, config.Drivers, hidden)
	if err != nil {
		return err
	}
	defer closeOthers()
	// A supervisor in a container is shown this socket's folder.
	supervisorSocket := filepath.Join(dirs.State, "supervisors", "gateway.sock")
	g, err := gateway.Open(ctx, gateway.Config{
		StateDir: dirs.State, SocketPath: supervisorSocket, Owner: ownerName(), Drivers: others, DefaultDriver: config.DefaultDriver,
		Driver: driverv1.NewDriverServiceClient(services), Audit: auditv1.NewAuditServiceClient(events),
		Secrets: credstorev1.NewCredentialStoreServiceClient(secrets), OuterProxy: outerProxy(config.ProxyResolvesNames),
		Prover: provers, Options: config.Options, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	defer g.Close()

	forSupervisors, err := listenAt(supervisorSocket)
	if err != nil {
		return err
	}
	defer os.Remove(supervisorSocket)
	g.AlsoServe(forSupervisors)
	listener, err := listenAt(dirs.GatewaySocket())
	if err != nil {
		return err
	}
	defer os.Remove(dirs.GatewaySocket())
	if config.Ready != nil {
		config.Ready()
	}
	return g.Serve(ctx, listener)
}

// listenAt takes any socket that is there for a dead gateway's, since we hold the lock.
func listenAt(path string) (*net.UnixListener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return unixsock.Listen("unix", path)
}

func outerProxy(resolvesNames bool) *sessionv1.OuterProxy {
	either := func(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))) }
	return &sessionv1.OuterProxy{
		HttpsProxy: cmp.Or(either("HTTPS_PROXY"), either("ALL_PROXY")), HttpProxy: cmp.Or(either("HTTP_PROXY"), either("ALL_PROXY")),
		NoProxy: either("NO_PROXY"), ResolvesNames: resolvesNames,
	}
}
