// Package allinone joins a gateway to its credential store, audit service, provers and drivers. By default it runs
// them in one process, for one user, and they meet through the same gRPC contracts as when they run apart.
// The prover is always another process, since Z3 is a native library that can crash.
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
	"strings"

	"github.com/openshell/openshell/gateway"
	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/client/unixsock"
	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/proverpool"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// ErrRunning means that another gateway has the state folder.
var ErrRunning = errors.New("a gateway is already running")

// Config is what [Run] needs beyond the environment, which says where the state is.
type Config struct {
	Options gateway.Options
	// Home, if it is set, takes the place of OPENSHELL_HOME.
	Home string
	// DatabaseURL, if it is set, names the gateway's PostgreSQL database.
	DatabaseURL string
	// Shared, if it is set, serves other people on a port, and nobody on a socket.
	Shared *Shared
	// HealthAddress, if it is set, is where to serve health over HTTP.
	HealthAddress string
	// TrailFile, if it is set, takes the place of audit.yaml for the built-in audit service.
	TrailFile string
	// CredentialStore, if it is set, is the socket of a credential store that runs apart.
	CredentialStore string
	// Secrets is the same for any address.
	Secrets Apart
	// Audit, if it has an address, takes the place of the built-in service.
	Audit Apart
	// Provers, if it has addresses, takes the place of a child.
	Provers proverpool.Replicas
	// Drivers are offered besides the local one, and Docker, Podman and vm where they are found. A shared gateway offers no others.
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
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if err := config.Check(); err != nil {
		return err
	}
	dirs, err := config.dirs()
	if err != nil {
		return err
	}
	lock, err := claimState(dirs)
	if err != nil {
		return err
	}
	defer lock.Close()
	variable := ""
	if config.DatabaseURL != "" {
		variable = "OPENSHELL_DB_URL"
	}
	rememberDatabase, err := checkPlace(filepath.Join(dirs.State, "gateway-place.json"), "database", variable)
	if err != nil {
		return err
	}
	events, closeEvents, err := openAudit(ctx, dirs, config)
	if err != nil {
		return err
	}
	defer closeEvents()
	secrets, closeSecrets, err := openCredentialStore(dirs, config)
	if err != nil {
		return err
	}
	defer closeSecrets()
	provers, err := openProvers(dirs, config)
	if err != nil {
		return err
	}
	defer provers.Close()
	// A supervisor in a container is shown this socket's folder.
	supervisorSocket := filepath.Join(dirs.State, "supervisors", "gateway.sock")
	parts := gateway.Config{
		StateDir: dirs.State, DatabaseURL: config.DatabaseURL, DefaultDriver: config.DefaultDriver, Audit: auditv1.NewAuditServiceClient(events),
		Secrets: credstorev1.NewCredentialStoreServiceClient(secrets), OuterProxy: outerProxy(config.ProxyResolvesNames),
		Prover: provers, Options: config.Options, Logger: config.Logger,
	}
	closeDrivers, err := addDrivers(&parts, dirs, config)
	if err != nil {
		return err
	}
	defer closeDrivers()
	var shared *port
	if config.Shared == nil {
		parts.SocketPath, parts.Owner = supervisorSocket, ownerName()
	} else {
		if shared, err = config.Shared.open(); err != nil {
			return err
		}
		defer shared.close()
		parts.Shared = &shared.config
	}
	g, err := gateway.Open(ctx, parts)
	if err != nil {
		return err
	}
	defer g.Close()
	if err := rememberDatabase(); err != nil {
		return err
	}
	stopHealth, err := health.ServeHTTP(config.HealthAddress, health.NewMonitor(ctx, g.Ready, config.Logger))
	if err != nil {
		return err
	}
	defer stopHealth()
	if shared != nil {
		return shared.serve(ctx, g, config)
	}
	return serveOwner(ctx, g, dirs, supervisorSocket, config)
}

func serveOwner(ctx context.Context, g *gateway.Gateway, dirs home.Dirs, supervisorSocket string, config Config) error {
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
