package testbed

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	scratchPrefix = "openshell-bed"
	// cgroupList is the file in a scratch folder that names the cgroups which go with it.
	cgroupList = "cgroups"
)

// scratch is all that a server has outside the namespaces: a folder, and perhaps cgroups.
// The folder is locked while in use, so what a killed test left can be told apart and removed.
type scratch struct {
	dir  string
	lock *os.File
}

func newScratch() (*scratch, error) {
	sweep()
	dir, err := os.MkdirTemp("", scratchPrefix)
	if err != nil {
		return nil, err
	}
	s, err := lockScratch(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	// The list comes after the lock: sweep keeps off folders that have none.
	if err := errors.Join(os.Chmod(dir, 0o755), s.record(nil)); err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

func lockScratch(dir string) (*scratch, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		return nil, err
	}
	return &scratch{dir: dir, lock: lock}, nil
}

func (s *scratch) record(groups cgroups) error {
	return os.WriteFile(filepath.Join(s.dir, cgroupList), []byte(strings.Join(groups, "\n")), 0o600)
}

func (s *scratch) remove() error {
	defer s.lock.Close()
	list, _ := os.ReadFile(filepath.Join(s.dir, cgroupList))
	if err := cgroups(strings.Fields(string(list))).remove(); err != nil {
		return err
	}
	return os.RemoveAll(s.dir)
}

// sweep removes what killed tests left. Their processes ended with their PID namespaces.
func sweep() {
	lists, _ := filepath.Glob(filepath.Join(os.TempDir(), scratchPrefix+"[0-9]*", cgroupList))
	for _, list := range lists {
		dir := filepath.Dir(list)
		// Anyone can make a folder of this name.
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		if s, err := lockScratch(dir); err == nil {
			_ = s.remove() // The next sweep tries again.
		}
	}
}
