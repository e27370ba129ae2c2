package harden

import (
	"testing"

	"golang.org/x/sys/unix"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

func TestMountThatIsNotInPlaceIsRefused(t *testing.T) {
	dir := t.TempDir()
	var checked unix.Stat_t
	if err := unix.Stat(dir, &checked); err != nil {
		t.Fatal(err)
	}
	for path, inPlace := range map[string]bool{dir: true, t.TempDir(): false, dir + "/absent": false} {
		err := CheckMounts([]*runtimev1.ExpectedMount{{Path: path, Device: checked.Dev, Inode: checked.Ino, Nested: true}})
		if (err == nil) != inPlace {
			t.Errorf("%s: %v", path, err)
		}
	}
}
