package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/rmtree"
)

// block is what an entry, and the last part of a file, is reckoned to take on disk.
const block = 4096

// Limits hold for all the layers together, whatever a later one removes.
type Limits struct{ Bytes, Entries int64 }

// Unpacker applies layers to a folder, lowest first. After an error, the folder is of no use.
type Unpacker struct {
	root   string
	limits Limits
	// Used is what has been written so far.
	Used Limits

	// notes are keyed by a hash of the path, so that long names take no more memory.
	notes  map[uint64]note
	seed   maphash.Seed
	parent *folder
	buffer []byte
}

// note is what the current layer has done at a path.
type note uint8

const (
	written note = 1 << iota
	pruned
	leftOut
)

// NewUnpacker takes an existing folder.
func NewUnpacker(root string, limits Limits) *Unpacker {
	return &Unpacker{root: root, limits: limits, seed: maphash.MakeSeed(), buffer: make([]byte, 256<<10)}
}

// Apply reads one layer, an uncompressed tar, up to its end marker.
func (u *Unpacker) Apply(layer io.Reader) error {
	u.notes = map[uint64]note{}
	defer u.leave()
	for entries := tar.NewReader(layer); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := u.add(header, entries); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

func (u *Unpacker) note(p string, n note) { u.notes[maphash.String(u.seed, p)] |= n }

func (u *Unpacker) noted(p string, n note) bool { return u.notes[maphash.String(u.seed, p)]&n != 0 }

// charge counts one entry.
func (u *Unpacker) charge(size int64) error {
	if u.Used.Entries++; u.Used.Entries > u.limits.Entries {
		return fmt.Errorf("the image has more than the limit of %d files", u.limits.Entries)
	}
	if size > u.limits.Bytes-u.Used.Bytes-block {
		return fmt.Errorf("the image unpacks to more than the limit of %d MiB", u.limits.Bytes>>20)
	}
	u.Used.Bytes += max(size, 0)/block*block + block
	return nil
}

func (u *Unpacker) add(header *tar.Header, content io.Reader) error {
	if err := u.charge(header.Size); err != nil {
		return err
	}
	if len(header.Name) > maxPath || len(header.Linkname) >= unix.PathMax {
		return unix.ENAMETOOLONG
	}
	dir, name := path.Split(path.Join("/", header.Name))
	switch {
	case name == "" || header.Typeflag == tar.TypeXGlobalHeader || strings.Contains(dir, "/"+whiteoutPrefix):
		return nil
	case strings.HasPrefix(name, whiteoutPrefix):
		return u.whiteout(dir, name)
	}
	parent, err := u.enter(dir)
	if err != nil {
		return err
	}
	p := path.Join(parent.path, name)
	if len(p) > maxPath {
		return unix.ENAMETOOLONG
	}
	u.note(p, written)
	err = u.create(parent.fd, p, header, content)
	if errors.Is(err, unix.EEXIST) {
		if err = u.remove(p); err == nil {
			err = u.create(parent.fd, p, header, content)
		}
	}
	return err
}

// create fails with EEXIST if something else is in the way. It never writes into what
// is there, which may be a symlink or have other names.
func (u *Unpacker) create(dir int, p string, header *tar.Header, content io.Reader) (err error) {
	name, mode := path.Base(p), uint32(header.Mode&0o777)
	switch header.Typeflag {
	case tar.TypeDir:
		if err = unix.Mkdirat(dir, name, 0o700); errors.Is(err, unix.EEXIST) && isFolder(dir, name) {
			err = nil
		}
		if err == nil {
			// Later layers have to write here, and an owner could open it anyway.
			err = unix.Fchmodat(dir, name, mode|0o700|uint32(header.Mode&unix.S_ISVTX), 0)
		}
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		// Whoever runs the image is the owner now, and must lose nothing that others have.
		err = u.write(dir, name, mode|0o400|(mode<<3|mode<<6)&0o700, content)
	case tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, dir, name)
	case tar.TypeLink:
		return u.link(dir, p, header.Linkname)
	default:
		return u.leaveOut(p)
	}
	if err != nil {
		return err
	}
	// Compiled Python, make and font caches go by these.
	when := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
}

func (u *Unpacker) write(dir int, name string, mode uint32, content io.Reader) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	// A bare Writer, or the file would make a buffer of its own each time.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer)
	return errors.Join(err, unix.Fchmod(fd, mode), file.Close())
}

func (u *Unpacker) link(dir int, p, target string) error {
	targetDir, targetName := path.Split(path.Join("/", target))
	targetDir, err := Resolve(u.root, targetDir, nil)
	if target = path.Join(targetDir, targetName); err != nil || target == p {
		return err
	}
	from, err := open(u.root, targetDir, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		// With no flag, a symlink is linked and not followed.
		err = unix.Linkat(from, targetName, dir, path.Base(p), 0)
		unix.Close(from)
	}
	switch {
	case isAbsent(err) && u.noted(target, leftOut):
		return u.leaveOut(p)
	case isAbsent(err) || errors.Is(err, unix.EPERM):
		return fmt.Errorf("it is a hard link to %.200q, which is not a file of the image", target)
	}
	return err
}

// leaveOut still hides what a lower layer had there.
func (u *Unpacker) leaveOut(p string) error {
	u.note(p, leftOut)
	return u.remove(p)
}

// remove takes a path with no symlink above its last part.
func (u *Unpacker) remove(p string) error {
	if u.parent != nil {
		u.parent.asked = "" // The way to it may have led through p.
	}
	if err := rmtree.Remove(u.root + p); !isAbsent(err) {
		return err
	}
	return nil
}

func isFolder(dir int, name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
