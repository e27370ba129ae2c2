// Package local runs sandboxes in Linux namespaces, with no container engine and no
// need for root. A sandbox sees the host's system folders read-only, or an image under
// an overlay of its own. It has a private home, the mounts that it was given, and no network
// but its own loopback. It has one user, who owns every file of the image.
//
// Sandboxes outlive the driver, and [New] finds them again. They share the host's
// kernel, and an ordinary user's sandboxes keep that user's supplementary groups.
package local

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/feed"
	"github.com/openshell/openshell/drivers/internal/image/cache"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/drivers/local/internal/hostid"
	"github.com/openshell/openshell/drivers/local/internal/state"
	"github.com/openshell/openshell/internal/kernelcheck"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

const (
	stageProgram      = "openshell-driver-local"
	runtimeProgram    = "openshell-sandbox"
	supervisorProgram = "openshell-supervisor"
)

// Config is what a Driver needs. Its paths are absolute.
type Config struct {
	// StateDir is the driver's own folder. Only one driver may use it at a time.
	StateDir string
	// ProgramDir holds openshell-driver-local, openshell-sandbox and openshell-supervisor.
	// No sandbox can write to it.
	ProgramDir string
	// Hidden are folders that, like StateDir, no sandbox may see. A missing one is
	// created before a sandbox starts, so that the workload cannot supply it.
	Hidden []string
	// SupervisorEnv is the whole environment of every supervisor.
	SupervisorEnv []string
	Logger        *slog.Logger
}

// Driver implements [driverv1.DriverServiceServer].
type Driver struct {
	driverv1.UnimplementedDriverServiceServer

	config Config
	// dir holds a folder for each sandbox. It has no symlink in it.
	dir      string
	identity func() (hostid.Identity, error)
	mapper   hostid.Mapper
	images   *cache.Cache
	feed     *feed.Feed
	closed   chan struct{}
	// background counts the goroutines that Close waits for.
	background sync.WaitGroup

	mu        sync.Mutex
	sandboxes map[string]*sandbox
}

var errClosed = status.Error(codes.Unavailable, "the local driver is shutting down")

// New takes over the sandboxes that an earlier driver left in the state folder.
func New(config Config) (*Driver, error) {
	config.Hidden = append(slices.Clone(config.Hidden), config.StateDir)
	for _, dir := range append([]string{config.ProgramDir}, config.Hidden...) {
		if !filepath.IsAbs(dir) {
			return nil, fmt.Errorf("local driver: the folder %q is not an absolute path", dir)
		}
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	dir := filepath.Join(config.StateDir, "sandboxes")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("local driver: %w", err)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, fmt.Errorf("local driver: %w", err)
	}
	d := &Driver{config: config, dir: dir, feed: feed.New(), identity: sync.OnceValues(hostid.Find), closed: make(chan struct{}), sandboxes: map[string]*sandbox{}}
	stateDir, err := filepath.EvalSymlinks(config.StateDir)
	if err == nil {
		d.images, err = cache.Open(cache.Config{Dir: filepath.Join(stateDir, "cache"), Logger: config.Logger})
	}
	if err != nil {
		return nil, fmt.Errorf("local driver: %w", err)
	}
	d.mapper.Program = d.program(stageProgram)
	if err := d.recoverAll(); err != nil {
		d.Close()
		return nil, fmt.Errorf("local driver: %w", err)
	}
	// The first sandbox then need not wait for the checks.
	d.background.Go(func() { kernelcheck.Run() })
	return d, nil
}

func (d *Driver) recoverAll() error {
	entries, err := os.ReadDir(d.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() || contract.CheckUID(entry.Name()) != nil {
			continue
		}
		s, err := d.acquire(entry.Name())
		if err != nil {
			return err
		}
		if s.record, err = state.Load(s.dir); err == nil {
			err = s.adopt()
		}
		s.release()
		if err != nil {
			return err
		}
	}
	return nil
}

// Close waits for calls in progress and leaves every sandbox running. It always returns nil.
func (d *Driver) Close() error {
	d.mu.Lock()
	if !d.isClosed() {
		close(d.closed)
	}
	sandboxes := slices.Collect(maps.Values(d.sandboxes))
	d.mu.Unlock()
	for _, s := range sandboxes {
		s.mu.Lock()
		if s.run != nil {
			s.run.runtime.Release()
			s.run.supervisor.Release()
		}
		s.mu.Unlock()
	}
	d.background.Wait()
	d.images.Close()
	d.mapper.Close()
	return nil
}

func (d *Driver) isClosed() bool {
	select {
	case <-d.closed:
		return true
	default:
		return false
	}
}

// acquire returns a sandbox, known or not, for the caller alone until it is released.
func (d *Driver) acquire(uid string) (*sandbox, error) {
	if err := contract.CheckUID(uid); err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	for {
		d.mu.Lock()
		s := d.sandboxes[uid]
		if s == nil {
			s = &sandbox{driver: d, uid: uid, dir: filepath.Join(d.dir, uid)}
			d.sandboxes[uid] = s
		}
		d.mu.Unlock()
		s.mu.Lock()
		switch {
		case s.forgotten:
			s.mu.Unlock()
		case d.isClosed():
			s.release()
			return nil, errClosed
		default:
			return s, nil
		}
	}
}

func (d *Driver) program(name string) string { return filepath.Join(d.config.ProgramDir, name) }

// GetCapabilities implements the driver contract.
func (*Driver) GetCapabilities(context.Context, *driverv1.GetCapabilitiesRequest) (*driverv1.Capabilities, error) {
	return &driverv1.Capabilities{Name: "local", Images: true, TenantImages: true, Mounts: true, MapsOwner: true, Home: layout.Home}, nil
}

// ValidateSandbox implements the driver contract.
func (d *Driver) ValidateSandbox(_ context.Context, req *driverv1.ValidateSandboxRequest) (*driverv1.ValidateSandboxResponse, error) {
	// A sandbox that is still to be created may have no uid yet.
	var record state.Record
	if uid := req.GetSpec().GetUid(); uid != "" {
		s, err := d.acquire(uid)
		if err != nil {
			return nil, err
		}
		record = s.record
		s.release()
	}
	b, err := d.design(req.GetSpec(), record)
	if err != nil {
		return nil, err
	}
	return &driverv1.ValidateSandboxResponse{Warnings: b.warnings}, nil
}

// StartSandbox implements the driver contract.
func (d *Driver) StartSandbox(ctx context.Context, req *driverv1.StartSandboxRequest) (*driverv1.Instance, error) {
	if err := contract.CheckStart(req); err != nil {
		return nil, err
	}
	s, err := d.acquire(req.GetSpec().GetUid())
	if err != nil {
		return nil, err
	}
	defer s.release()
	if err := s.start(ctx, req); err != nil {
		return nil, err
	}
	return s.instance(), nil
}

// StopSandbox implements the driver contract. It kills at once.
func (d *Driver) StopSandbox(ctx context.Context, req *driverv1.StopSandboxRequest) (*driverv1.StopSandboxResponse, error) {
	return &driverv1.StopSandboxResponse{}, d.with(ctx, req.GetUid(), (*sandbox).stop)
}

// DeleteSandbox implements the driver contract.
func (d *Driver) DeleteSandbox(ctx context.Context, req *driverv1.DeleteSandboxRequest) (*driverv1.DeleteSandboxResponse, error) {
	return &driverv1.DeleteSandboxResponse{}, d.with(ctx, req.GetUid(), (*sandbox).delete)
}

// ListSandboxes implements the driver contract.
func (d *Driver) ListSandboxes(context.Context, *driverv1.ListSandboxesRequest) (*driverv1.ListSandboxesResponse, error) {
	return d.feed.List(), nil
}

// WatchSandboxes implements the driver contract.
func (d *Driver) WatchSandboxes(_ *driverv1.WatchSandboxesRequest, stream grpc.ServerStreamingServer[driverv1.WatchSandboxesResponse]) error {
	return d.feed.Watch(stream, d.closed)
}

func (d *Driver) with(ctx context.Context, uid string, act func(*sandbox, context.Context) error) error {
	s, err := d.acquire(uid)
	if err != nil {
		return err
	}
	defer s.release()
	return act(s, ctx)
}
