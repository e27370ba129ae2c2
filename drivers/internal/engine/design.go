package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/account"
	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/internal/enginesock"
	"github.com/openshell/openshell/internal/kernelcheck"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// blueprint is all that can be decided about a sandbox before anything is made.
type blueprint struct {
	hostname string
	labels   map[string]string
	image    *contents
	user     account.Account
	view     view
	sources  map[string]string
	limits   limits
	warnings []string

	// home is where the image has the private folder.
	home        string
	mountPoints []mountPoint
	furnishings []furnishing
}

// design checks a spec against the image, the engine and this machine. Its errors are statuses.
func (d *Driver) design(ctx context.Context, c *connection, spec *driverv1.SandboxSpec, sources map[string]string) (_ *blueprint, err error) {
	b := &blueprint{hostname: spec.GetName(), labels: d.labels(spec.GetUid(), spec.GetName())}
	if err := errors.Join(contract.CheckName(spec.GetName()), contract.CheckLimits(spec.GetLimits())); err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	if b.limits, err = c.enforceable(spec.GetLimits()); err != nil {
		return nil, contract.Refuse(codes.FailedPrecondition, err)
	}
	if b.image, err = d.contentsOf(ctx, c, cmp.Or(spec.GetImage(), d.defaultImage)); err != nil {
		return nil, d.failure(err)
	}
	if b.user, err = account.Choose(spec.GetUser(), spec.GetGroup(), b.image.Accounts); err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	sockets := engineSockets(c)
	request := layout.Request{
		OwnRoot: true, Sources: sources, ProgramDir: d.ProgramDir, Symlinks: spec.GetSymlinks(), Covered: spec.GetHiddenPaths(),
		// Whoever reaches an engine's socket or its data can do all that the driver can.
		Hidden: slices.Concat([]string{d.StateDir}, d.Hidden, sockets),
	}
	if filepath.IsAbs(c.dataDir) {
		request.Hidden = append(request.Hidden, c.dataDir)
	}
	for _, m := range spec.GetMounts() {
		request.Mounts = append(request.Mounts, layout.Mount{HostPath: m.GetHostPath(), Path: m.GetPath(), Writable: m.GetWritable()})
	}
	laid, err := layout.Build(request)
	if err == nil {
		b.view, err = translate(laid.Steps)
	}
	if abi, _ := kernelcheck.LandlockABI(); err == nil && abi < kernelcheck.LandlockUnixSocketABI {
		err = refuseSockets(laid.Steps, sockets)
	}
	if err == nil {
		err = d.lookInto(c, b.image, func(ctx context.Context, f files) error {
			if err := b.fit(ctx, f); err != nil {
				return err
			}
			return b.planFurnishings(ctx, f)
		})
	}
	if err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	b.sources = laid.Sources
	if b.user.Warning != "" {
		b.warnings = append(b.warnings, b.user.Warning)
	}
	if !c.mapsOwner() {
		b.warnings = append(b.warnings, accessWarnings(laid.Steps, b.user, c.rootless || c.remapped)...)
	}
	return b, nil
}

// enforceable returns the limits that will be in force, and refuses one that would not be.
func (c *connection) enforceable(asked *driverv1.Limits) (limits, error) {
	l := limits{asked.GetCpuMillis(), asked.GetMemoryBytes(), asked.GetProcesses()}
	var flag string
	switch {
	case l.CPUMillis > 0 && !c.limitsCPU:
		flag = "--cpu"
	case l.MemoryBytes > 0 && !c.limitsMemory:
		flag = "--memory"
	case l.Processes > 0 && !c.limitsProcesses:
		flag = "--pids-limit"
	case c.limitsProcesses:
		l.Processes = cmp.Or(l.Processes, contract.DefaultProcesses)
	}
	if flag == "" {
		return l, nil
	}
	return limits{}, fmt.Errorf("%s: %s cannot enforce this limit here, for lack of a cgroup controller (a rootless engine needs cgroup v2 and systemd); "+
		"leave the flag out, or use another --driver", flag, c.title)
}

// engineSockets returns the real paths of this engine's, and of any other that is found.
func engineSockets(c *connection) (sockets []string) {
	for _, address := range []string{c.address, enginesock.Find(enginesock.Docker), enginesock.Find(enginesock.Podman)} {
		if socket, local := strings.CutPrefix(address, "unix://"); local && filepath.IsAbs(socket) {
			if real, err := filepath.EvalSymlinks(socket); err == nil {
				sockets = append(sockets, real)
			}
		}
	}
	return sockets
}

// refuseSockets is for a kernel on which a cover is all that guards a socket. The cover goes when the socket is made anew.
func refuseSockets(steps []layout.Step, sockets []string) error {
	for _, step := range steps {
		if i := slices.IndexFunc(sockets, func(socket string) bool { return step.Op == layout.Bind && within(socket, step.Source) }); i >= 0 {
			return fmt.Errorf("--mount %s: it holds the engine's socket %s, which this kernel cannot keep from the sandbox; mount a folder that does not", step.Source, sockets[i])
		}
	}
	return nil
}
