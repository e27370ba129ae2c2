package allinone

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/drivers/local"
	"github.com/openshell/openshell/gateway"
	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/enginesock"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/sibling"
	"github.com/openshell/openshell/internal/supervisorenv"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// Driver is one to offer besides the local one.
type Driver struct {
	Name string
	// Apart has no address if the gateway is to start openshell-driver-NAME by itself.
	Apart
}

// hidden lists what no sandbox may see.
func (c Config) hidden(dirs home.Dirs) []string {
	hidden := slices.Concat(hiddenDirs(dirs), foldersOf(c.Provers.Addresses, c.Provers.TLS.Key, os.Getenv("OPENSHELL_CREDSTORE_KEY_FILE")), c.Audit.folders(), c.secrets().folders())
	for _, driver := range c.Drivers {
		hidden = append(hidden, driver.folders()...)
	}
	if c.Shared != nil {
		hidden = append(hidden, foldersOf(nil, c.Shared.Key, c.Shared.PeerTLS.Key)...)
	}
	return hidden
}

func addDrivers(parts *gateway.Config, dirs home.Dirs, config Config) (closeAll func(), err error) {
	hidden := config.hidden(dirs)
	others, closeOthers, err := openDrivers(dirs, config, hidden)
	if parts.Drivers = others; err != nil || config.Shared != nil && !config.Shared.LocalDriver {
		return closeOthers, err
	}
	conn, closeLocal, err := embedLocalDriver(dirs, hidden, config.Logger)
	if err != nil {
		closeOthers()
		return nil, err
	}
	parts.Driver = driverv1.NewDriverServiceClient(conn)
	return func() {
		closeOthers()
		closeLocal()
	}, nil
}

func embedLocalDriver(dirs home.Dirs, hidden []string, logger *slog.Logger) (grpc.ClientConnInterface, func(), error) {
	programs, err := sibling.Dir()
	if err != nil {
		return nil, nil, err
	}
	driver, err := local.New(local.Config{
		StateDir: filepath.Join(dirs.State, "local"), ProgramDir: programs, Hidden: hidden, SupervisorEnv: supervisorenv.Current(), Logger: logger,
	})
	if err != nil {
		return nil, nil, err
	}
	return embed(driver, func(registrar grpc.ServiceRegistrar) { driverv1.RegisterDriverServiceServer(registrar, driver) })
}

const vmDriver = "vm"

// isSetUp says whether to list a driver that needs no mention. Nobody has a guest kernel by accident.
func isSetUp(driver string) bool {
	if driver != vmDriver {
		return enginesock.Present(driver)
	}
	_, err := sibling.Path("openshell-vmlinux")
	return err == nil || os.Getenv("OPENSHELL_DRIVER_OPT_VM_KERNEL") != ""
}

// openDrivers starts and dials nothing yet. On one user's gateway, Docker, Podman and vm need no mention.
func openDrivers(dirs home.Dirs, config Config, hidden []string) (drivers []gateway.NamedDriver, closeAll func(), err error) {
	listed := config.Drivers
	all := slices.Clone(listed)
	for _, name := range []string{enginesock.Docker, enginesock.Podman, vmDriver} {
		if config.Shared == nil && !slices.ContainsFunc(listed, func(d Driver) bool { return d.Name == name }) {
			all = append(all, Driver{Name: name})
		}
	}
	var closers []func()
	closeAll = func() {
		for _, closeOne := range closers {
			closeOne()
		}
	}
	for i, driver := range all {
		var conn grpc.ClientConnInterface
		var hangUp func()
		if driver.Address != "" {
			conn, hangUp, err = driver.dial(mtls.Driver, "the "+driver.Name+" driver", "openshell-driver-"+driver.Name, config.Logger)
		} else {
			child := &driverChild{name: driver.Name, dir: filepath.Join(dirs.State, "drivers", driver.Name), hidden: hidden}
			conn, hangUp, err = child.dial()
		}
		if err != nil {
			closeAll()
			return nil, nil, err
		}
		closers = append(closers, hangUp)
		named := gateway.NamedDriver{Name: driver.Name, Client: driverv1.NewDriverServiceClient(conn)}
		if i >= len(listed) {
			named.Found = func() bool { return isSetUp(driver.Name) }
		}
		drivers = append(drivers, named)
	}
	return drivers, closeAll, nil
}
