package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSymlinks is the kernel's limit for one lookup.
const maxSymlinks = 40

var errPlantable = errors.New("a workload could have made it; list the real path instead")

// checkSymlinks refuses a path that a workload could have redirected in an earlier run:
// one with a symlink in or below a folder that the workload's user can change.
// It reports whether the path led through any other symlink.
func checkSymlinks(path, realPath string) (linked bool, _ error) {
	if path == realPath {
		return false, nil
	}
	resolved, exposed := "/", false
	for parts, links := strings.Split(path, "/"), 0; len(parts) > 0; {
		exposed = exposed || changeable(resolved)
		next := filepath.Join(resolved, parts[0])
		parts = parts[1:]
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.EINVAL): // not a symlink
			resolved = next
			continue
		case err != nil:
			return false, err
		case exposed:
			return false, fmt.Errorf("%q is a symlink, and %w", next, errPlantable)
		case links == maxSymlinks:
			return false, unix.ELOOP
		case filepath.IsAbs(target):
			resolved = "/"
		}
		parts, links, linked = append(strings.Split(target, "/"), parts...), links+1, true
	}
	// Another sandbox that shares a mount could have removed its link just now.
	if resolved != realPath {
		return false, fmt.Errorf("it led through a symlink that has gone, and %w", errPlantable)
	}
	return linked, nil
}

// changeable goes by the folder's owner and mode, not by the policy or by how it is mounted,
// since another mount or another sandbox may show the same folder writable.
func changeable(folder string) bool {
	// The baseline lets no workload write in / itself.
	if folder == "/" {
		return false
	}
	var stat, root unix.Stat_t
	var mount unix.Statfs_t
	if errors.Join(unix.Stat(folder, &stat), unix.Stat("/", &root), unix.Statfs(folder, &mount)) != nil {
		return true
	}
	// A driver may build a read-only root or /dev under the workload's own id. No user's mount can be either.
	if (stat.Dev == root.Dev || folder == "/dev") && mount.Flags&unix.ST_RDONLY != 0 {
		return false
	}
	return int(stat.Uid) == os.Getuid() || stat.Mode&unix.S_IWOTH != 0 || unix.Access(folder, unix.W_OK) == nil
}
