// Package project works out what `openshell run` shows of the host: the current
// folder, with the files that decide what later runs on the host kept read-only.
package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	// maxLinks is the kernel's limit on symlinks in one path.
	maxLinks = 40
	// maxGitFile holds "gitdir: " and the longest path.
	maxGitFile = 8 << 10
)

// Request holds absolute paths. Only PolicyFile and Homes may lead through symlinks.
type Request struct {
	Folder string
	// Homes are never shown whole unless a mount names them.
	Homes []string
	// PolicyFile is empty if there is none.
	PolicyFile string
	// Explicit mounts win over those that Plan would add.
	Explicit []*gatewayv1.Mount
}

// View is what the sandbox is to be given.
type View struct {
	Workdir  string
	Mounts   []*gatewayv1.Mount
	Warnings []string
}

// Plan returns an error rather than a view that protects less than it should.
func Plan(request Request) (*View, error) {
	folder := request.Folder
	view := &View{Workdir: folder, Mounts: slices.Clone(request.Explicit)}
	named := slices.IndexFunc(view.Mounts, func(m *gatewayv1.Mount) bool { return m.GetPath() == folder })
	if named < 0 {
		named = slices.IndexFunc(view.Mounts, func(m *gatewayv1.Mount) bool { return m.GetHostPath() == folder })
	}
	switch {
	case named >= 0:
		view.Workdir = view.Mounts[named].GetPath()
	case holdsHome(folder, request.Homes):
		return nil, fmt.Errorf("running in %s would show your whole home folder, with its keys; change to a project's folder, or ask for it with --mount %s",
			folder, render.ShellWord(folder+":rw"))
	default:
		view.Mounts = append(view.Mounts, &gatewayv1.Mount{HostPath: folder, Path: folder, Writable: true})
	}

	if err := view.protectGit(folder, folder, named >= 0); err != nil {
		return nil, err
	}
	if err := view.protectPolicy(request.PolicyFile); err != nil {
		return nil, err
	}
	if err := view.protectSubmodules(folder, named >= 0); err != nil {
		return nil, err
	}
	slices.SortStableFunc(view.Mounts, func(a, b *gatewayv1.Mount) int { return strings.Compare(a.GetPath(), b.GetPath()) })
	return view, nil
}

// protectGit keeps the workload from planting hooks and settings that git runs on the host.
func (v *View) protectGit(repository, folder string, folderNamed bool) error {
	git := filepath.Join(repository, ".git")
	if _, err := os.Lstat(git); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	paths := []string{git}
	if gitDir := gitDirOf(git); gitDir != "" {
		paths = append(paths, gitDir)
	}
	// Or one run could strike a submodule from the list, and the next would leave it open.
	if info, err := os.Lstat(filepath.Join(repository, modulesFile)); err == nil && info.Mode().IsRegular() {
		paths = append(paths, filepath.Join(repository, modulesFile))
	}
	for _, path := range paths {
		if link := v.replaceableLink(path, maxLinks); link != "" {
			risk := link + " is a symlink, which no mount can hold in place, so the command could point git at other files"
			if !folderNamed {
				return fmt.Errorf("%s; make .git a file with the line `gitdir: REAL-PATH`, or accept that with --mount %s", risk, render.ShellWord(folder+":rw"))
			}
			v.Warnings = append(v.Warnings, risk)
		}
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			v.protect(resolved)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot make %s read-only: %w", path, err)
		}
	}
	return nil
}

// gitDirOf returns where a .git file, as of a worktree or submodule, points.
func gitDirOf(git string) string {
	if info, err := os.Stat(git); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(git)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxGitFile))
	path, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), "gitdir: ")
	switch {
	case !ok:
		return ""
	case filepath.IsAbs(path):
		return path
	}
	return filepath.Dir(git) + "/" + path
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
	if link := v.replaceableLink(file, maxLinks); link != "" {
		return fmt.Errorf("the policy is reached through the symlink %s, which the command could replace; use --policy %s", link, render.ShellWord(resolved))
	}
	v.protect(resolved)
	return nil
}

// replaceableLink returns a symlink on the way to path that the sandbox could replace, if any.
func (v *View) replaceableLink(path string, budget int) string {
	reached := "/"
	for name := range strings.SplitSeq(path, "/") {
		next := filepath.Join(reached, name)
		if target, err := os.Readlink(next); err == nil {
			if budget == 0 || len(v.writableViews(next)) > 0 {
				return next
			}
			if !filepath.IsAbs(target) {
				target = reached + "/" + target
			}
			if link := v.replaceableLink(target, budget-1); link != "" {
				return link
			}
			if next, err = filepath.EvalSymlinks(next); err != nil {
				return ""
			}
		}
		reached = next
	}
	return ""
}

// protect covers each writable view of a host path with a read-only mount. The folders on
// the way become mounts too, or one could be renamed and another put in its place.
func (v *View) protect(host string) {
	for _, mount := range v.writableViews(host) {
		below, _ := filepath.Rel(mount.GetHostPath(), host)
		for step := below; step != "."; step = filepath.Dir(step) {
			v.Mounts = append(v.Mounts, &gatewayv1.Mount{
				HostPath: filepath.Join(mount.GetHostPath(), step), Path: filepath.Join(mount.GetPath(), step), Writable: step != below,
			})
		}
	}
}

// writableViews returns the mounts through which the sandbox can write a host path that lies inside them.
func (v *View) writableViews(host string) (views []*gatewayv1.Mount) {
	for _, mount := range v.Mounts {
		below, inside := within(mount.GetHostPath(), host)
		if inside && below != "." && mount.GetWritable() && v.mountAt(filepath.Join(mount.GetPath(), below)) == mount {
			views = append(views, mount)
		}
	}
	return views
}

// mountAt returns the innermost mount that holds a path of the sandbox.
func (v *View) mountAt(path string) (innermost *gatewayv1.Mount) {
	for _, mount := range v.Mounts {
		if _, inside := within(mount.GetPath(), path); inside && len(mount.GetPath()) > len(innermost.GetPath()) {
			innermost = mount
		}
	}
	return innermost
}

// Inside returns where the sandbox sees a host path, if a mount shows it.
func (v *View) Inside(host string) (string, bool) {
	for _, mount := range v.Mounts {
		if below, inside := within(mount.GetHostPath(), host); inside {
			return filepath.Join(mount.GetPath(), below), true
		}
	}
	return "", false
}

func within(folder, path string) (below string, inside bool) {
	below, err := filepath.Rel(folder, path)
	return below, err == nil && filepath.IsLocal(below)
}
