package testbed

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// Covering a folder that every system has, and seldom uses, leaves nothing to clean up.
const shelf = "/media"

var mountShelf = sync.OnceValue(func() error {
	if testnet.Outside() || os.Geteuid() != 0 {
		return errors.New("the test bed needs root, inside testnet.Enter")
	}
	if err := unix.Mount("tmpfs", shelf, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("cover %s: %w", shelf, err)
	}
	// Being shared, later mounts reach engines that already run.
	return unix.Mount("", shelf, "", unix.MS_SHARED, "")
})

// Expose returns another path to dir, which every user and every engine can follow
// whatever the folders above dir allow. It lasts as long as the test network.
func Expose(dir string) (string, error) {
	if err := mountShelf(); err != nil {
		return "", err
	}
	path, err := os.MkdirTemp(shelf, "")
	if err != nil {
		return "", err
	}
	if err := unix.Mount(dir, path, "", unix.MS_BIND, ""); err != nil {
		return "", fmt.Errorf("expose %s: %w", dir, err)
	}
	return path, nil
}
