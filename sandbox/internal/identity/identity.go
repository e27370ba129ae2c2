// Package identity names the program behind a system call, and its ancestors, from /proc.
//
// A script is its interpreter, and the hash covers the main executable only, not
// its libraries. An orphan has lost its ancestors.
package identity

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/procfs"
)

const (
	// maxAncestors bounds the work for one connection. Farther ones are left out.
	maxAncestors = 64
	// maxWalks allows for an ancestor or two exiting while the chain is read.
	maxWalks = 3
)

var errReparented = errors.New("its ancestors kept changing")

// A Resolver names callers. The zero value is ready, and is safe for concurrent use.
type Resolver struct {
	hashes hashCache
}

// Identify returns a thread's process id and executables, its own first. The caller must
// check afterwards that the thread is still the one that it meant.
func (r *Resolver) Identify(tid int) (pid int, chain []*runtimev1.Executable, err error) {
	for range maxWalks {
		if pid, chain, err = r.walk(tid); !errors.Is(err, errReparented) {
			break
		}
	}
	return pid, chain, err
}

func (r *Resolver) walk(tid int) (pid int, chain []*runtimev1.Executable, err error) {
	child, err := openTask(tid)
	if err != nil {
		return 0, nil, fmt.Errorf("read the caller: %w", err)
	}
	defer func() { child.close() }()
	pid = child.status.PID
	executable, err := r.describe(child)
	if err != nil {
		return pid, nil, fmt.Errorf("read the caller's executable: %w", err)
	}
	chain = append(chain, executable)
	for child.status.Parent > 1 && len(chain) <= maxAncestors {
		parent, err := openTask(child.status.Parent)
		if err == nil {
			executable, err = r.describe(parent)
		}
		// Had the parent exited, and its id been reused, the child would have another by now.
		if now, gone := procfs.ReadStatusAt(child.folder, "status"); gone != nil || now.Parent != child.status.Parent {
			err = errReparented
		}
		// One that is exiting loses its executable just before its children, so it counts as gone.
		if errors.Is(err, unix.ENOENT) && parent != nil {
			parent.close()
			break
		}
		if err != nil {
			parent.close()
			return pid, nil, fmt.Errorf("read the executable of ancestor %d: %w", child.status.Parent, err)
		}
		chain = append(chain, executable)
		child.close()
		child = parent
	}
	return pid, chain, nil
}

// describe takes the path and the hash from one open file, so they cannot disagree.
func (r *Resolver) describe(t *task) (*runtimev1.Executable, error) {
	file, err := t.openExecutable()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	path, err := os.Readlink(descriptorPath(file))
	if err != nil {
		return nil, err
	}
	if former, marked := strings.CutSuffix(path, " (deleted)"); marked && !isAt(file, path) {
		path = former
	}
	sum, err := r.hashes.sum(file)
	if err != nil {
		return nil, err
	}
	return &runtimev1.Executable{Path: []byte(path), Sha256: sum}, nil
}

func isAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(path)
	return err == nil && os.SameFile(opened, named)
}

func descriptorPath(file *os.File) string {
	return "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
}

// A task is held by its /proc folder, which never comes to mean a later one with the same id.
type task struct {
	folder int
	status procfs.Status
}

func openTask(id int) (*task, error) {
	folder, err := unix.Open(procfs.Path(id, ""), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	t := &task{folder: folder}
	if t.status, err = procfs.ReadStatusAt(folder, "status"); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *task) close() {
	if t != nil {
		unix.Close(t.folder)
	}
}

// openExecutable reaches the running file even if it was deleted or replaced.
func (t *task) openExecutable() (*os.File, error) {
	fd, err := unix.Openat(t.folder, "exe", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		// The first thread has exited, but others may live.
		for _, tid := range procfs.Threads(t.status.PID) {
			if fd, err = unix.Openat(t.folder, "task/"+strconv.Itoa(tid)+"/exe", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				break
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "executable"), nil
}
