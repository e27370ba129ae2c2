package project

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/tools"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// systemPath is what a sandbox has unless it is told otherwise.
var systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

func (v *View) addTools(kit *tools.Kit) error {
	if kit == nil {
		return nil
	}
	chosen := slices.Clone(v.Mounts)
	for _, item := range kit.Items {
		added := false
		for _, path := range item.Paths {
			added = v.show(path, false) || added
		}
		if added {
			v.Shown = append(v.Shown, Shown{item.Name, item.Root})
		}
	}
	for link, target := range kit.Links {
		if v.mountAt(link) == nil && !hostpath.Within(SandboxHome, link) {
			v.Symlinks[link] = target
		}
	}
	for _, path := range kit.Hidden {
		// What the user mounts is theirs to show.
		mount := v.mountAt(path)
		if mount == nil && hostpath.IsSystem(path) || mount != nil && !slices.Contains(chosen, mount) {
			v.Hidden = append(v.Hidden, path)
		}
	}
	if len(v.Mounts) >= maxMounts || len(v.Symlinks) > maxSymlinks || len(v.Hidden) >= maxHidden {
		return fmt.Errorf("the toolchains on your PATH take more than %d mounts, %d symlinks or %d hidden files; shorten PATH, or add --no-toolchains", maxMounts, maxSymlinks, maxHidden)
	}
	return nil
}

// SearchPath returns the sandbox's PATH, which has the caller's folders that it can see something of, and the caller's other folders.
func (v *View) SearchPath(callers []string) (path string, unseen []string) {
	var kept []string
	for _, entry := range callers {
		if inside := v.searchable(entry); inside == "" {
			if entries, _ := filepath.Glob(entry + "/*"); len(entries) > 0 && !slices.Contains(unseen, entry) {
				unseen = append(unseen, entry)
			}
		} else if !slices.Contains(kept, inside) {
			kept = append(kept, inside)
		}
	}
	for _, entry := range systemPath {
		if !slices.Contains(kept, entry) {
			kept = append(kept, entry)
		}
	}
	return strings.Join(kept, ":"), unseen
}

// searchable returns what the sandbox calls an entry of the caller's PATH, or "".
func (v *View) searchable(entry string) string {
	if !filepath.IsAbs(entry) || hostpath.IsSystem(entry) {
		return entry
	}
	route, _ := hostpath.Follow(entry)
	inside, shown := v.Inside(route.Real)
	switch {
	case shown && len(route.Links) == 0 && inside == route.Real:
		return entry // even if it is yet to be made, as a project's node_modules/.bin can be
	case !hostpath.SameFile(entry, route.Real):
		return ""
	case shown:
		return inside
	}
	for link := range v.Symlinks {
		if filepath.Dir(link) == route.Real {
			return route.Real
		}
	}
	if slices.ContainsFunc(v.Mounts, func(m *gatewayv1.Mount) bool { return filepath.Dir(m.GetPath()) == route.Real }) {
		return route.Real
	}
	return ""
}
