// Package rmtree removes a folder that a workload has had its way with.
package rmtree

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// batch bounds the names held in memory.
const batch = 1024

// Remove deletes dir, whatever the depth and the modes of what it holds, and follows
// no symlink. Nothing else may be using it. Rather than descend, it moves each inner
// folder up to the top, so three descriptors are enough.
func Remove(dir string) error {
	err := drain(unix.AT_FDCWD, dir, func(top int, name string) error {
		return unlinkOr(top, name, func() error {
			return drain(top, name, func(inner int, name string) error {
				return unlinkOr(inner, name, func() error { return hoist(inner, name, top) })
			})
		})
	})
	if err != nil {
		return fmt.Errorf("remove %s: %w", dir, err)
	}
	return nil
}

// unlinkOr removes a file or an empty folder, and calls full for any other folder.
func unlinkOr(dir int, name string, full func() error) error {
	err := unix.Unlinkat(dir, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		return full()
	}
	return err
}

func hoist(dir int, name string, top int) error {
	// Moving a folder writes its ".." entry.
	if err := unix.Fchmodat(dir, name, 0o700, 0); err != nil {
		return err
	}
	return unix.Renameat(dir, name, top, rand.Text())
}

// drain calls take on a folder's entries until there are none, then removes it.
func drain(parent int, name string, take func(dir int, name string) error) error {
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil
	case err != nil:
		return err
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return unix.Unlinkat(parent, name, 0)
	}
	if err := unix.Fchmodat(parent, name, 0o700, 0); err != nil {
		return err
	}
	for {
		// Opened afresh each time, since entries come and go behind a reader's position.
		fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		dir := os.NewFile(uintptr(fd), name)
		names, err := dir.Readdirnames(batch)
		for i := 0; i < len(names) && err == nil; i++ {
			err = take(fd, names[i])
		}
		dir.Close()
		if errors.Is(err, io.EOF) {
			return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
		}
		if err != nil {
			return err
		}
	}
}
