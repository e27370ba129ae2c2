package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// createForRun does without the paths that `run` adds unasked, if a boundary does not allow them.
// It looks only after a refusal, so that a run under no boundary makes no call for it.
func (a *app) createForRun(ctx context.Context, spec *gatewayv1.SandboxSpec, rules *policy.Policy, providers providerFlags) (*launch, error) {
	l, refusal := a.create(ctx, &gatewayv1.CreateSandboxRequest{Spec: spec, Policy: string(rules.YAML())}, providers)
	files := rules.Files()
	ownChoice := !slices.Equal(files.ReadWrite, slices.Concat(policy.Default().Files().ReadWrite, everydayReadWrite))
	if ownChoice || !errors.Is(refusal, openshell.ErrOutsideBoundary) {
		return l, refusal
	}
	current, err := a.client.Boundaries.GetBoundary(ctx, &gatewayv1.GetBoundaryRequest{Scope: a.parent()})
	if err != nil {
		return nil, refusal
	}
	var dropped []string
	for _, boundary := range []*gatewayv1.Boundary{current.GetBoundary(), current.GetGatewayBoundary()} {
		if ceiling, _, err := policy.Parse("boundary", []byte(boundary.GetPolicy())); err == nil {
			dropped = append(dropped, trimFiles(&files, ceiling)...)
		}
	}
	if len(dropped) == 0 {
		return nil, refusal
	}
	rules.Filesystem = &files
	if l, err = a.create(ctx, &gatewayv1.CreateSandboxRequest{Spec: spec, Policy: string(rules.YAML())}, providers); err == nil {
		a.say("openshell: the boundary does not allow these, so the command does without: %s", strings.Join(dropped, " "))
	}
	return l, err
}

// trimFiles leaves the paths that the ceiling allows, and returns the others.
func trimFiles(files *policy.Filesystem, ceiling *policy.Policy) (dropped []string) {
	listed, baseline := ceiling.Files(), ceiling.BaselinePaths()
	writable := slices.Concat(listed.ReadWrite, baseline.ReadWrite)
	readable := slices.Concat(writable, listed.ReadOnly, baseline.ReadOnly)
	// In an image `run` asks for all of it, and then the usual folders must do.
	if slices.Contains(files.ReadOnly, "/") && !slices.Contains(readable, "/") {
		files.ReadOnly = slices.Concat(files.ReadOnly, policy.Default().Files().ReadOnly, everydayFolders)
	}
	keep := func(paths, granted []string) []string {
		return slices.DeleteFunc(paths, func(path string) bool {
			allowed := slices.ContainsFunc(granted, func(folder string) bool { return hostpath.Within(folder, path) })
			if !allowed {
				dropped = append(dropped, path)
			}
			return !allowed
		})
	}
	files.ReadOnly, files.ReadWrite = keep(files.ReadOnly, readable), keep(files.ReadWrite, writable)
	return dropped
}
