package confine

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/kernelcheck"
)

const (
	minABI         = kernelcheck.LandlockRequiredABI
	deviceIoctlABI = 5
	unixSocketABI  = kernelcheck.LandlockUnixSocketABI

	abi3Rights = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// fileRights are the only ones that a rule on anything but a folder may carry.
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
)

// LandlockABI returns the kernel's Landlock version, or an error if it is too old.
func LandlockABI() (int, error) {
	abi, errno := kernelcheck.LandlockABI()
	if errno != 0 {
		return 0, fmt.Errorf("the kernel offers no Landlock (%w): it needs Linux 6.2 or later, with landlock in the lsm= boot option", errno)
	}
	if abi < minABI {
		return 0, fmt.Errorf("the kernel has Landlock ABI %d, and ABI %d needs Linux 6.2 or later", abi, minABI)
	}
	return abi, nil
}

// Enforce adds a ruleset to the calling thread's restrictions.
func Enforce(ruleset uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return fmt.Errorf("enforce a Landlock ruleset: %w", errno)
	}
	return nil
}

// CloseOutsideSockets lets the calling thread and its descendants connect only to
// the named Unix sockets that one of them made. Before ABI 9 it does nothing.
//
// Landlock exempts sockets made within the same domain, so this layer needs no path
// rules as long as all commands descend from the one thread that enforces it.
func CloseOutsideSockets() error {
	abi, err := LandlockABI()
	if err != nil || abi < unixSocketABI {
		return err
	}
	root, err := openPath("/")
	if err != nil {
		return err
	}
	defer root.close()
	// Any layer that does not grant "refer" forbids moving files between folders.
	const refer = unix.LANDLOCK_ACCESS_FS_REFER
	ruleset, err := newRuleset(unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX|refer, []grant{root.with(refer)})
	if err != nil {
		return err
	}
	defer ruleset.Close()
	return Enforce(ruleset.Fd())
}

// A grant gives rights on the file, or below the folder, that fd names.
type grant struct {
	fd     int
	rights uint64
}

func newRuleset(handled uint64, grants []grant) (*os.File, error) {
	// Only the first field of the attributes is passed, which every ABI knows.
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return nil, fmt.Errorf("create a Landlock ruleset: %w", errno)
	}
	ruleset := os.NewFile(fd, "ruleset")
	for _, g := range grants {
		if err := addRule(ruleset, g); err != nil {
			ruleset.Close()
			return nil, err
		}
	}
	return ruleset, nil
}

func addRule(ruleset *os.File, g grant) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: g.rights, Parent_fd: int32(g.fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("add a Landlock rule: %w", errno)
	}
	return nil
}
