package kernelcheck

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/kernelcheck/mountinfo"
)

// ControlLeaf is the child group that our own programs move to under cgroup v2,
// where a group that holds processes cannot give controllers to its children.
const ControlLeaf = "openshell-control"

// Cgroup is our own group, below which a sandbox's can be made. Staying below it
// keeps sandboxes within whatever limits were put on us.
type Cgroup struct {
	Dir string
	V2  bool
	// Occupants, all of them our own programs, must first move to [ControlLeaf].
	Occupants []int
}

// Lack says why a controller cannot be used.
type Lack struct{ Cause, Remedy string }

func (l *Lack) Error() string { return l.Cause + "; " + l.Remedy }

const delegateRemedy = "run `openshell gateway stop`, then give the gateway a cgroup of its own with " +
	"`systemd-run --user --scope -p Delegate=yes openshell gateway start` (as root, without --user)"

// FindCgroup says where this process can use a controller. It changes nothing.
func FindCgroup(controller string) (Cgroup, *Lack) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Cgroup{}, &Lack{err.Error(), "use a kernel built with CONFIG_CGROUPS"}
	}
	mounts, err := mountinfo.Read()
	if err != nil {
		return Cgroup{}, &Lack{err.Error(), "mount /proc"}
	}
	return findCgroup(controller, string(membership), mounts)
}

func findCgroup(controller, membership string, mounts []mountinfo.Mount) (Cgroup, *Lack) {
	group, v2 := ownGroup(controller, membership)
	// The last mount is the one on top.
	for _, m := range slices.Backward(mounts) {
		serves := v2 && m.Type == "cgroup2" || !v2 && m.Type == "cgroup" && slices.Contains(m.Options, controller)
		dir, shown := m.Shows(group)
		switch {
		case !serves || !shown:
		case v2:
			return delegated(controller, dir)
		case unix.Access(dir, unix.W_OK) != nil:
			return Cgroup{}, &Lack{"this user cannot make cgroups in " + dir, "run as root, or boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1)"}
		default:
			return Cgroup{Dir: dir}, nil
		}
	}
	return Cgroup{}, &Lack{"no cgroup filesystem with the " + controller + " controller is mounted", "mount cgroup2 on /sys/fs/cgroup"}
}

// ownGroup prefers v1, since a controller that is bound there is absent from v2.
func ownGroup(controller, membership string) (group string, v2 bool) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), controller):
			return fields[2], false
		case fields[0] == "0":
			group = fields[2]
		}
	}
	return group, true
}

func delegated(controller, dir string) (Cgroup, *Lack) {
	if filepath.Base(dir) == ControlLeaf {
		dir = filepath.Dir(dir)
	}
	for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control"} {
		if unix.Access(filepath.Join(dir, name), unix.W_OK) != nil {
			return Cgroup{}, &Lack{"this user cannot make cgroups in " + dir, delegateRemedy}
		}
	}
	if !slices.Contains(words(dir, "cgroup.controllers"), controller) {
		return Cgroup{}, &Lack{"the " + controller + " controller is not delegated to " + dir, delegateRemedy}
	}
	group := Cgroup{Dir: dir, V2: true}
	if _, err := os.Stat(filepath.Join(dir, "cgroup.type")); err != nil {
		return group, nil //nolint:nilerr // Only the root group has no type, and it may hold processes.
	}
	for _, word := range words(dir, "cgroup.procs") {
		pid, _ := strconv.Atoi(word)
		if !ourProgram(pid) {
			return Cgroup{}, &Lack{"the cgroup " + dir + " also holds other programs", delegateRemedy}
		}
		group.Occupants = append(group.Occupants, pid)
	}
	return group, nil
}

// ourProgram goes by the command name, which can be read even where the executable cannot.
func ourProgram(pid int) bool {
	name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
	exited := pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	return exited || pid == os.Getpid() || strings.HasPrefix(string(name), "openshell")
}

func words(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}
