// Package peer asks the kernel who is at the other end of a Unix socket.
package peer

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckOwner fails unless that is this user, outside any sandbox.
func CheckOwner(conn net.Conn) error {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return errors.New("the caller is not on a Unix socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return uncheckable(err)
	}
	if controlErr := raw.Control(func(fd uintptr) { err = checkPeer(int(fd)) }); controlErr != nil {
		return uncheckable(controlErr)
	}
	return err
}

func uncheckable(err error) error { return fmt.Errorf("the caller cannot be checked (%w)", err) }

var errOtherNamespace = errors.New("the caller is in another PID namespace")

func checkPeer(socket int) error {
	caller, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return uncheckable(err)
	}
	if int(caller.Uid) != os.Geteuid() {
		return fmt.Errorf("the caller has user id %d", caller.Uid)
	}
	// A process with a pid here is in our PID namespace or one below it, so equal depth means the same one.
	if caller.Pid == 0 {
		return errOtherNamespace
	}
	pidfd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if errors.Is(err, unix.ENOPROTOOPT) {
		// Before Linux 6.5 only the number is known, which another process could have by now.
		pidfd, err = unix.PidfdOpen(int(caller.Pid), 0)
	}
	theirs, err := namespaceDepth(pidfd, err)
	if err != nil {
		return uncheckable(err)
	}
	ours, err := namespaceDepth(unix.PidfdOpen(os.Getpid(), 0))
	if err != nil {
		return uncheckable(err)
	}
	if theirs != ours {
		return errOtherNamespace
	}
	return nil
}

// namespaceDepth counts the PID namespaces in which a live process has a number, and closes
// its descriptor. Unlike /proc/PID/ns, this needs no right to trace the process.
func namespaceDepth(pidfd int, openErr error) (int, error) {
	if openErr != nil {
		return 0, openErr
	}
	defer unix.Close(pidfd)
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(info)) {
		if rest, ok := strings.CutPrefix(line, "NSpid:"); ok {
			// The kernel prints -1 for a process that has ended, and 0 for one that it cannot place.
			if pids := strings.Fields(rest); len(pids) > 0 && pids[0] != "-1" && pids[0] != "0" {
				return len(pids), nil
			}
		}
	}
	return 0, errors.New("its process has ended")
}
