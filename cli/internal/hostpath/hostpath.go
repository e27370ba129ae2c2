// Package hostpath answers questions about the host's paths: where one leads, and what kind of place that is.
package hostpath

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// maxLinks is the kernel's limit on symlinks in one path.
const maxLinks = 40

// A Route is how a path resolves.
type Route struct {
	Real string
	// Links are the symlinks on the way, each named by its real folder.
	Links []string
	// steps are all that the way passes.
	steps []string
}

// Follow resolves an absolute path as the kernel does. On an error the route goes as far as it could be followed.
func Follow(path string) (Route, error) {
	route := Route{Real: "/"}
	for parts := strings.Split(path, "/"); len(parts) > 0; {
		next := filepath.Join(route.Real, parts[0])
		parts, route.steps = parts[1:], append(route.steps, next)
		target, err := os.Readlink(next)
		switch {
		case err == nil && len(route.Links) == maxLinks:
			return route, syscall.ELOOP
		case err == nil:
			route.Links, parts = append(route.Links, next), append(strings.Split(target, "/"), parts...)
			if filepath.IsAbs(target) {
				route.Real = "/"
			}
		case errors.Is(err, syscall.EINVAL): // not a symlink
			route.Real = next
		default:
			return route, err
		}
	}
	return route, nil
}

// Enters reports whether the way ends at one of the folders, or passes anything inside one.
func (r Route) Enters(folders map[string]bool) bool {
	return folders[r.Real] || slices.ContainsFunc(r.steps, func(step string) bool { return folders[filepath.Dir(step)] })
}

// Within reports whether a clean, absolute path is the folder or lies in it.
func Within(folder, path string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && folder != "" && (rest == "" || rest[0] == '/' || folder == "/")
}

// IsSystem reports whether every local sandbox has a real path already.
func IsSystem(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return slices.Contains([]string{"usr", "etc", "opt", "bin", "sbin"}, top) || strings.HasPrefix(top, "lib")
}

// HoldsHome reports whether the folder is the root, one of the homes, or above one.
func HoldsHome(folder string, homes []string) bool {
	info, err := os.Stat(folder)
	if err != nil || folder == "/" {
		return true
	}
	for _, home := range homes {
		resolved, _ := filepath.EvalSymlinks(home)
		for _, path := range []string{home, resolved} {
			// Compared as files, which also sees through bind mounts.
			for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
				if above, err := os.Stat(path); err == nil && os.SameFile(info, above) {
					return true
				}
			}
		}
	}
	return false
}

// SameFile reports whether both paths lead to one file.
func SameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}
