package testbed

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroups is one folder in each hierarchy.
type cgroups []string

// childCgroups names, but does not make, a child of each of the caller's cgroups.
func childCgroups(name string) (cgroups, error) {
	if _, err := os.Stat(filepath.Join(cgroupRoot, "memory")); err != nil {
		return nil, errors.New("the test bed needs cgroup v1 controllers, and this machine has none")
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups cgroups
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		parent := filepath.Join(cgroupRoot, cmp.Or(strings.TrimPrefix(fields[1], "name="), "unified"), fields[2])
		if _, err := os.Stat(parent); err == nil {
			groups = append(groups, filepath.Join(parent, name))
		} else if fields[1] != "" { // The v2 hierarchy is listed even where it is not mounted.
			return nil, err
		}
	}
	return groups, nil
}

func (groups cgroups) create() error {
	for _, group := range groups {
		if err := os.Mkdir(group, 0o755); err != nil {
			return err
		}
		// A new cpuset takes no process until it has these.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(filepath.Dir(group), name)); err == nil {
				if err := os.WriteFile(filepath.Join(group, name), value, 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// tree lists the groups and all below them, children first.
func (groups cgroups) tree() []string {
	var dirs []string
	for _, group := range groups {
		_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}

// kill signals every process in the groups, and says whether there was any.
func (groups cgroups) kill() (found bool) {
	for _, dir := range groups.tree() {
		members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			if pid, _ := strconv.Atoi(member); pid > 0 {
				found = true
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		// A paused container cannot die. Only the freezer has this file.
		_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0)
	}
	return found
}

// remove fails while a process is left.
func (groups cgroups) remove() error {
	for _, dir := range groups.tree() {
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}
