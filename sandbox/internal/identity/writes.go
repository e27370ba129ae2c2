package identity

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// A writeWatcher notices changes that leave a file's times alone, as a write through a
// shared mapping on tmpfs does. A file cannot be run while it is open for writing, so
// the event always comes before the changed program's first call.
type writeWatcher struct {
	// inotify is zero until a file is watched.
	inotify int
}

// add returns the file's watch, or zero if the system's limits allow none.
func (w *writeWatcher) add(file *os.File) int {
	if w.inotify == 0 {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return 0
		}
		w.inotify = fd
	}
	watch, err := unix.InotifyAddWatch(w.inotify, descriptorPath(file), unix.IN_CLOSE_WRITE)
	if err != nil {
		return 0
	}
	return watch
}

func (w *writeWatcher) remove(watch int) {
	_, _ = unix.InotifyRmWatch(w.inotify, uint32(watch)) // The watch of a deleted file is gone already.
}

// drain returns a test for the watches with an event since the last call, or nil if none had one.
func (w *writeWatcher) drain() func(watch int) bool {
	if w.inotify == 0 {
		return nil
	}
	const overflow = -1
	seen := map[int]bool{}
	// Events on a file, unlike those in a folder, carry no name, so all are one size.
	var events [64 * unix.SizeofInotifyEvent]byte
	for {
		n, err := unix.Read(w.inotify, events[:])
		if err != nil {
			break
		}
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			seen[int(int32(binary.NativeEndian.Uint32(events[at:])))] = true
		}
	}
	if len(seen) == 0 {
		return nil
	}
	return func(watch int) bool { return seen[watch] || seen[overflow] }
}
