// Package project works out what `openshell run` shows of the host: the current folder, its
// repository and the caller's tools, with the files that decide what later runs on the host kept read-only.
package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/cli/internal/tools"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// The gateway's limits.
const maxMounts, maxSymlinks, maxHidden = 192, 64, 64

const maxSettingsEntries = 2000

var agentHistory = []string{"projects", "sessions", "worktrees", "file-history", "shell-snapshots", "todos", "storage", "snapshot", "node_modules"}

// SandboxHome is HOME in every sandbox.
const SandboxHome = "/sandbox"

// Request holds absolute paths. Only PolicyFile, Homes, Hooks and AgentSettings may lead through symlinks.
type Request struct {
	Folder string
	// Homes are never shown whole unless a mount names them.
	Homes []string
	// PolicyFile is empty if there is none.
	PolicyFile string
	// Explicit mounts win over those that Plan would add.
	Explicit []*gatewayv1.Mount

	// Repository is nil if the folder is in none.
	Repository *Repository
	GitWrite   bool
	// Hooks is git's core.hooksPath, if that is set.
	Hooks string
	// AgentSettings are the user's own, which no sandbox may write.
	AgentSettings []string
	// Tools may be nil.
	Tools *tools.Kit
	// Home, if it is set, is shown as the sandbox's. AllHomes holds it and those of other projects.
	Home, AllHomes string
}

// Plan returns an error rather than a view that protects less than it should.
func Plan(request Request) (*View, error) {
	folder := request.Folder
	view := &View{Workdir: folder, Mounts: slices.Clone(request.Explicit), Symlinks: map[string]string{}}
	if err := CheckFolder(folder, request.Homes, request.Explicit); err != nil {
		return nil, err
	}
	named := naming(request.Explicit, folder)
	if named >= 0 {
		view.Workdir = view.Mounts[named].GetPath()
	} else {
		view.Mounts = append(view.Mounts, &gatewayv1.Mount{HostPath: folder, Path: folder, Writable: true})
	}

	for _, step := range []func() error{
		func() error { return view.protectAgentSettings(request.AgentSettings) },
		func() error { return view.addRepository(request, named >= 0) },
		func() error { return view.protectPolicy(request.PolicyFile) },
		func() error { return view.addTools(request.Tools) },
		func() error { view.addHome(request.Home, request.AllHomes); return nil },
		func() error { return view.protectSubmodules(folder, named >= 0) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	view.guard(request)
	slices.SortStableFunc(view.Mounts, func(a, b *gatewayv1.Mount) int { return strings.Compare(a.GetPath(), b.GetPath()) })
	return view, nil
}

// CheckFolder refuses to run in a folder that holds a home, unless a mount names it.
func CheckFolder(folder string, homes []string, explicit []*gatewayv1.Mount) error {
	if naming(explicit, folder) < 0 && hostpath.HoldsHome(folder, homes) {
		return fmt.Errorf("running in %s would show your whole home folder, with its keys; change to a project's folder, or ask for it with --mount %s",
			folder, render.ShellWord(folder+":rw"))
	}
	return nil
}

// naming returns the index of the mount that says where a folder is shown, or -1.
func naming(mounts []*gatewayv1.Mount, folder string) int {
	if i := slices.IndexFunc(mounts, func(m *gatewayv1.Mount) bool { return m.GetPath() == folder }); i >= 0 {
		return i
	}
	return slices.IndexFunc(mounts, func(m *gatewayv1.Mount) bool { return m.GetHostPath() == folder })
}

// protectPolicy keeps the workload from writing the rules of the next run.
func (v *View) protectPolicy(file string) error {
	// A pipe, as from <(...), has nothing to protect.
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // whoever reads the file reports it
	}
	resolved, err := filepath.EvalSymlinks(file)
	if err != nil {
		return nil //nolint:nilerr // an open file without a name, as /dev/stdin can be
	}
	if link := v.replaceableLink(file); link != "" {
		return fmt.Errorf("the policy is reached through the symlink %s, which the command could replace; use --policy %s", link, render.ShellWord(resolved))
	}
	v.protect(resolved)
	return nil
}

// protectAgentSettings follows links, since people keep such files in a repository of dotfiles.
func (v *View) protectAgentSettings(paths []string) error {
	for _, path := range paths {
		settings, err := filepath.EvalSymlinks(path)
		if err != nil {
			continue
		}
		for _, mount := range v.Mounts {
			// Agents keep checkouts there too.
			if host := mount.GetHostPath(); mount.GetWritable() && hostpath.Within(settings, host) && !strings.Contains(host[len(settings):], "/worktrees/") {
				return fmt.Errorf("%s is your agent's own configuration, which decides what it runs outside any sandbox, so it is never writable; "+
					"work on a copy, or show it read-only with --mount %s", settings, render.ShellWord(host+":ro"))
			}
		}
		v.protect(settings)
		v.protectLinkedFrom(settings)
	}
	return nil
}

// protectLinkedFrom looks at the nearest entries only, since agents keep their history there too.
func (v *View) protectLinkedFrom(settings string) {
	for queue, budget := []string{settings}, maxSettingsEntries; len(queue) > 0 && budget > 0; queue = queue[1:] {
		entries, _ := os.ReadDir(queue[0])
		budget -= len(entries)
		for _, entry := range entries {
			path := filepath.Join(queue[0], entry.Name())
			if entry.IsDir() && !slices.Contains(agentHistory, entry.Name()) {
				queue = append(queue, path)
			} else if entry.Type() == os.ModeSymlink {
				if target, err := filepath.EvalSymlinks(path); err == nil && !hostpath.Within(settings, target) {
					v.protect(target)
				}
			}
		}
	}
}

func (v *View) addHome(home, all string) {
	for _, mount := range v.views(all) {
		v.Hidden = append(v.Hidden, through(mount, all))
	}
	if home != "" && v.mountAt(SandboxHome) == nil {
		v.Mounts = append(v.Mounts, &gatewayv1.Mount{HostPath: home, Path: SandboxHome, Writable: true})
	}
}

// Installation returns what to mount so that a program outside the system folders runs:
// the folder above its bin, which has its libraries, unless that is or lies directly in
// a home folder. Such folders, like ~/.cargo and ~/.local, also hold credentials.
func Installation(program string, homes []string) string {
	folder := filepath.Dir(program)
	switch prefix := filepath.Dir(folder); {
	case hostpath.HoldsHome(folder, homes):
		return program
	case filepath.Base(folder) == "bin" && !hostpath.HoldsHome(filepath.Dir(prefix), homes):
		return prefix
	}
	return folder
}
