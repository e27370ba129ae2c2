package rootfs

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// whiteout removes what lower layers left. This layer's own entries stay, whichever came first.
func (u *Unpacker) whiteout(dir, marker string) error {
	if marker == opaqueMarker {
		parent, err := u.enter(dir)
		if err != nil {
			return err
		}
		return u.pruneInside(parent.path)
	}
	name := strings.TrimPrefix(marker, whiteoutPrefix)
	if name == "" || name == "." || name == ".." {
		return errors.New("a whiteout must name an entry of its folder")
	}
	dir, err := Resolve(u.root, dir, nil)
	if err != nil {
		return err
	}
	return u.prune(path.Join(dir, name))
}

func (u *Unpacker) prune(p string) error {
	switch {
	case !u.noted(p, written):
		return u.remove(p)
	case isFolder(unix.AT_FDCWD, u.root+p):
		return u.pruneInside(p)
	}
	return nil
}

func (u *Unpacker) pruneInside(dir string) error {
	// Or each of many markers would list the same large folder.
	if u.noted(dir, pruned) {
		return nil
	}
	u.note(dir, pruned)
	entries, err := os.ReadDir(u.root + dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = u.prune(path.Join(dir, entries[i].Name()))
	}
	return err
}
