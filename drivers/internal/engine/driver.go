// Package engine is the driver for Docker and for Podman, which speak the same API.
//
// A sandbox is a container with no network, whose PID 1 is the runtime; a second container for its
// supervisor; a volume through which the two share sockets; and a volume for its home. The first
// container and the home last until it is deleted. The engine must be on this machine, since both
// containers are shown files of the driver's. A driver that is itself in a container needs its
// state folder at the same path as on the machine.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/feed"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/drivers/internal/program"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

const (
	defaultImage = "ubuntu:24.04"
	// actTimeout bounds one start, stop or delete. It is below the gateway's own patience.
	actTimeout = 90 * time.Second
)

// Driver implements the driver contract.
type Driver struct {
	driverv1.UnimplementedDriverServiceServer
	program.Settings
	*engine

	defaultImage, supervisorNetwork string
	feed                            *feed.Feed
	sandboxes                       table
	programs                        programs
	// importing keeps one file from being loaded twice at once.
	importing chan struct{}
	// pulling bounds the tenants' images that are on their way.
	pulling   chan struct{}
	tidyPulls sync.Once

	// ctx ends at Close, which then waits for background.
	ctx        context.Context
	cancel     func()
	background sync.WaitGroup
}

// Main serves the driver of that name, and returns an exit status.
func Main(name string, args []string) int {
	// This is for `openshell doctor`, which links no engine's client.
	if slices.Equal(args, []string{"--probe"}) {
		c, err := (&engine{name: name}).connect(context.Background())
		if err != nil {
			fmt.Println(contract.Printable(inOwnWords(err)))
			return 1
		}
		fmt.Println(contract.Printable(c.title + " at " + c.address))
		return 0
	}
	return program.Main(name, args, func(ctx context.Context, settings program.Settings) (program.Driver, error) {
		return New(ctx, name, settings)
	})
}

// New takes over the sandboxes in the state folder. The engine need not answer yet.
func New(ctx context.Context, name string, settings program.Settings) (_ *Driver, err error) {
	d := &Driver{
		Settings: settings, engine: &engine{name: name}, feed: feed.New(), importing: make(chan struct{}, 1), pulling: make(chan struct{}, maxPulls),
		defaultImage:      cmp.Or(os.Getenv("OPENSHELL_DEFAULT_IMAGE"), defaultImage),
		supervisorNetwork: cmp.Or(os.Getenv("OPENSHELL_SUPERVISOR_NETWORK"), hostNetwork),
	}
	if d.StateDir, err = filepath.EvalSymlinks(d.StateDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.path(sandboxesDir), 0o700); err != nil {
		return nil, err
	}
	if err := d.loadRecords(); err != nil {
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancel(ctx)
	d.background.Go(d.follow)
	return d, nil
}

// Close leaves every sandbox running. What it cuts short, the next driver tidies up.
func (d *Driver) Close() error {
	d.cancel()
	d.background.Wait()
	return nil
}

func (d *Driver) path(names ...string) string {
	return filepath.Join(d.StateDir, filepath.Join(names...))
}

// GetCapabilities fails, with the remedy, while the engine cannot be used.
func (d *Driver) GetCapabilities(ctx context.Context, _ *driverv1.GetCapabilitiesRequest) (*driverv1.Capabilities, error) {
	c, err := d.connect(ctx)
	if err == nil {
		err = d.checkNetwork(ctx, c)
	}
	if err != nil {
		return nil, contract.Refuse(codes.FailedPrecondition, err)
	}
	return &driverv1.Capabilities{
		Name: d.name, Engine: c.title, Images: true, TenantImages: true, DefaultImage: d.defaultImage, Mounts: true, Home: layout.Home, MapsOwner: c.mapsOwner(),
		// Rootless Docker's "host" is a network namespace of its own.
		SupervisorApart: d.supervisorNetwork != hostNetwork || c.rootless && !c.podman,
	}, nil
}

// ValidateSandbox implements the driver contract.
func (d *Driver) ValidateSandbox(ctx context.Context, req *driverv1.ValidateSandboxRequest) (*driverv1.ValidateSandboxResponse, error) {
	c, err := d.connect(ctx)
	if err != nil {
		return nil, contract.Refuse(codes.FailedPrecondition, err)
	}
	b, err := d.design(ctx, c, req.GetSpec(), nil)
	if err != nil {
		return nil, err
	}
	return &driverv1.ValidateSandboxResponse{Warnings: b.warnings}, nil
}

// StartSandbox implements the driver contract.
func (d *Driver) StartSandbox(_ context.Context, req *driverv1.StartSandboxRequest) (instance *driverv1.Instance, err error) {
	if err := contract.CheckStart(req); err != nil {
		return nil, err
	}
	err = d.with(req.GetSpec().GetUid(), func(s *sandbox, ctx context.Context) error {
		err := s.start(ctx, req)
		instance = s.instance()
		return err
	})
	return instance, err
}

// StopSandbox implements the driver contract. It kills at once.
func (d *Driver) StopSandbox(_ context.Context, req *driverv1.StopSandboxRequest) (*driverv1.StopSandboxResponse, error) {
	return &driverv1.StopSandboxResponse{}, d.with(req.GetUid(), (*sandbox).stop)
}

// DrainSandbox implements the driver contract. The spool stays until the next start, so the call can be repeated.
func (d *Driver) DrainSandbox(req *driverv1.DrainSandboxRequest, stream grpc.ServerStreamingServer[driverv1.DrainSandboxResponse]) error {
	return d.with(req.GetUid(), func(s *sandbox, ctx context.Context) error {
		if s.record.Generation != req.GetGeneration() {
			return nil
		}
		if err := s.stop(ctx); err != nil {
			return err
		}
		return contract.SendSpool(s.path(supervisorDir, spoolDir), stream)
	})
}

// DeleteSandbox implements the driver contract.
func (d *Driver) DeleteSandbox(_ context.Context, req *driverv1.DeleteSandboxRequest) (*driverv1.DeleteSandboxResponse, error) {
	return &driverv1.DeleteSandboxResponse{}, d.with(req.GetUid(), (*sandbox).delete)
}

// ListSandboxes implements the driver contract.
func (d *Driver) ListSandboxes(context.Context, *driverv1.ListSandboxesRequest) (*driverv1.ListSandboxesResponse, error) {
	return d.feed.List(), nil
}

// WatchSandboxes implements the driver contract. While the engine is away, instances stay as they were last seen.
func (d *Driver) WatchSandboxes(_ *driverv1.WatchSandboxesRequest, stream grpc.ServerStreamingServer[driverv1.WatchSandboxesResponse]) error {
	return d.feed.Watch(stream, d.ctx.Done())
}

// with gives act a sandbox, known or not, for itself. A caller who gives up does not interrupt
// it, since the engine would carry on regardless.
func (d *Driver) with(uid string, act func(*sandbox, context.Context) error) error {
	if err := contract.CheckUID(uid); err != nil {
		return contract.Refuse(codes.InvalidArgument, err)
	}
	s := d.sandboxes.acquire(d, uid)
	defer d.sandboxes.release(s)
	ctx, cancel := context.WithTimeout(d.ctx, actTimeout)
	defer cancel()
	return act(s, ctx)
}
