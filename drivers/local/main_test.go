package local_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
)

const (
	// programsVariable hands the built programs to a second run of this test binary.
	programsVariable = "LOCAL_TEST_PROGRAMS"
	// childVariable names the test that a second run is for.
	childVariable = "LOCAL_TEST_CHILD"
	ordinaryUser  = 54321
)

var (
	programs     string
	programNames = []string{"openshell-driver-local", "openshell-sandbox", "openshell-supervisor"}
	isRoot       = os.Geteuid() == 0
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	if programs = os.Getenv(programsVariable); programs != "" {
		os.Exit(m.Run())
	}
	code := 1
	if err := buildPrograms(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	os.RemoveAll(programs)
	os.Exit(code)
}

func buildPrograms() (err error) {
	if programs, err = os.MkdirTemp("", "programs"); err != nil {
		return err
	}
	build := exec.Command("sh", "-ec", `go build -o "$0/" ../../cmd/openshell-driver-local ./testdata/standin
		cd "$0"; mv standin openshell-sandbox; cp openshell-sandbox openshell-supervisor; cp "$1" tests; chmod 755 . *`, programs, must(os.Executable()))
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// again prepares another run of the tests that match pattern.
func again(t *testing.T, pattern string, sys *syscall.SysProcAttr) *exec.Cmd {
	cmd := exec.Command(filepath.Join(programs, "tests"), "-test.v", "-test.timeout=3m", "-test.run="+pattern)
	cmd.Dir, cmd.SysProcAttr = "/", sys
	cmd.Env = append(os.Environ(), programsVariable+"="+programs, childVariable+"="+t.Name(), "TMPDIR=/tmp")
	return cmd
}

func pass(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v\n%s", err, output)
	}
}

// inChild runs the calling test in a new process, and reports whether this is that one.
func inChild(t *testing.T, sys *syscall.SysProcAttr) bool {
	t.Helper()
	if os.Getenv(childVariable) == t.Name() {
		return true
	}
	pass(t, again(t, "^"+t.Name()+"$", sys))
	return false
}

// inOwnMounts is inChild with a private mount namespace.
func inOwnMounts(t *testing.T) bool {
	t.Helper()
	testenv.Root(t)
	return inChild(t, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS})
}

// Tests named TestRoot... set up something that takes root. The others run as everyone.
func TestRootRunsTheRestAsOthers(t *testing.T) {
	testenv.Root(t)
	nested := func(inside int) *syscall.SysProcAttr {
		return &syscall.SysProcAttr{
			Cloneflags:                 syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
			UidMappings:                []syscall.SysProcIDMap{{ContainerID: inside, HostID: ordinaryUser, Size: 1}},
			GidMappings:                []syscall.SysProcIDMap{{ContainerID: inside, HostID: ordinaryUser, Size: 1}},
			GidMappingsEnableSetgroups: true,
			Credential:                 &syscall.Credential{Uid: uint32(inside), Gid: uint32(inside)},
		}
	}
	for name, as := range map[string]struct {
		tests string
		sys   *syscall.SysProcAttr
	}{
		"an ordinary user":             {"^Test", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}},
		"a user in a user namespace":   {"^TestFence|^TestMount", nested(1234)},
		"root of a one-user namespace": {"^TestFenceDrops|^TestMountNested", nested(0)},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := again(t, as.tests, as.sys)
			cmd.Args = append(cmd.Args, "-test.skip=^TestRoot")
			pass(t, cmd)
		})
	}
}
