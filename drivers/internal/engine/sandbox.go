package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/internal/rmtree"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// sandboxesDir holds a folder for each sandbox. That holds its record, and what each container is shown.
const (
	sandboxesDir  = "sandboxes"
	workloadDir   = "workload"
	supervisorDir = "supervisor"
	spoolDir      = "spool"
	bootstrapFile = "bootstrap"
)

// sandbox is one folder of the driver's and all that the engine holds for it. Its methods are called with mu held.
type sandbox struct {
	driver *Driver
	uid    string
	// users is the table's.
	users int

	mu     sync.Mutex
	record record
	// stored means that the folder exists.
	stored bool
	// graceEnds is set once the runtime is seen to have ended before its supervisor.
	graceEnds time.Time
}

func (s *sandbox) path(names ...string) string {
	return s.driver.path(append([]string{sandboxesDir, s.uid}, names...)...)
}

// connect returns the engine that holds the sandbox. Its errors are statuses.
func (s *sandbox) connect(ctx context.Context) (*connection, error) {
	c, err := s.driver.connect(ctx)
	if err != nil {
		return nil, contract.Refuse(codes.Unavailable, err)
	}
	// Another engine would say that the containers are gone. One whose data has only been moved still has them.
	if s.record.Store != "" && s.record.Store != c.dataDir {
		if found, _ := c.inspect(ctx, s.name(workloadPart)); found == nil {
			return nil, contract.Refuse(codes.FailedPrecondition, fmt.Errorf(
				"the sandbox is on the engine that was at %s, and the gateway now uses another, at %s; "+
					"run `openshell gateway stop`, start the first, and set DOCKER_HOST or CONTAINER_HOST as before", s.record.Engine, c.address))
		}
	}
	return c, nil
}

func (s *sandbox) start(ctx context.Context, req *driverv1.StartSandboxRequest) error {
	due, err := contract.IsDue(req.GetGeneration(), s.record.Generation, s.record.Deleting)
	if err != nil || !due && s.record.Stage != starting {
		return err
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	if !due {
		// The first call was cut short, and may have got far enough.
		_, err := s.review(ctx, c)
		return s.driver.failure(err)
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	if s.record.Damaged {
		return contract.Refuse(codes.FailedPrecondition, fmt.Errorf(
			"the driver's record of this sandbox was damaged; save its files with `%s cp %s:/sandbox .`, and create it again", s.driver.name, s.name(workloadPart)))
	}
	for _, dir := range s.driver.Hidden {
		// Where we cannot make it, neither can a workload.
		_ = os.MkdirAll(dir, 0o700)
	}
	b, err := s.driver.design(ctx, c, req.GetSpec(), s.record.Sources)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.path(), 0o700); err != nil {
		return s.driver.failure(err)
	}
	s.stored, s.graceEnds = true, time.Time{}
	s.record = record{
		Generation: req.GetGeneration(), Stage: starting, Engine: c.address, Store: c.dataDir, Sources: b.sources, Limits: b.limits,
		Container: s.record.Container, Shape: s.record.Shape,
	}
	if err = s.save(); err == nil {
		err = s.launch(ctx, c, b, req)
	}
	if err != nil {
		// If this fails too, the stage stays as it is and the next sweep tries again.
		s.record.Stage, s.record.Evidence = starting, nil
		_ = s.end(ctx, c, inOwnWords(err))
		s.driver.feed.Publish(s.uid, s.instance())
	}
	return s.driver.failure(err)
}

func (s *sandbox) stop(ctx context.Context) error {
	if !s.stored || s.record.Stage == over {
		return nil
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return s.driver.failure(s.end(ctx, c, ""))
}

// end leaves no process, and nothing that only processes needed.
func (s *sandbox) end(ctx context.Context, c *connection, message string) error {
	if err := together(
		func() error { return c.kill(ctx, s.name(workloadPart)) },
		func() error { return c.removeContainer(ctx, s.name(supervisorPart)) },
	); err != nil {
		return err
	}
	// A supervisor that never ran has left its tokens.
	_ = os.Remove(s.path(supervisorDir, bootstrapFile))
	s.record.Stage, s.record.Details, s.record.Message = over, nil, contract.Printable(message)
	if err := s.save(); err != nil {
		s.driver.Logger.Warn("cannot record that a sandbox has ended", "uid", s.uid, "error", err)
	}
	s.driver.feed.Publish(s.uid, s.instance())
	return nil
}

func (s *sandbox) delete(ctx context.Context) error {
	if !s.stored {
		return nil
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	s.record.Deleting = true
	// A full disk must not prevent the one thing that frees it.
	_ = s.save()
	if err := s.removeParts(ctx, c); err != nil {
		return s.driver.failure(err)
	}
	// The record outlasts the rest, so that an interrupted delete is finished later.
	err = errors.Join(rmtree.Remove(s.path(supervisorDir)), rmtree.Remove(s.path(workloadDir)))
	if err == nil {
		err = rmtree.Remove(s.path())
	}
	if err != nil {
		return s.driver.failure(err)
	}
	s.stored, s.record = false, record{}
	s.driver.feed.Publish(s.uid, nil)
	return nil
}

func (s *sandbox) instance() *driverv1.Instance {
	r := s.record
	return &driverv1.Instance{
		Uid: s.uid, Generation: r.Generation, Running: r.Stage == running, Message: r.Message, Details: r.Details,
		FenceEvidence: r.Evidence, Warnings: r.Warnings,
		Limits: &driverv1.Limits{CpuMillis: r.Limits.CPUMillis, MemoryBytes: r.Limits.MemoryBytes, Processes: r.Limits.Processes},
	}
}
