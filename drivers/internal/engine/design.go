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
	request := layout.Request{
		OwnRoot: true, Sources: sources, ProgramDir: d.ProgramDir, Symlinks: spec.GetSymlinks(), Covered: spec.GetHiddenPaths(),
		// Whoever reaches the engine's socket or its data can do all that the driver can.
		Hidden: slices.DeleteFunc(append([]string{d.StateDir, c.dataDir, strings.TrimPrefix(c.address, "unix://")}, d.Hidden...),
			func(path string) bool { return !filepath.IsAbs(path) }),
	}
	for _, m := range spec.GetMounts() {
		request.Mounts = append(request.Mounts, layout.Mount{HostPath: m.GetHostPath(), Path: m.GetPath(), Writable: m.GetWritable()})
	}
	files, err := layout.Build(request)
	if err == nil {
		b.view, err = translate(files.Steps)
	}
	if err != nil {
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	b.sources = files.Sources
	if b.user.Warning != "" {
		b.warnings = append(b.warnings, b.user.Warning)
	}
	if !c.mapsOwner() {
		b.warnings = append(b.warnings, accessWarnings(files.Steps, b.user, c.rootless || c.remapped)...)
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
