package allinone

import (
	"path/filepath"
	"slices"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway"
	"github.com/openshell/openshell/internal/enginesock"
	"github.com/openshell/openshell/internal/home"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// Driver is one to offer besides the local one.
type Driver struct {
	Name string
	// Apart has no address if the gateway is to start openshell-driver-NAME by itself.
	Apart
}

func driverFolders(drivers []Driver) (folders []string) {
	for _, driver := range drivers {
		folders = append(folders, driver.folders()...)
	}
	return folders
}

// openDrivers starts and dials nothing yet. Docker and Podman need no mention.
func openDrivers(dirs home.Dirs, listed []Driver, hidden []string) (drivers []gateway.NamedDriver, closeAll func(), err error) {
	all := slices.Clone(listed)
	for _, engine := range []string{enginesock.Docker, enginesock.Podman} {
		if !slices.ContainsFunc(listed, func(d Driver) bool { return d.Name == engine }) {
			all = append(all, Driver{Name: engine})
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
			conn, hangUp, err = driver.dial("the "+driver.Name+" driver", "openshell-driver-"+driver.Name)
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
			named.Found = func() bool { return enginesock.Present(driver.Name) }
		}
		drivers = append(drivers, named)
	}
	return drivers, closeAll, nil
}
