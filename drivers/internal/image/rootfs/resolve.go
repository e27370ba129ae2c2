// Package rootfs flattens an image's layers into a folder, and looks things up in it.
// Whatever its links and names say, the folder is treated as the root: `..` stops there
// and an absolute link starts there. Nothing else may be changing the folder meanwhile.
//
// All that is unpacked belongs to the caller. Owners, extended attributes, set-id bits,
// devices, FIFOs and sockets are left out.
package rootfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// maxLinks is the kernel's own limit.
	maxLinks = 40
	// maxPath leaves room within PATH_MAX for the folder's own path.
	maxPath = 3072
)

// Resolve returns the path, with no symlink in it, that p leads to inside root. It need not
// exist. Nothing is looked up at a path for which isCovered, which may be nil, is true.
func Resolve(root, p string, isCovered func(string) bool) (string, error) {
	return Follow(p, func(next string) (string, error) {
		if isCovered != nil && isCovered(next) {
			return "", nil
		}
		target, err := os.Readlink(root + next)
		if errors.Is(err, unix.EINVAL) || isAbsent(err) {
			return "", nil
		}
		return target, errors.Unwrap(err)
	})
}

// Follow is [Resolve] for files that are kept elsewhere. For what is no symlink, readlink returns "".
func Follow(p string, readlink func(string) (string, error)) (string, error) {
	at := "/"
	for rest, links := p, 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(at, part)
		if len(next) > maxPath {
			return "", unix.ENAMETOOLONG
		}
		if len(next) <= len(at) {
			at = next
			continue
		}
		switch target, err := readlink(next); {
		case err != nil:
			return "", err
		case target == "":
			at = next
		case links == maxLinks:
			return "", unix.ELOOP
		default:
			if links, rest = links+1, target+"/"+rest; path.IsAbs(target) {
				at = "/"
			}
		}
	}
	return at, nil
}

func isAbsent(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// open takes a resolved path, and has the kernel check that it is one.
func open(root, resolved string, flags uint64) (int, error) {
	top, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(top)
	for {
		fd, err := unix.Openat2(top, "."+resolved, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// ReadFile returns a regular file inside root, or [fs.ErrNotExist].
func ReadFile(root, p string, limit int64) ([]byte, error) {
	fd := -1
	resolved, err := Resolve(root, p, nil)
	if err == nil {
		fd, err = open(root, resolved, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	}
	if isAbsent(err) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	file := os.NewFile(uintptr(fd), p)
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", p)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", p, limit>>10)
	}
	text := make([]byte, info.Size())
	_, err = io.ReadFull(file, text)
	return text, err
}
