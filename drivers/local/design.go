package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/account"
	"github.com/openshell/openshell/drivers/internal/cgroup"
	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/fence"
	"github.com/openshell/openshell/drivers/internal/hostid"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/cache"
	"github.com/openshell/openshell/drivers/internal/imagefit"
	"github.com/openshell/openshell/drivers/internal/keeper"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/drivers/internal/process"
	"github.com/openshell/openshell/drivers/internal/state"
	"github.com/openshell/openshell/internal/kernelcheck"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// blueprint is all that can be decided about a sandbox before anything is made.
type blueprint struct {
	plan     fence.Plan
	sources  map[string]string
	group    cgroup.Group
	identity hostid.Identity
	// image is nil for a sandbox without one.
	image    *cache.Image
	warnings []string
}

func (d builder) Design(spec *driverv1.SandboxSpec, image *cache.Image, record state.Record) (*keeper.Design, error) {
	b, err := d.draw(spec, image, record)
	if err != nil {
		return nil, err
	}
	launch := func(s *keeper.Sandbox, req *driverv1.StartSandboxRequest) (keeper.Inner, *process.Process, error) {
		runtime, supervisor, err := sandbox{s, d.Driver}.launch(b, req)
		return d.Adopt(s, runtime), supervisor, err
	}
	return &keeper.Design{Warnings: b.warnings, Sources: b.sources, Cgroups: b.group.Dirs(), Launch: launch}, nil
}

func (d *Driver) draw(spec *driverv1.SandboxSpec, found *cache.Image, record state.Record) (*blueprint, error) {
	b := blueprint{image: found}
	asked := cgroup.Limits{CPUMillis: spec.GetLimits().GetCpuMillis(), MemoryBytes: spec.GetLimits().GetMemoryBytes(), Processes: spec.GetLimits().GetProcesses()}
	var err error
	b.warnings, err = imagefit.Identify(spec, b.image, &b.plan)
	if err := errors.Join(err, contract.CheckLimits(spec.GetLimits())); err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	runtime, err := d.checkMachine()
	if err == nil && b.image != nil {
		err = image.CheckStatic(runtime)
	}
	if err == nil {
		b.identity, err = d.identity()
	}
	if err == nil {
		// The random part keeps apart the groups of drivers that share a parent group.
		b.group, err = cgroup.Plan("openshell-"+spec.GetUid()+"-"+rand.Text()[:8], asked, kernelcheck.FindCgroup)
	}
	if err == nil && record.Damaged && len(spec.GetMounts()) > 0 {
		err = errors.New("the record of this sandbox's mounts was lost, so they cannot be trusted to lead where they did; delete it and create it again")
	}
	if err != nil {
		return nil, contract.Refuse(codes.FailedPrecondition, err)
	}
	// Git's index records each file's owner. Under another number, every command would read every file again.
	if b.image == nil && len(spec.GetMounts()) > 0 && b.identity.UsableInside() && account.LeavesIDsOpen(spec.GetUser(), spec.GetGroup()) {
		b.plan.UID, b.plan.GID = b.identity.UID, b.identity.GID
	}

	request := layout.Request{
		Sources: record.Sources, Home: filepath.Join(d.keeper.Dir, spec.GetUid(), homeDir), Runtime: runtime,
		ProgramDir: d.config.ProgramDir, Hidden: d.config.Hidden, Symlinks: spec.GetSymlinks(), Covered: spec.GetHiddenPaths(),
		Changeable: []string{"/tmp", "/var/tmp"},
	}
	for _, m := range spec.GetMounts() {
		request.Mounts = append(request.Mounts, layout.Mount{HostPath: m.GetHostPath(), Path: m.GetPath(), Writable: m.GetWritable()})
	}
	if b.image != nil {
		if err := imagefit.Fit(b.image, b.plan.Image, &request, filepath.Join(d.keeper.Dir, spec.GetUid(), changesDir)); err != nil {
			return nil, contract.Refuse(codes.InvalidArgument, err)
		}
	}
	files, err := layout.Build(request)
	if err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	for _, step := range files.Steps {
		if b.identity.Borrowed && step.Origin == layout.SystemAlias && step.Writable {
			return nil, contract.Refuse(codes.InvalidArgument, fmt.Errorf("--mount %s: a workload never gets root's access to a system folder; mount it read-only, or mount a copy", step.Source))
		}
	}
	b.plan.Links, b.plan.Steps, b.plan.RefuseSetid, b.sources = files.Links, files.Steps, b.identity.Borrowed, files.Sources
	return &b, nil
}

// checkMachine returns the real path of the runtime.
func (d *Driver) checkMachine() (string, error) {
	if err := kernelcheck.Missing(kernelcheck.Run()); err != nil {
		return "", err
	}
	for _, name := range []string{stageProgram, runtimeProgram, supervisorProgram} {
		if err := unix.Access(d.program(name), unix.X_OK); err != nil {
			return "", fmt.Errorf("%s cannot be run: %w; keep all the programs that `make build` makes in one folder", d.program(name), err)
		}
	}
	return filepath.EvalSymlinks(d.program(runtimeProgram))
}
