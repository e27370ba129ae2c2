package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/local/internal/cgroup"
	"github.com/openshell/openshell/drivers/local/internal/process"
	"github.com/openshell/openshell/drivers/local/internal/state"
	"github.com/openshell/openshell/internal/kernelcheck"
	"github.com/openshell/openshell/internal/rmtree"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// What a sandbox's folder holds beside its record. Only the home and the changes are seen inside.
const (
	homeDir       = "home"
	changesDir    = "changes"
	spoolDir      = "spool"
	channelSocket = "channel.sock"
	handoffSocket = "handoff.sock"
	runtimeLog    = "runtime.log"
	supervisorLog = "supervisor.log"
)

// sandbox is one folder of the driver's and the processes that belong to it. Its
// methods are called with mu held.
type sandbox struct {
	driver   *Driver
	uid, dir string

	mu     sync.Mutex
	record state.Record
	// run is set while there may be processes.
	run *run
	// stored means that the folder exists.
	stored bool
	// forgotten means that the driver's table no longer holds this value.
	forgotten bool
}

func (s *sandbox) release() {
	if !s.stored {
		s.forgotten = true
		s.driver.mu.Lock()
		delete(s.driver.sandboxes, s.uid)
		s.driver.mu.Unlock()
	}
	s.mu.Unlock()
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) start(ctx context.Context, req *driverv1.StartSandboxRequest) error {
	if due, err := contract.IsDue(req.GetGeneration(), s.record.Generation, s.record.Deleting); !due {
		return err
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	for _, dir := range s.driver.config.Hidden {
		// Where we cannot make it, neither can a workload.
		_ = os.MkdirAll(dir, 0o700)
	}
	b, err := s.driver.design(req.GetSpec(), s.record)
	if err != nil {
		return err
	}
	if err := errors.Join(cgroup.Remove(s.record.Cgroups), os.RemoveAll(s.path(spoolDir)), os.MkdirAll(s.path(spoolDir), 0o700)); err != nil {
		return contract.Refuse(codes.Internal, err)
	}
	s.stored = true
	s.record = state.Record{Generation: req.GetGeneration(), Image: req.GetSpec().GetImage(), Sources: b.sources, Cgroups: b.group.Dirs()}
	s.driver.images.Hold(s.uid, s.record.Image)
	r, err := s.launch(b, req)
	if err != nil {
		kernelcheck.Forget()
		if missing := kernelcheck.Missing(kernelcheck.Run()); missing != nil {
			err = fmt.Errorf("%w (%w)", missing, err)
		}
		s.settle(err.Error())
		return contract.Refuse(codes.FailedPrecondition, err)
	}
	s.monitor(r)
	s.driver.feed.Publish(s.uid, s.instance())
	return nil
}

func (s *sandbox) stop(ctx context.Context) error {
	r := s.run
	if r == nil {
		return nil
	}
	r.kill()
	select {
	case <-r.over:
		s.settle(r.message)
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	case <-s.driver.closed:
		return errClosed
	}
}

// settle records that the processes are gone, and removes what only they needed.
func (s *sandbox) settle(message string) {
	s.run = nil
	s.record.Runtime, s.record.Supervisor, s.record.Message = process.ID{}, process.ID{}, contract.Printable(message)
	err := cgroup.Remove(s.record.Cgroups)
	if err == nil {
		s.record.Cgroups = nil
	}
	// Either is absent after an early failure.
	_, _ = os.Remove(s.path(channelSocket)), os.Remove(s.path(handoffSocket))
	if err = errors.Join(err, state.Save(s.dir, s.record)); err != nil {
		s.driver.config.Logger.Warn("cannot tidy up after a sandbox", "uid", s.uid, "error", err)
	}
	s.driver.feed.Publish(s.uid, s.instance())
}

func (s *sandbox) delete(ctx context.Context) error {
	if !s.stored {
		return nil
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	s.record.Deleting = true
	// A full disk must not prevent the one thing that frees it.
	_ = state.Save(s.dir, s.record)
	// The record outlasts the rest, so that an interrupted delete is finished at the next start.
	err := errors.Join(cgroup.Remove(s.record.Cgroups), rmtree.Remove(s.path(homeDir)), rmtree.Remove(s.path(changesDir)))
	if err == nil {
		err = rmtree.Remove(s.dir)
	}
	if err != nil {
		return contract.Refuse(codes.Internal, err)
	}
	s.stored = false
	s.driver.images.Hold(s.uid, "")
	s.driver.feed.Publish(s.uid, nil)
	return nil
}

// adopt carries on from a record that an earlier driver wrote.
func (s *sandbox) adopt() error {
	s.stored = true
	s.driver.images.Hold(s.uid, s.record.Image)
	switch {
	case s.record.Deleting:
		if err := s.delete(context.Background()); err != nil {
			s.driver.config.Logger.Warn("cannot finish deleting a sandbox", "uid", s.uid, "error", err)
			s.settle(status.Convert(err).Message())
		}
	case s.record.Running():
		runtime, err := process.Find(s.record.Runtime)
		if err != nil {
			return err
		}
		supervisor, err := process.Find(s.record.Supervisor)
		if err != nil {
			runtime.Release()
			return err
		}
		r := newRun(runtime, supervisor)
		if hasEnded(runtime) && hasEnded(supervisor) {
			s.settle(r.explain(s.dir, s.record.Cgroups, true))
			return nil
		}
		s.monitor(r)
		s.driver.feed.Publish(s.uid, s.instance())
	case len(s.record.Cgroups) > 0:
		s.settle("the gateway ended while the sandbox was starting")
	default:
		s.driver.feed.Publish(s.uid, s.instance())
	}
	return nil
}

func (s *sandbox) instance() *driverv1.Instance {
	r := s.record
	instance := &driverv1.Instance{
		Uid: s.uid, Generation: r.Generation, Running: r.Running(), Message: r.Message, FenceEvidence: r.Evidence,
		Limits: &driverv1.Limits{CpuMillis: r.Limits.CPUMillis, MemoryBytes: r.Limits.MemoryBytes, Processes: r.Limits.Processes},
	}
	if r.Running() {
		instance.Details = map[string]string{"runtime_pid": strconv.Itoa(r.Runtime.PID), "supervisor_pid": strconv.Itoa(r.Supervisor.PID), "channel_socket": s.path(channelSocket)}
	}
	return instance
}
