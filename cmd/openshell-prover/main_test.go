package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/openshell/openshell/internal/testenv"
)

const program = "openshell-prover"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){program: main})
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func needZ3(t *testing.T) {
	if said, err := command(t, "serve", "--probe").CombinedOutput(); err != nil {
		testenv.Unavailable(t, "%v: %s", err, said)
	}
}

func save(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte("version: 1\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// TestTranscripts runs testdata/*.txt.
func TestTranscripts(t *testing.T) {
	needZ3(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("OPENSHELL_Z3_LIBRARY", os.Getenv("OPENSHELL_Z3_LIBRARY"))
			env.Setenv("TOO_LARGE", save(t, "#"+strings.Repeat(" ", 4<<20)))
			env.Setenv("SLOW", save(t, slowPolicy()))
			return syscall.Mkfifo(filepath.Join(env.WorkDir, "pipe"), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits runs `exits STATUS ARGS...`: the program with these arguments must exit with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(program, args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d", status)
	}
}

// slowPolicy has paths in millions of classes, so a check works for seconds before it gives up.
func slowPolicy() string {
	var matchers []string
	for c := 'a'; c <= 'z'; c++ {
		matchers = append(matchers, fmt.Sprintf("method: GET, path: /*%c*", c))
	}
	return rules(curl + rest + allow(matchers...))
}

func TestASignalEndsTheCheckWith130(t *testing.T) {
	needZ3(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		path := save(t, slowPolicy())
		opened := watchOpening(t, path)
		var out strings.Builder
		cmd := command(t, "check", path, "--boundary", path, "--timeout", "5m", "-o", "json")
		cmd.Stdout = &out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// The program handles signals by the time that it opens its files.
		if err := errors.Join(opened(), cmd.Process.Signal(signal)); err != nil {
			t.Error(err)
		}
		err := cmd.Wait()
		if cmd.ProcessState.ExitCode() != 130 || !strings.Contains(out.String(), `"reason_code": "cancelled"`) || !strings.Contains(out.String(), `"exit_code": 130`) {
			t.Errorf("%v: got %v and %s", signal, err, &out)
		}
	}
}

// watchOpening returns a function that waits until the file has been opened.
func watchOpening(t *testing.T, path string) func() error {
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		t.Fatal(err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	t.Cleanup(func() { events.Close() })
	_, err = syscall.InotifyAddWatch(fd, path, syscall.IN_OPEN)
	if err := errors.Join(err, events.SetReadDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	return func() error {
		_, err := events.Read(make([]byte, syscall.SizeofInotifyEvent))
		return err
	}
}
