package localgw

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/testenv"
	"github.com/openshell/openshell/internal/unixsock"
)

func TestASocketServedByAnotherUserIsNotTrusted(t *testing.T) {
	testenv.Root(t)
	g := newGateway(t)
	must(t, os.MkdirAll(g.Dirs.State, 0o700))
	planted, err := unixsock.Listen("unix", g.Dirs.GatewaySocket())
	must(t, err)
	defer planted.Close()
	socket, err := planted.File()
	must(t, err)
	defer socket.Close()

	// A socket belongs to the last thread that listened on it.
	listened := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		const unchanged = ^uintptr(0)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 12345, unchanged)
		err := unix.Listen(int(socket.Fd()), 1)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged)
		listened <- err
	}()
	must(t, <-listened)
	if _, err := g.start(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "served by user 12345") {
		t.Errorf("got %v", err)
	}
}
