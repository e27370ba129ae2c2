package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/kernelcheck/mountinfo"
)

// maxSymlinks is the kernel's limit for one lookup.
const maxSymlinks = 40

// guards are the host paths that make up the control plane, under every name that
// the host's own mounts give them.
type guards struct {
	hidden   []string
	programs []string
	// approaches are the folders and symlinks on the way to the others. Whoever
	// replaces one decides what the path means.
	approaches []string
}

func findGuards(hidden []string, programDir string) (guards, error) {
	mounts, err := mountinfo.Read()
	if err != nil {
		return guards{}, err
	}
	entries, err := os.ReadDir(programDir)
	if err != nil {
		return guards{}, err
	}
	var g guards
	var ways []string
	add := func(list *[]string, p string, withParts bool) error {
		resolved, way, err := walk(p)
		ways = append(ways, way...)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("find %s: %w", p, err)
		}
		*list = append(*list, names(resolved, mounts, withParts)...)
		return nil
	}
	for _, dir := range hidden {
		err = errors.Join(err, add(&g.hidden, dir, true))
	}
	err = errors.Join(err, add(&g.programs, programDir, false))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "openshell") && !entry.IsDir() {
			err = errors.Join(err, add(&g.programs, path.Join(programDir, entry.Name()), false))
		}
	}
	slices.Sort(ways)
	for _, p := range slices.Compact(ways) {
		g.approaches = append(g.approaches, names(p, mounts, false)...)
	}
	return g, err
}

// walk resolves a path, and lists what it passed on the way.
func walk(p string) (resolved string, way []string, err error) {
	resolved = "/"
	parts := strings.Split(p, "/")
	for links := 0; len(parts) > 0; {
		next := path.Join(resolved, parts[0])
		parts = parts[1:]
		if next == resolved {
			continue
		}
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.EINVAL): // not a symlink
			resolved = next
		case err != nil:
			return "", way, err
		case links == maxSymlinks:
			return "", way, unix.ELOOP
		default:
			links++
			parts = append(strings.Split(target, "/"), parts...)
			if path.IsAbs(target) {
				resolved = "/"
			}
		}
		way = append(way, next)
	}
	return resolved, slices.DeleteFunc(way, func(p string) bool { return p == resolved }), nil
}

// names returns a real path and every other at which a bind mount shows the same
// file. withParts adds the mounts that show only something below it.
func names(resolved string, mounts []mountinfo.Mount, withParts bool) []string {
	found := []string{resolved}
	keep := func(original, alias string) {
		if !slices.Contains(found, alias) && sameFile(original, alias) {
			found = append(found, alias)
		}
	}
	// Which mount is on top is not worked out: sameFile discards the wrong guesses.
	for _, home := range mounts {
		inFilesystem, ok := mountinfo.Rebase(resolved, home.Point, home.Root)
		if !ok {
			continue
		}
		for _, other := range mounts {
			if other.Device != home.Device {
				continue
			}
			if alias, ok := other.Shows(inFilesystem); ok {
				keep(resolved, alias)
			} else if part, ok := mountinfo.Rebase(other.Root, inFilesystem, resolved); ok && withParts {
				keep(part, other.Point)
			}
		}
	}
	return found
}

func sameFile(a, b string) bool {
	x, errX := os.Lstat(a)
	y, errY := os.Lstat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}
