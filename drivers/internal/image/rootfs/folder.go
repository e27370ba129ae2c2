package rootfs

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// folder is the one that entries are going into. It stays open, since they come in runs.
type folder struct {
	// asked is how the layer spelt it, and path is where that leads.
	asked, path string
	fd          int
	modified    unix.Timespec
}

func (u *Unpacker) enter(dir string) (*folder, error) {
	if u.parent != nil && u.parent.asked == dir {
		return u.parent, nil
	}
	u.leave()
	resolved, err := Resolve(u.root, dir, nil)
	if err != nil {
		return nil, err
	}
	fd, err := u.makeFolder(resolved)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	u.parent = &folder{asked: dir, path: resolved, fd: fd, modified: stat.Mtim}
	for p := resolved; p != "/" && !u.noted(p, written); p = path.Dir(p) {
		u.note(p, written)
	}
	return u.parent, err
}

// leave gives the folder back the time that its own entry gave it.
func (u *Unpacker) leave() {
	if f := u.parent; f != nil {
		// A later entry may have removed it.
		_ = unix.UtimesNanoAt(f.fd, ".", []unix.Timespec{f.modified, f.modified}, 0)
		unix.Close(f.fd)
		u.parent = nil
	}
}

// makeFolder opens a resolved path, making the folders that a layer only implies.
func (u *Unpacker) makeFolder(p string) (int, error) {
	fd, err := open(u.root, p, unix.O_PATH|unix.O_DIRECTORY)
	if !isAbsent(err) || p == "/" {
		return fd, err
	}
	if err := u.charge(0); err != nil {
		return -1, err
	}
	parent, err := u.makeFolder(path.Dir(p))
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	name := path.Base(p)
	if err := unix.Unlinkat(parent, name, 0); err != nil && !errors.Is(err, unix.ENOENT) {
		return -1, err
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		return -1, err
	}
	if err := unix.Fchmodat(parent, name, 0o755, 0); err != nil {
		return -1, err
	}
	return open(u.root, p, unix.O_PATH|unix.O_DIRECTORY)
}
