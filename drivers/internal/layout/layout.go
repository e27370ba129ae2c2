// Package layout works out a sandbox's mounts, and what must be hidden or held in
// place so that none of them leads to the control plane. It changes nothing.
package layout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/internal/kernelcheck/mountinfo"
)

// Mount is what a user asked for.
type Mount struct {
	HostPath, Path string
	Writable       bool
}

// Request describes a sandbox and its host. All paths are absolute.
type Request struct {
	Mounts []Mount
	// Sources is an earlier Layout's. Those paths are not resolved again, because
	// the workload has had the chance to put symlinks in their way.
	Sources map[string]string
	// OwnRoot means that an image takes the place of the host's system folders.
	OwnRoot bool
	// Changeable are the driver's own folders in which a workload can rename. Those on the way
	// to a mount in one are pinned. It is for a driver that can pin a folder that is not the host's.
	Changeable []string
	// Home and Runtime hold no symlink. A driver that provides either by itself leaves it empty.
	Home, Runtime string
	ProgramDir    string
	Hidden        []string
	// Symlinks, from path to target, and Covered are in the sandbox's terms.
	Symlinks map[string]string
	Covered  []string
}

// Layout is what a driver has to do to a sandbox's filesystem.
type Layout struct {
	Links map[string]string
	Steps []Step
	// Sources maps each host path to its real path.
	Sources map[string]string
}

type builder struct {
	Layout
	guards     guards
	changeable []string
	// placed are the mounts so far, each after any that it lies in.
	placed []Step
	pinned map[string]bool
}

// Build returns an error, with its remedy, for any mount that cannot be made safely.
func Build(req Request) (Layout, error) {
	if len(req.Mounts) > maxMounts {
		return Layout{}, fmt.Errorf("--mount: %d mounts are more than the limit of %d; mount a folder that holds several", len(req.Mounts), maxMounts)
	}
	b := builder{Layout: Layout{Links: map[string]string{}, Sources: map[string]string{}}, changeable: req.Changeable, pinned: map[string]bool{}}
	var err error
	if b.guards, err = findGuards(req.Hidden, req.ProgramDir); err != nil {
		return Layout{}, err
	}
	if !req.OwnRoot {
		if err := b.addSystem(); err != nil {
			return Layout{}, err
		}
	}
	home := Step{Op: Bind, Path: Home, Source: req.Home, Writable: true, Create: true, Origin: Private}
	if req.Home != "" {
		b.Steps, b.placed = append(b.Steps, home), append(b.placed, home)
	}
	if req.Runtime != "" {
		b.Steps = append(b.Steps, Step{Op: Bind, Path: RuntimePath, Source: req.Runtime, Create: true, Origin: Program})
	}

	var binds []Step
	for _, m := range req.Mounts {
		bind, err := b.check(m, req.Sources[m.HostPath])
		if err != nil {
			return Layout{}, fmt.Errorf("--mount %s: %w", m.HostPath, err)
		}
		b.Sources[m.HostPath] = bind.Source
		binds = append(binds, bind)
	}
	// A path sorts after every folder that it lies in.
	slices.SortStableFunc(binds, func(x, y Step) int { return cmp.Compare(x.Path, y.Path) })
	binds = slices.Compact(binds)
	for i, bind := range binds {
		if i > 0 && binds[i-1].Path == bind.Path {
			return Layout{}, fmt.Errorf("--mount: two different mounts are at %s; keep one", bind.Path)
		}
		if err := b.place(bind); err != nil {
			return Layout{}, fmt.Errorf("--mount %s: %w", bind.Source, err)
		}
	}
	for _, p := range slices.Sorted(maps.Keys(req.Symlinks)) {
		if err := b.link(p, req.Symlinks[p]); err != nil {
			return Layout{}, fmt.Errorf("symlink %s: %w", p, err)
		}
	}
	for _, p := range outermost(slices.Sorted(slices.Values(req.Covered))) {
		if err := b.cover(p); err != nil {
			return Layout{}, fmt.Errorf("hidden path %s: %w", p, err)
		}
	}
	return b.Layout, nil
}

// mountAt returns the innermost mount that holds a path of the sandbox.
func (b *builder) mountAt(p string) (Step, bool) {
	for _, outer := range slices.Backward(b.placed) {
		if within(p, outer.Path) {
			return outer, true
		}
	}
	return Step{}, false
}

func (b *builder) link(p, target string) error {
	p, err := b.checkDestination(p)
	if err := cmp.Or(err, checkPath(target)); err != nil {
		return err
	}
	if outer, inside := b.mountAt(p); inside {
		return fmt.Errorf("it lies in %s, where nothing is created; choose another path", outer.Path)
	}
	b.Steps = append(b.Steps, Step{Op: Link, Path: p, Source: target})
	return nil
}

func (b *builder) cover(p string) error {
	p, err := b.checkDestination(p)
	if err != nil {
		return err
	}
	outer, inside := b.mountAt(p)
	if !inside {
		return errors.New("no mount shows it; leave it out")
	}
	if outer.Writable {
		for _, dir := range between(outer.Path, p) {
			b.pin(dir, false)
		}
	}
	b.Steps = append(b.Steps, Step{Op: Cover, Path: p})
	return nil
}

func isSystemFolder(p string) bool {
	return slices.Contains([]string{"/usr", "/etc", "/opt", "/bin", "/sbin"}, p) || path.Dir(p) == "/" && strings.HasPrefix(p, "/lib")
}

func (b *builder) addSystem() error {
	entries, err := os.ReadDir("/")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		p := "/" + entry.Name()
		switch {
		case !isSystemFolder(p):
		case entry.Type() == os.ModeSymlink:
			if b.Links[p], err = os.Readlink(p); err != nil {
				return err
			}
		case entry.IsDir():
			bind := Step{Op: Bind, Path: p, Source: p, Create: true}
			if p != "/etc" { // which the fence puts together itself
				b.Steps = append(b.Steps, bind)
			}
			b.guard(bind)
		}
	}
	return nil
}

// place adds a user's mount inside whichever mount already holds its path.
func (b *builder) place(bind Step) error {
	bind.Create = true
	if _, nested := b.mountAt(bind.Path); !nested {
		if top := holder(b.changeable, bind.Path); top != "" {
			for _, dir := range between(top, bind.Path) {
				b.pin(dir, true)
			}
		}
	}
	for _, outer := range slices.Backward(b.placed) {
		onHost, inside := mountinfo.Rebase(bind.Path, outer.Path, outer.Source)
		if !inside {
			continue
		}
		if bind.Path == outer.Path {
			break
		}
		// Whatever stands for the home is the workload's own, so mount points can be made in it.
		if (outer.Path != Home || !outer.Writable) && !newInEtc(outer, bind.Path) {
			bind.Create = false
			if err := checkMountPoint(bind, outer, onHost); err != nil {
				return err
			}
		}
		if outer.Writable {
			for _, dir := range between(outer.Path, bind.Path) {
				b.pin(dir, bind.Create)
			}
		}
		break
	}
	b.Steps = append(b.Steps, bind)
	b.guard(bind)
	return nil
}

// newInEtc reports whether p lies in no entry of the host's /etc. The folder itself is ours.
func newInEtc(outer Step, p string) bool {
	if outer.Path != "/etc" {
		return false
	}
	_, err := os.Lstat(append(between("/etc", p), p)[0])
	return os.IsNotExist(err)
}

// guard follows a mount with the steps that keep the control plane out of its reach.
func (b *builder) guard(bind Step) {
	b.placed = append(b.placed, bind)
	// Earlier pins below this mount are now covered by it.
	maps.DeleteFunc(b.pinned, func(p string, _ bool) bool { return within(p, bind.Path) })
	if bind.Writable {
		for _, p := range seenThrough(bind, b.guards.approaches) {
			b.pin(p, false)
		}
		for _, p := range outermost(seenThrough(bind, b.guards.programs)) {
			b.Steps = append(b.Steps, Step{Op: Seal, Path: p})
		}
	}
	for _, p := range outermost(seenThrough(bind, slices.Concat(b.guards.hidden, kernelFolders))) {
		b.Steps = append(b.Steps, Step{Op: Cover, Path: p})
	}
}

func (b *builder) pin(p string, create bool) {
	if !b.pinned[p] {
		b.pinned[p] = true
		b.Steps = append(b.Steps, Step{Op: Pin, Path: p, Create: create})
	}
}

// seenThrough returns, parents first, where a mount shows host paths that lie below its source.
func seenThrough(bind Step, hostPaths []string) []string {
	var seen []string
	for _, hostPath := range hostPaths {
		if p, ok := mountinfo.Rebase(hostPath, bind.Source, bind.Path); ok && p != bind.Path {
			seen = append(seen, p)
		}
	}
	slices.Sort(seen)
	return slices.Compact(seen)
}

// outermost drops each of the sorted paths that lies in another.
func outermost(sorted []string) []string {
	var kept []string
	for _, p := range sorted {
		if holder(kept, p) == "" {
			kept = append(kept, p)
		}
	}
	return kept
}

// between lists the folders below outer that inner lies in, parents first.
func between(outer, inner string) []string {
	var dirs []string
	for dir := path.Dir(inner); len(dir) > len(outer); dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

// within reports whether p is dir or lies in it.
func within(p, dir string) bool {
	_, ok := mountinfo.Rebase(p, dir, "/")
	return ok
}

// holder returns the first of dirs that p is within.
func holder(dirs []string, p string) string {
	for _, dir := range dirs {
		if within(p, dir) {
			return dir
		}
	}
	return ""
}
