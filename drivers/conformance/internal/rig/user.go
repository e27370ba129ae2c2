package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/unixsock"
)

// asUser runs act with the effective ids of the programs' user, on one thread. Our services
// talk only to their own user, and the kernel tells them who made the other end of a socket.
func (r *Rig) asUser(act func() error) error {
	user := r.Credential
	if user == nil {
		return act()
	}
	// Go's own calls would change every thread.
	set := func(call uintptr, id int) error {
		if _, _, errno := syscall.RawSyscall(call, ^uintptr(0), uintptr(id), ^uintptr(0)); errno != 0 {
			return fmt.Errorf("act as user %d: %w; only root can run the suite for another user", user.Uid, errno)
		}
		return nil
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		uid, gid := unix.Geteuid(), unix.Getegid()
		err := set(unix.SYS_SETRESGID, int(user.Gid))
		if err == nil {
			err = set(unix.SYS_SETRESUID, int(user.Uid))
		}
		if err == nil {
			err = act()
		}
		// A thread that cannot change back ends with this goroutine.
		if errors.Join(set(unix.SYS_SETRESUID, uid), set(unix.SYS_SETRESGID, gid)) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// WriteFile makes a file as the programs' user.
func (r *Rig) WriteFile(path, text string) error {
	return r.asUser(func() error { return os.WriteFile(path, []byte(text), 0o600) })
}

// Dialer connects to one of the rig's Unix sockets as the programs' user.
func (r *Rig) Dialer(path string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (conn net.Conn, err error) {
		err = r.asUser(func() error {
			socket, err := unixsock.Dial(ctx, "unix", path)
			if err == nil {
				conn = socket
			}
			return err
		})
		return conn, err
	}
}
