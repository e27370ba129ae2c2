package proverpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/testenv"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

const (
	programVariable = "PROVERPOOL_TEST_PROGRAM"
	// asParent turns the test program into one that starts a child on this socket, prints its id and waits.
	asParent = "PROVERPOOL_TEST_SOCKET"
)

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	if socket := os.Getenv(asParent); socket != "" {
		pool := Spawn(Child{Program: builtProgram, Socket: socket, Stderr: os.Stderr}, slog.Default())
		if check(context.Background(), pool) == nil {
			fmt.Println(childOf(pool).cmd.Process.Pid)
			_, _ = io.Copy(io.Discard, os.Stdin)
		}
		return 1
	}
	dir, err := os.MkdirTemp("", "openshell-build")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(dir)
	if out, err := exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", dir+"/", "../../cmd/openshell-prover").CombinedOutput(); err != nil {
		fmt.Println(err, string(out))
		return 1
	}
	os.Setenv(programVariable, dir+"/openshell-prover")
	return m.Run()
}

func builtProgram() (string, error) { return os.Getenv(programVariable), nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// deepSocket is beyond the kernel's limit for a socket's path.
func deepSocket(t *testing.T) string {
	if out, err := exec.Command(os.Getenv(programVariable), "serve", "--probe").CombinedOutput(); err != nil {
		testenv.Unavailable(t, "%s", out)
	}
	return filepath.Join(t.TempDir(), strings.Repeat("deep", 40), "prover.sock")
}

func spawn(t *testing.T, child Child) *Pool {
	if child.Program == nil {
		child.Program = builtProgram
	}
	child.Socket, child.Stderr = deepSocket(t), t.Output()
	pool := Spawn(child, slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(pool.Close)
	return pool
}

func childOf(pool *Pool) *process {
	k := pool.provers.(*keeper)
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current
}

func check(ctx context.Context, pool *Pool) error {
	report, err := pool.CheckRisk(ctx, &proverv1.CheckRiskRequest{
		Before: "version: 1\n", CredentialedHosts: []string{"api.example.com"},
		After: "version: 1\nnetwork_policies: {new: {binaries: [/usr/bin/curl], endpoints: [{host: api.example.com, port: 443}]}}\n",
	})
	if err == nil && len(report.GetFindings()) == 0 {
		return fmt.Errorf("got %v", report)
	}
	return err
}

func TestChildStartsOnceWhenNeededAndGetsNoSecret(t *testing.T) {
	t.Setenv("GITHUB_TOKEN", "secret")
	t.Setenv("LD_LIBRARY_PATH", os.Getenv("LD_LIBRARY_PATH")+":/opt/z3")
	starts := 0
	pool := spawn(t, Child{Program: func() (string, error) {
		starts++
		return builtProgram()
	}})
	if starts != 0 {
		t.Error("it was started before any call")
	}
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if err := check(t.Context(), pool); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	child := childOf(pool)
	env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", child.cmd.Process.Pid))
	if text := string(env); starts != 1 || strings.Contains(text, "secret") || !strings.Contains(text, "/opt/z3") {
		t.Errorf("%d starts, with %q, %v", starts, env, err)
	}
	pool.Close()
	if err := check(t.Context(), pool); !child.hasEnded() || err == nil || starts != 1 {
		t.Errorf("after Close: ended %v, %d starts, %v", child.hasEnded(), starts, err)
	}
}

func TestChildIsReplacedWhenItDies(t *testing.T) {
	pool := spawn(t, Child{})
	must(t, check(t.Context(), pool))
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		child := childOf(pool)
		must(t, child.cmd.Process.Signal(signal))
		must(t, check(t.Context(), pool))
		<-child.ended
		must(t, check(t.Context(), pool))
	}

	// Stopping it first makes sure that the call is still open when it dies.
	child, k := childOf(pool), pool.provers.(*keeper)
	must(t, child.cmd.Process.Signal(syscall.SIGSTOP))
	must(t, unix.Waitid(unix.P_PID, child.cmd.Process.Pid, nil, unix.WSTOPPED, nil))
	result := make(chan error)
	go func() { result <- check(t.Context(), pool) }()
	for open := false; !open; time.Sleep(time.Millisecond) {
		k.mu.Lock()
		open = k.calls > 0
		k.mu.Unlock()
	}
	must(t, child.cmd.Process.Kill())
	must(t, <-result)
}

func TestIdleChildEnds(t *testing.T) {
	pool := spawn(t, Child{IdleLimit: time.Millisecond})
	for range 2 {
		must(t, check(t.Context(), pool))
		<-childOf(pool).ended
	}
}

func TestChildDoesNotOutliveAKilledParent(t *testing.T) {
	parent := exec.CommandContext(t.Context(), "/proc/self/exe")
	parent.Env, parent.Stderr = append(os.Environ(), asParent+"="+deepSocket(t)), os.Stderr
	_, err := parent.StdinPipe()
	must(t, err)
	output, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	defer parent.Wait() //nolint:errcheck // it is killed
	var pid int
	_, err = fmt.Fscan(output, &pid)
	must(t, err)
	child, err := unix.PidfdOpen(pid, 0)
	must(t, errors.Join(err, parent.Process.Kill()))
	defer unix.Close(child)
	const patience = 60_000 // milliseconds
	ended, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		ended, err = unix.Poll([]unix.PollFd{{Fd: int32(child), Events: unix.POLLIN}}, patience)
	}
	if ended != 1 {
		t.Errorf("it is still running (%v); killing it: %v", err, unix.PidfdSendSignal(child, unix.SIGKILL, nil, 0))
	}
}

func TestWhatIsMissingIsNamedAndThenFound(t *testing.T) {
	libraries, _ := filepath.Glob("/usr/lib/*/libz3.so.4")
	if len(libraries) == 0 {
		testenv.Unavailable(t, "libz3 is not installed; `make test` installs it")
	}
	program, library := "", filepath.Join(t.TempDir(), "libz3.so")
	pool := spawn(t, Child{Program: func() (string, error) {
		if program == "" {
			return "", errors.New("openshell-prover is missing")
		}
		return program, nil
	}})
	t.Setenv("OPENSHELL_Z3_LIBRARY", library)
	fails := func(code codes.Code, words string) {
		t.Helper()
		if failure := status.Convert(check(t.Context(), pool)); failure.Code() != code || !strings.Contains(failure.Message(), words) {
			t.Errorf("got %v, want %v with %q", failure, code, words)
		}
	}
	fails(codes.FailedPrecondition, "openshell-prover is missing")
	program = os.DevNull
	fails(codes.FailedPrecondition, "cannot run openshell-prover")
	program = testenv.Program(t, "false")
	fails(codes.Unavailable, "exit status 1")
	program, _ = builtProgram()
	fails(codes.FailedPrecondition, library)
	must(t, os.Symlink(libraries[0], library))
	must(t, check(t.Context(), pool))
}
