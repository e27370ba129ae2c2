package harden

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// CheckMounts fails unless each path shows the very file that the driver checked. An engine looks
// paths up again by itself, and a symlink on either side could have led it elsewhere.
func CheckMounts(expected []*runtimev1.ExpectedMount) error {
	for _, mount := range expected {
		var found unix.Stat_t
		err := unix.Stat(mount.GetPath(), &found)
		// What the folders of the outer mount keep from us, they keep from the workload.
		if errors.Is(err, unix.EACCES) && mount.GetNested() {
			continue
		}
		if err == nil && (found.Dev != mount.GetDevice() || found.Ino != mount.GetInode()) {
			err = errors.New("it shows something other than the driver checked")
		}
		if err != nil {
			return fmt.Errorf("the mount at %q is not in place: %w; try again, or choose a path that the image's user can reach through no symlink", mount.GetPath(), err)
		}
	}
	return nil
}
