package lifecycle

import (
	"context"
	"sync"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/drivers"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// followed is a driver, and what it is known to hold.
type followed struct {
	drivers.Driver
	instances *instances
	begun     sync.Once
}

type driverWatch = grpc.ServerStreamingClient[driverv1.WatchSandboxesResponse]

func (r *Reconciler) driverNamed(name string) *followed {
	driver := r.Drivers.Of(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drivers[driver.Name] == nil {
		r.drivers[driver.Name] = &followed{Driver: driver, instances: newInstances()}
	}
	return r.drivers[driver.Name]
}

// follow keeps a driver's mirror current from now on. It takes over a watch that is already open, or nil.
func (r *Reconciler) follow(driver *followed, watch driverWatch) {
	driver.begun.Do(func() { r.running.Go(func() { r.keepCurrent(driver, watch) }) })
}

// watchDriver opens a watch and takes its first message.
func (r *Reconciler) watchDriver(driver *followed) (driverWatch, error) {
	driver.instances.expectSnapshot()
	watch, err := driver.WatchSandboxes(r.ctx, &driverv1.WatchSandboxesRequest{})
	if err != nil {
		return nil, err
	}
	return watch, r.takeFrom(driver, watch)
}

func (r *Reconciler) takeFrom(driver *followed, watch driverWatch) error {
	message, err := watch.Recv()
	if err == nil {
		r.DB.Notify(driver.instances.apply(message)...)
	}
	return err
}

// keepCurrent leaves the mirror as it was while the driver is away.
func (r *Reconciler) keepCurrent(driver *followed, watch driverWatch) {
	var err error
	if watch == nil {
		watch, err = r.watchDriver(driver)
	}
	var firstHeard sync.Once
	for retry := (backoff{}); ; watch, err = r.watchDriver(driver) {
		if err == nil {
			firstHeard.Do(func() { r.running.Go(func() { r.stopStrays(driver) }) })
		}
		for err == nil {
			if err = r.takeFrom(driver, watch); err == nil {
				retry = backoff{}
			}
		}
		if r.ctx.Err() == nil && retry.delay < slowestRetry {
			r.Logger.Warn("lost the driver's watch; retrying", "driver", driver.Name, "error", err)
		}
		if !retry.wait(r.ctx) {
			return
		}
	}
}

// stopStrays ends instances that no record accounts for. A record is made before its instance
// and removed after it, so these belong to a database that was lost or replaced, and their
// files may be the only copy of somebody's work.
func (r *Reconciler) stopStrays(driver *followed) {
	for _, stray := range driver.instances.all() {
		if record, err := r.DB.Sandbox(r.ctx, stray.GetUid()); err != nil || record != nil {
			continue
		}
		r.Logger.Warn("the driver holds a sandbox that the database does not know; it will not run, and its files are kept",
			"driver", driver.Name, "uid", stray.GetUid(), "details", stray.GetDetails())
		if !stray.GetRunning() {
			continue
		}
		ctx, cancel := context.WithTimeout(r.ctx, driverTimeout)
		if _, err := driver.StopSandbox(ctx, &driverv1.StopSandboxRequest{Uid: stray.GetUid()}); err != nil && r.ctx.Err() == nil {
			r.Logger.Error("cannot stop an unknown sandbox", "uid", stray.GetUid(), "error", err)
		}
		cancel()
	}
}
