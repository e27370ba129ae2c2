package relay

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/testenv"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// onTerminal moves the rig to a terminal, and checks in the end that its mode was restored.
func (r *rig) onTerminal(t *testing.T) {
	outside, inside, err := pty.Open()
	must(t, err)
	must(t, pty.Setsize(outside, &pty.Winsize{Rows: 24, Cols: 80}))
	r.Stdin, r.Stdout, r.typed, r.printed = inside, inside, outside, outside
	mode := func() unix.Termios {
		mode, err := unix.IoctlGetTermios(int(inside.Fd()), unix.TCGETS)
		must(t, err)
		return *mode
	}
	before := mode()
	t.Cleanup(func() {
		if mode() != before {
			t.Error("the terminal's mode was not restored")
		}
		outside.Close()
		inside.Close()
	})
}

func TestATerminalIsRawAndItsSizeIsFollowed(t *testing.T) {
	r := newRig(t, func(f far) error {
		f.start(&processv1.Started{Terminal: true})
		for range 2 {
			frame, _ := f.until(func(in *processv1.Input) bool { return in.GetResize() != nil })
			_ = f.print(fmt.Sprintf("%dx%d\n", frame.GetResize().GetRows(), frame.GetResize().GetColumns()))
		}
		_, typed := f.until(func(in *processv1.Input) bool { return strings.HasSuffix(string(in.GetStdin()), "\r") })
		_ = f.print(fmt.Sprintf("%q", typed))
		return errAway
	})
	r.onTerminal(t)
	wait := r.begin(t)
	r.await(t, "24x80\n")
	must(t, pty.Setsize(r.typed, &pty.Winsize{Rows: 50, Cols: 132}))
	must(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	r.await(t, "50x132\n")
	r.send(t, "\x03\x04\x10\x11\r")
	r.await(t, `"\x03\x04\x10\x11\r"`)
	if _, err := wait(); err == nil {
		t.Error("a broken stream passed for a success")
	}
}

func TestDetachKeysEndTheRelay(t *testing.T) {
	for _, keys := range []string{"\x10\x11", "\x04"} {
		r := newRig(t, func(f far) error {
			f.start(&processv1.Started{Terminal: true})
			_ = f.print("up")
			f.until(isClose)
			return f.exit(new(processv1.Exit))
		})
		r.Detachable, r.Visitor = true, true
		r.onTerminal(t)
		wait := r.begin(t)
		r.await(t, "up")
		r.send(t, keys)
		wantResult(t, wait, Result{Detached: true})
	}
}

func TestDetachKeysAreFoundHoweverTheInputIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reads := rapid.SliceOf(rapid.StringMatching("[a\x04\x10\x11]*")).Draw(t, "reads")
		want, _, wantDetach := strings.Cut(strings.Join(reads, "")+".", "\x10\x11")
		keys, got, detached := detachKeys{sequence: true}, "", false
		for _, typed := range append(reads, ".") {
			if !detached {
				pass, detach := keys.filter([]byte(typed))
				got, detached = got+string(pass), detach
			}
		}
		if got != want || detached != wantDetach {
			t.Fatalf("got %q, %v", got, detached)
		}
	})
}

func TestATerminalsAnswerDoesNotReachTheUsersShell(t *testing.T) {
	answered := make(chan struct{})
	r := newRig(t, func(f far) error {
		f.start(new(processv1.Started))
		_ = f.print("\x1b[c")
		<-answered
		return f.exit(new(processv1.Exit))
	})
	r.onTerminal(t)
	shell := r.Stdin
	r.Stdin, _ = pipe(t) // so that nothing but the flush can take the answer
	wait := r.begin(t)
	r.await(t, "\x1b[c")
	r.send(t, "answer\n")
	r.await(t, "answer\r\n") // its echo
	close(answered)
	wantResult(t, wait, Result{})

	r.send(t, "next\n")
	line := make([]byte, 100)
	n, err := shell.Read(line)
	if err != nil || string(line[:n]) != "next\n" {
		t.Errorf("the shell read %q, %v", line[:n], err)
	}
}

func TestABackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	const inJob = "RELAY_TEST_IN_BACKGROUND"
	if os.Getenv(inJob) != "" {
		r := newRig(t, func(f far) error {
			f.start(&processv1.Started{Terminal: true})
			// The typed line is already waiting, so a relay that reads it does so at once.
			time.Sleep(2 * foregroundCheck)
			return f.exit(new(processv1.Exit))
		})
		r.Stdin = os.Stdin
		if Interactive(os.Stdin, os.Stdout) {
			t.Error("a background job counts as interactive")
		}
		wantResult(t, r.begin(t), Result{})
		return
	}
	shell := exec.Command(testenv.Program(t, "bash"), "-c",
		`set -m; read first; "$0" -test.run "^$1$" & wait $!; status=$?; [ $status = 0 ] || kill -9 $!; read -t 5 second; echo "[$status $second]"`, os.Args[0], t.Name())
	shell.Env = append(os.Environ(), inJob+"=1")
	terminal, err := pty.Start(shell)
	must(t, err)
	defer terminal.Close()
	_, err = terminal.WriteString("one\ntwo\n")
	must(t, err)
	shown, _ := io.ReadAll(terminal) // ends with EIO
	if err := shell.Wait(); err != nil || !strings.Contains(string(shown), "[0 two]") {
		t.Errorf("%v: %s", err, shown)
	}
}

func TestOnlyACtrlCThatEndedTheProgramIsPassedOn(t *testing.T) {
	for _, c := range []struct {
		keys string
		code int32
		want bool
	}{{"\x03", 130, true}, {"\x03", 1, false}, {"\x03exit\r", 130, false}} {
		r := newRig(t, func(f far) error {
			f.start(&processv1.Started{Terminal: true})
			_ = f.print("up")
			f.until(func(in *processv1.Input) bool {
				return strings.HasSuffix(string(in.GetStdin()), c.keys[len(c.keys)-1:])
			})
			return f.exit(&processv1.Exit{Code: c.code})
		})
		r.onTerminal(t)
		wait := r.begin(t)
		r.await(t, "up")
		r.send(t, c.keys)
		if got, err := wait(); err != nil || (got.Interrupt != nil) != c.want {
			t.Errorf("%q, then %d: got %+v, %v", c.keys, c.code, got, err)
		}
	}
}

func TestABrokenStreamLeavesTheAlternateScreen(t *testing.T) {
	for output, undo := range map[string]string{enterAlternate: leaveAlternate + plainModes, enterAlternate + leaveAlternate: plainModes} {
		r := newRig(t, func(f far) error {
			f.start(&processv1.Started{Terminal: true})
			for _, c := range output {
				_ = f.print(string(c))
			}
			return errAway
		})
		r.onTerminal(t)
		if _, err := r.begin(t)(); err == nil {
			t.Error("a broken stream passed for a success")
		}
		r.await(t, output+undo)
	}
}
