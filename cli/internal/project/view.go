package project

import (
	"path/filepath"
	"slices"

	"github.com/openshell/openshell/cli/internal/hostpath"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// View is what the sandbox is to be given.
type View struct {
	Workdir  string
	Mounts   []*gatewayv1.Mount
	Symlinks map[string]string
	Hidden   []string
	// Shown names what the view has of the host besides the folder and the explicit mounts.
	Shown    []Shown
	Warnings []string
	// Watch is to be asked once the command has ended.
	Watch *Watch
}

// Shown is one thing that a person should know the sandbox sees.
type Shown struct{ Name, Path string }

// show mounts a host path at its own, unless something is there already, and reports whether it did.
func (v *View) show(host string, writable bool) bool {
	if v.mountAt(host) != nil {
		return false
	}
	v.Mounts = append(v.Mounts, &gatewayv1.Mount{HostPath: host, Path: host, Writable: writable})
	return true
}

// protect covers each writable view of a host path with a read-only mount.
func (v *View) protect(host string) {
	for _, mount := range v.writableViews(host) {
		v.nest(mount, host, false)
	}
}

// open covers each view of a host path with a writable mount, which cannot be renamed.
func (v *View) open(host string) {
	for _, mount := range v.views(host) {
		v.nest(mount, host, true)
	}
}

// nest mounts a host path inside the mount that shows it. Where that is writable, the folders on
// the way become mounts too, or one could be renamed and another put in its place.
func (v *View) nest(mount *gatewayv1.Mount, host string, writable bool) {
	below, _ := filepath.Rel(mount.GetHostPath(), host)
	for step := below; step != "." && (step == below || mount.GetWritable()); step = filepath.Dir(step) {
		v.Mounts = append(v.Mounts, &gatewayv1.Mount{
			HostPath: filepath.Join(mount.GetHostPath(), step), Path: filepath.Join(mount.GetPath(), step), Writable: writable || step != below,
		})
	}
}

// views returns the mounts through which the sandbox sees a host path that lies inside them.
func (v *View) views(host string) (views []*gatewayv1.Mount) {
	for _, mount := range v.Mounts {
		if host != mount.GetHostPath() && hostpath.Within(mount.GetHostPath(), host) && v.mountAt(through(mount, host)) == mount {
			views = append(views, mount)
		}
	}
	return views
}

func (v *View) writableViews(host string) []*gatewayv1.Mount {
	return slices.DeleteFunc(v.views(host), func(mount *gatewayv1.Mount) bool { return !mount.GetWritable() })
}

// through returns where a mount shows a host path that it holds.
func through(mount *gatewayv1.Mount, host string) string {
	below, _ := filepath.Rel(mount.GetHostPath(), host)
	return filepath.Join(mount.GetPath(), below)
}

// mountAt returns the innermost mount that holds a path of the sandbox.
func (v *View) mountAt(path string) (innermost *gatewayv1.Mount) {
	for _, mount := range v.Mounts {
		if hostpath.Within(mount.GetPath(), path) && len(mount.GetPath()) > len(innermost.GetPath()) {
			innermost = mount
		}
	}
	return innermost
}

// Inside returns where the sandbox sees a real path of the host, if it does.
func (v *View) Inside(host string) (string, bool) {
	for _, mount := range v.Mounts {
		if hostpath.Within(mount.GetHostPath(), host) {
			return through(mount, host), true
		}
	}
	return host, hostpath.IsSystem(host)
}

// replaceableLink returns a symlink on the way to path that the sandbox could replace, if any.
func (v *View) replaceableLink(path string) string {
	route, _ := hostpath.Follow(path)
	if i := slices.IndexFunc(route.Links, func(link string) bool { return len(v.writableViews(link)) > 0 }); i >= 0 {
		return route.Links[i]
	}
	return ""
}

// fits keeps what add did if the gateway would take that many mounts, and reports whether it did.
func (v *View) fits(add func()) bool {
	before := len(v.Mounts)
	if add(); len(v.Mounts) <= maxMounts {
		return true
	}
	v.Mounts = v.Mounts[:before]
	return false
}
