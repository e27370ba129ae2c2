package localgw

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/asuser"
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
	must(t, asuser.Do(&syscall.Credential{Uid: 12345}, func() error { return unix.Listen(int(socket.Fd()), 1) }))
	if _, err := g.start(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "served by user 12345") {
		t.Errorf("got %v", err)
	}
}
