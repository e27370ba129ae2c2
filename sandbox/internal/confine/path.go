package confine

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A pinned path stays the same file, whatever is renamed or linked afterwards.
type pinned struct {
	fd       int
	realPath string
	stat     unix.Stat_t
}

// openPath pins a path without opening the file itself, which could block on a FIFO.
// Links like /proc/self/fd/2 are refused: they would lead to the runtime's own files.
func openPath(path string) (*pinned, error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New("not an absolute path")
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if errors.Is(err, unix.ELOOP) {
		return nil, errors.New("a symlink loop, or a link that differs in each process")
	}
	if err != nil {
		return nil, err
	}
	p := &pinned{fd: fd}
	if err = unix.Fstat(fd, &p.stat); err == nil {
		p.realPath, err = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// RealPath returns an absolute path with every symlink followed.
func RealPath(path string) (string, error) {
	p, err := openPath(path)
	if err != nil {
		return "", err
	}
	defer p.close()
	return p.realPath, nil
}

func (p *pinned) close() { unix.Close(p.fd) }

func (p *pinned) isFolder() bool { return p.stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func (p *pinned) sameFile(q *pinned) bool {
	return p.stat.Dev == q.stat.Dev && p.stat.Ino == q.stat.Ino
}

// within reports whether a clean path is the folder or lies in it.
func within(path, folder string) bool {
	return path == folder || folder == "/" || strings.HasPrefix(path, folder+"/")
}

// with grants those of the rights that apply to this kind of file.
func (p *pinned) with(rights uint64) grant {
	if !p.isFolder() {
		rights &= fileRights
	}
	return grant{fd: p.fd, rights: rights}
}
