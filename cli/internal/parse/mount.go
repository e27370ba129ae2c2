package parse

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Mounts parses HOST[:PATH][:ro|rw] values. Each HOST must exist, and comes back
// absolute and free of symlinks; that is also the default PATH.
func Mounts(values []string) ([]*gatewayv1.Mount, error) {
	var mounts []*gatewayv1.Mount
	taken := map[string]bool{}
	for _, value := range values {
		mount, err := splitMount(value)
		if err == nil {
			mount.HostPath, err = RealPath(mount.GetHostPath())
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", value, err)
		}
		if mount.GetPath() == "" {
			mount.Path = mount.GetHostPath()
		}
		if taken[mount.GetPath()] {
			return nil, fmt.Errorf("two mounts are at %s; keep one", mount.GetPath())
		}
		taken[mount.GetPath()] = true
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func splitMount(value string) (*gatewayv1.Mount, error) {
	mount := new(gatewayv1.Mount)
	parts := strings.Split(value, ":")
	if mode := strings.ToLower(parts[len(parts)-1]); len(parts) > 1 && (mode == "ro" || mode == "rw") {
		mount.Writable, parts = mode == "rw", parts[:len(parts)-1]
	}
	mount.HostPath = parts[0]
	switch {
	case parts[0] == "" || len(parts) > 2:
		return nil, errors.New("write HOST[:PATH][:ro|rw]; neither path may hold a colon")
	case len(parts) == 1:
	case !filepath.IsAbs(parts[1]):
		return nil, fmt.Errorf("%q is neither ro, rw nor an absolute path", parts[1])
	default:
		mount.Path = filepath.Clean(parts[1])
	}
	return mount, nil
}

// RealPath returns the absolute path, without symlinks, of a file that exists. It
// expands a leading ~, which shells leave alone in --mount=~/src.
func RealPath(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand ~: %w", err)
		}
		path = home + path[1:]
	}
	if !filepath.IsAbs(path) {
		// Not filepath.Abs, which would cancel a ".." against a symlink.
		current, err := os.Getwd()
		if err != nil {
			return "", fmt.Errorf("the current folder cannot be found: %w", err)
		}
		path = current + "/" + path
	}
	resolved, err := filepath.EvalSymlinks(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("%s does not exist; create it first", path)
	case err == nil && !utf8.ValidString(resolved):
		return "", fmt.Errorf("the path %q is not UTF-8; rename it", resolved)
	}
	return resolved, err
}
