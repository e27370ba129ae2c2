package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestExitCodes(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	both := box.sh("echo out; echo err >&2; exit 3").exits(3)
	both.require(both.stdout == "out\n" && both.stderr == "err\n", "want the streams apart")
	box.sh("kill -KILL $$").exits(128 + 9)
	box.exec("no-such-program").exits(127).says("no-such-program")
	w.openshell("sandbox", "exec", "box", "--timeout", "1", "--", "sleep", "1000").exits(124)
	w.openshell("sandbox", "exec", "box", "--", "printf", "%s|", "a b", "$HOME", "*").prints("a b|$HOME|*|")
	w.openshell("sandbox", "exec", "absent", "--", "true").exits(1).says("absent")
}

func TestW26StdinThatNeverCloses(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	command := w.start(box.execArgs("sh", "-c", "echo first; read -r word; echo $word; exit 5")...)
	command.expect("first")
	command.send("second")
	command.expect("second")
	command.exits(5)
}

func TestLargeInputAndOutputArriveWhole(t *testing.T) {
	w := newWorld(t)
	w.sandbox("")
	w.host(`head -c 20M /dev/urandom >data
		openshell sandbox exec box -- cat <data | cmp - data
		openshell run -- cat <data | cmp - data`)
}

func TestSignalsReachTheCommand(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	const script = "trap 'exit 9' TERM; echo ready; sleep 1000 & wait"
	for _, args := range [][]string{box.execArgs("sh", "-c", script), {"run", "--", "sh", "-c", script}} {
		command := w.start(args...)
		command.expect("ready")
		check(t, command.cmd.Process.Signal(syscall.SIGTERM))
		command.exits(9)
	}
}

func TestJobControlAndBackgroundProcesses(t *testing.T) {
	box := newWorld(t).sandbox("")
	box.exec("timeout", "0.1", "sleep", "1000").exits(124)
	box.python(`
import subprocess
group = subprocess.Popen("sleep 1000 | sleep 1000", shell=True, start_new_session=True)
subprocess.run(["bash", "-c", f"kill -- -{group.pid}"], check=True)
print(group.wait())`).prints("-15")
	box.sh("sleep 1000 & echo $! >pid").ok()
	box.sh("kill $(cat pid)").ok()
}

func TestW21TerminalsAndSharedMemory(t *testing.T) {
	need(t, "tmux")
	box := newWorld(t).sandbox(`version: 1
filesystem_policy:
  include_workdir: true
  read_only: [/usr, /bin, /lib, /etc, /proc, /dev/urandom]
  read_write: [/tmp, /dev/null, /dev/tty, /dev/ptmx, /dev/pts, /dev/shm, /dev/fuse]`)
	box.sh("tmux new -d 'tty >seen; tmux wait-for -S done; sleep 1000' \\; wait-for done; cat seen").ok().says("/dev/pts/")
	box.python("import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1, -2]))").prints("[1, 2]")
	box.logs().matches(`FINDING:CREATE \[HIGH\] .*/dev/fuse`)
}

// terminal is the user's shell in a real terminal emulator.
type terminal struct{ *world }

func (w *world) terminal() terminal {
	need(w.t, "tmux")
	term := terminal{w}
	term.tmux("-f", "/dev/null", "new", "-d", "-x", "120", "-y", "40", "env", "PS1=host> ", "bash", "--norc")
	w.t.Cleanup(func() { term.tmux("kill-server") })
	term.await("host>")
	return term
}

func (term terminal) tmux(args ...string) string {
	term.t.Helper()
	return term.finish(term.Command(term.ctx, "tmux", append([]string{"-S", filepath.Join(term.Home, "tmux")}, args...)...)).ok().stdout
}

func (term terminal) press(keys ...string) { term.tmux(append([]string{"send-keys"}, keys...)...) }

// enter types a line, and waits for the text that it should bring up.
func (term terminal) enter(line, shows string) {
	term.t.Helper()
	term.press(line, "Enter")
	term.await(shows)
}

func (term terminal) screen() string { return term.tmux("capture-pane", "-pJ") }

func (term terminal) await(text string) {
	term.t.Helper()
	var screen string
	defer func() {
		if term.t.Failed() {
			term.t.Log(screen)
		}
	}()
	term.eventually(fmt.Sprintf("the screen shows %q", text), func() bool {
		screen = term.screen()
		return strings.Contains(screen, text)
	})
}

func TestInteractiveShell(t *testing.T) {
	term := newWorld(t).terminal()
	term.enter("openshell run --env 'PS1=box> ' -- bash --norc; echo status=$?", "\nbox>")
	term.enter("echo size=$(stty size)", "size=40 120")
	term.tmux("resize-window", "-x", "100", "-y", "30")
	term.enter(`until [ "$(stty size)" = "30 100" ]; do :; done; echo resized=$?`, "resized=0")
	term.enter("sh -c 'echo started=$?; exec sleep 1000'", "started=0")
	term.press("C-z")
	term.await("Stopped")
	term.enter("kill %1; sh -c 'echo again=$?; exec sleep 1000'", "again=0")
	term.press("C-c")
	term.enter("echo interrupted=$?", "interrupted=130")
	term.enter("exit 4", "status=4")
	term.enter("echo mode=$(stty -a | grep -o ' icanon')", "mode= icanon")
}

func TestConnectDetachesAndReplays(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	term := w.terminal()
	term.enter("openshell sandbox connect box; echo left=$?", "@box")
	term.enter("kept=$((6 * 7)); echo before=$kept", "before=42")
	term.press("C-p", "C-q")
	term.await("left=0")
	term.enter("clear; echo cleared=$?", "cleared=0")
	term.enter("openshell sandbox connect box", "before=42")
	term.enter("echo after=$kept", "after=42")
	term.press("exit", "Enter")
	box.awaitPhase("Completed")
}

func TestWorkloadCannotTypeIntoTheUsersTerminal(t *testing.T) {
	w := newWorld(t)
	w.write("inject.py", attempts+`
import termios
for fd in (0, 1, 2):
    attempt("inject", lambda: [fcntl.ioctl(fd, termios.TIOCSTI, bytes([c])) for c in b"touch typed\n"])
`)
	term := w.terminal()
	term.enter("openshell run -- "+need(t, "python3")+" inject.py; echo status=$?", "status=0")
	term.enter("echo settled=$?", "settled=0")
	if screen := term.screen(); strings.Count(screen, "inject EPERM") != 3 {
		t.Errorf("the screen shows:\n%s", screen)
	}
	if _, err := os.Stat(filepath.Join(w.Project, "typed")); err == nil {
		t.Error("the user's shell ran the workload's command")
	}
}
