package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func (w *world) gatewayPID() int {
	w.t.Helper()
	var status struct{ PID int }
	check(w.t, json.Unmarshal([]byte(w.openshell("status", "-o", "json").ok().stdout), &status))
	if status.PID <= 1 {
		w.t.Fatalf("the gateway's pid is %d", status.PID)
	}
	return status.PID
}

func (w *world) killGateway() {
	w.t.Helper()
	pid := w.gatewayPID()
	check(w.t, syscall.Kill(pid, syscall.SIGKILL))
	w.eventually("the gateway is gone", func() bool { return syscall.Kill(pid, 0) != nil })
}

// sandboxProcesses lists what runs in this PID namespace apart from the tests and the gateway.
func sandboxProcesses() (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		raw, _ := os.ReadFile(path)
		program, _, _ := strings.Cut(string(raw), "\x00")
		if name := filepath.Base(program); program != "" && program != os.Args[0] && name != "openshell-gateway" {
			found = append(found, string(raw))
		}
	}
	return found
}

func (w *world) leavesNothing() {
	w.t.Helper()
	w.eventually("no sandbox is listed", func() bool { return w.openshell("sandbox", "list", "--names").ok().stdout == "" })
	w.eventually("no process is left", func() bool { return len(sandboxProcesses()) == 0 })
	for _, path := range w.stateFiles() {
		// The services' own files lie two levels down at most, and so do the image cache's; a sandbox's lie deeper.
		if strings.Count(strings.Replace(strings.TrimPrefix(path, w.State), "/local/cache", "/cache", 1), "/") > 2 {
			w.t.Errorf("left behind: %s", path)
		}
	}
}

func TestLifeCycle(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("", "--label", "team=a", "--", "sh", "-c", "echo run >>runs; exec sleep 1000")
	w.openshell("sandbox", "list").matches(`^box .* Ready`)
	w.openshell("sandbox", "list", "--names", "--selector", "team=b").prints("")
	w.openshell("sandbox", "create", "--name", "box", "--detach").exits(1).says("already exists")
	w.eventually("the main process has run", func() bool { return box.exec("cat", "runs").stdout == "run\n" })

	w.openshell("sandbox", "stop").ok()
	box.exec("true").exits(1).says("openshell sandbox start")
	w.openshell("sandbox", "start").ok()
	w.eventually("it has run once more", func() bool { return box.exec("cat", "runs").stdout == "run\nrun\n" })

	box.sh("mkdir -p locked/deep && chmod 0 locked").ok()
	w.openshell("sandbox", "delete", "box").ok()
	w.openshell("sandbox", "delete", "box").ok()
	w.leavesNothing()
}

func TestMainProcessDecidesThePhase(t *testing.T) {
	w := newWorld(t)
	w.openshell("sandbox", "create", "--name", "good", "--", "echo", "done").prints("done")
	sandbox{w, "good"}.awaitPhase("Completed")
	w.openshell("sandbox", "create", "--name", "bad", "--", "sh", "-c", "exit 7").exits(7)
	bad := sandbox{w, "bad"}
	bad.awaitPhase("Error")
	if code := bad.get().ExitCode; code == nil || *code != 7 {
		t.Errorf("exit_code is %v", code)
	}
	w.openshell("sandbox", "create", "--name", "brief", "--no-keep", "--", "true").ok()
	w.openshell("sandbox", "delete", "good", "bad").ok()
	w.leavesNothing()
}

func TestW24MissingPathIsSkippedAndSaidSo(t *testing.T) {
	w := newWorld(t)
	files := "version: 1\nfilesystem_policy: {read_only: [/usr, /bin, /lib, /etc, /tmp, /absent], read_write: [/dev/null]}\n"
	box := w.sandbox(files)
	box.exec("touch", "/tmp/new").fails().says("Permission denied")
	box.logs().matches(`FINDING:CREATE \[HIGH\] .*/absent`).says("skipped:1]")
	w.openshell("sandbox", "get", "box").says("/absent was skipped", "Read-only: /usr /bin /lib /etc /tmp /tools")

	w.openshell("sandbox", "create", "--name", "strict", "--detach", "--policy",
		w.write("strict.yaml", files+"landlock: {compatibility: hard_requirement}")).exits(1).says("/absent", "hard_requirement")
}

func TestW25KernelWithoutLandlock(t *testing.T) {
	w := newWorld(t)
	oldKernel := func(args ...string) result {
		return w.finish(w.Command(w.ctx, toolsDir+"/probe", append([]string{"without-landlock", binDir + "/openshell"}, args...)...))
	}
	w.openshell("doctor").ok().says("Landlock")
	oldKernel("doctor").exits(1).says("Landlock", "6.2")
	oldKernel("sandbox", "create", "--name", "box", "--detach").exits(1).says("Landlock", "6.2")
	w.leavesNothing()
}

func TestW29GatewayRestart(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	need(t, "curl")
	check(t, syscall.Mkfifo(filepath.Join(w.Project, "go"), 0o666))
	box := w.sandbox(rules(anyBinary, readAPI), "--mount", w.Project+":/project:rw", "--", "sh", "-c",
		"while read -r method </project/go; do curl -so/dev/null -w%{http_code} -X $method "+apiURL+" >/project/$method; done")
	box.sh("echo kept >file").ok()
	runtime := box.pid("runtime")

	w.killGateway()
	for _, step := range [][2]string{{"GET", "200"}, {"POST", "403"}} {
		w.host("echo " + step[0] + " >go")
		w.eventually(step[0]+" is answered with the gateway away", func() bool {
			got, _ := os.ReadFile(filepath.Join(w.Project, step[0]))
			return string(got) == step[1]
		})
	}
	seen.are(t, "GET /")

	box.awaitPhase("Ready")
	if box.pid("runtime") != runtime {
		t.Error("the sandbox was restarted")
	}
	box.logs().says("HTTP:POST [MED] DENIED")
	w.openshell("gateway", "stop").ok()
	for range 3 {
		w.openshell("sandbox", "stop", "box").ok()
		w.openshell("sandbox", "start", "box").ok()
		box.sh("cat file; curl -sS " + apiURL).prints("kept\nhello")
	}
}

func TestW30RuntimeKilledBehindTheGatewaysBack(t *testing.T) {
	w := newWorld(t)
	for _, gatewayAway := range []bool{false, true} {
		box := w.sandbox("")
		runtime := box.pid("runtime")
		if gatewayAway {
			w.killGateway()
		}
		check(t, syscall.Kill(runtime, syscall.SIGKILL))
		box.awaitPhase("Error")
		w.openshell("sandbox", "delete", "box").ok()
		w.leavesNothing()
	}
}

func TestW30GatewayKilledDuringCreateOrDelete(t *testing.T) {
	w := newWorld(t)
	w.openshell("gateway", "start").ok()
	// Whatever step each command has reached when the first process appears, or goes.
	interrupt := func(began func() bool, args ...string) {
		var commands sync.WaitGroup
		for i := range 4 {
			commands.Go(func() { _ = w.OpenShell(w.ctx, append(args[:len(args):len(args)], fmt.Sprint("box", i))...).Run() })
		}
		w.eventually("the work has begun", began)
		w.killGateway()
		commands.Wait()
	}
	supervisors := func() int { return strings.Count(strings.Join(sandboxProcesses(), " "), "openshell-supervisor") }

	interrupt(func() bool { return supervisors() > 0 }, "sandbox", "create", "--detach", "--name")
	w.eventually("every create has ended", func() bool { return !strings.Contains(w.openshell("sandbox", "list").ok().stdout, "Provisioning") })
	w.openshell("sandbox", "delete", "--all").ok()
	w.leavesNothing()

	for i := range 4 {
		w.sandbox("", "--name", fmt.Sprint("box", i)).exec("true").ok()
	}
	interrupt(func() bool { return supervisors() < 4 }, "sandbox", "delete")
	w.eventually("every delete has ended", func() bool { return !strings.Contains(w.openshell("sandbox", "list").ok().stdout, "Deleting") })
	w.openshell("sandbox", "delete", "--all").ok()
	w.leavesNothing()
}

func TestManyFirstCommandsShareOneGateway(t *testing.T) {
	w := newWorld(t)
	w.host("for i in 1 2 3 4 5 6; do openshell run -- echo ran & done; wait").prints(strings.TrimSpace(strings.Repeat("ran\n", 6)))
	w.leavesNothing()
}

func TestLimitsAreEnforcedOrRefusedByName(t *testing.T) {
	w := newWorld(t)
	python := need(t, "python3")
	for _, limit := range []struct{ flag, value, program, says string }{
		{"--memory", "64Mi", `import subprocess, sys; print("status", subprocess.run([sys.executable, "-c", "b'x' * (256 << 20)"]).returncode)`, "status -9"},
		{"--pids-limit", "64", "import subprocess\nfor _ in range(100): subprocess.Popen(['sleep', '100'])", "Resource temporarily unavailable"},
	} {
		got := w.openshell("run", limit.flag, limit.value, "--", python, "-c", limit.program)
		if strings.Contains(got.stderr, limit.flag) {
			got.exits(1).omits(limit.says)
			t.Logf("%s is refused here: %s", limit.flag, got.stderr)
		} else {
			got.says(limit.says)
		}
	}
	w.leavesNothing()
}
