package peer

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
)

func TestEndedProcessHasNoNamespace(t *testing.T) {
	var pidfd int
	child := exec.Command(testenv.Program(t, "true"))
	child.SysProcAttr = &syscall.SysProcAttr{PidFD: &pidfd}
	if err := child.Run(); err != nil {
		t.Fatal(err)
	}
	if depth, err := namespaceDepth(pidfd, nil); err == nil {
		t.Errorf("got depth %d", depth)
	}
}
