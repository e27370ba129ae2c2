package rig

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// A Process is a client's view of one Exec stream. It reads only when asked to.
type Process struct {
	Started        *processv1.Started
	Status         *processv1.Status
	Stdout, Stderr strings.Builder
	Taken          uint64
	Exit           *processv1.Exit
	// Drop breaks the stream.
	Drop   func()
	Stream runtimev1.RuntimeService_ExecClient

	t *testing.T
}

// Need ends the test unless sandboxes, which see only /usr/bin, have these programs.
func Need(t *testing.T, programs ...string) {
	t.Helper()
	for _, name := range programs {
		if _, err := os.Stat("/usr/bin/" + name); err != nil {
			testenv.Unavailable(t, "/usr/bin/%s is not installed", name)
		}
	}
}

// Shell returns a command that runs a script in bash.
func Shell(script string) *processv1.Command {
	return &processv1.Command{Argv: []string{"bash", "-c", script}}
}

// Open sends a stream's first frame and waits for the answer.
func (v *Supervisor) Open(first *processv1.Input) (*Process, error) {
	ctx, cancel := context.WithCancel(v.ctx)
	p := &Process{t: v.t, Drop: cancel}
	var err error
	if p.Stream, err = v.client.Exec(ctx); err != nil {
		return nil, err
	}
	_ = p.Stream.Send(first) // Recv gives the cause.
	frame, err := p.Stream.Recv()
	p.Started, p.Status = frame.GetStarted(), frame.GetStatus()
	return p, err
}

// Exec starts a command.
func (v *Supervisor) Exec(command *processv1.Command) *Process {
	v.t.Helper()
	return Must(v.Open(&processv1.Input{Frame: &processv1.Input_Start{Start: command}}))(v.t)
}

// Join attaches to the main process.
func (v *Supervisor) Join(offset uint64) *Process {
	v.t.Helper()
	return Must(v.Open(&processv1.Input{Frame: &processv1.Input_Attach{Attach: &processv1.Attach{Offset: offset}}}))(v.t)
}

// Run runs a program that must succeed, and returns its output without the space around it.
func (v *Supervisor) Run(argv ...string) string {
	v.t.Helper()
	p := v.Exec(&processv1.Command{Argv: argv})
	if code := p.Wait().GetCode(); code != 0 {
		v.t.Fatalf("exit code %d\nstdout: %s\nstderr: %s", code, &p.Stdout, &p.Stderr)
	}
	return strings.TrimSpace(p.Stdout.String())
}

// Bash is Run for a script, every command of which must succeed.
func (v *Supervisor) Bash(script string) string {
	v.t.Helper()
	return v.Run("bash", "-ec", script)
}

// pythonPrelude defines outcome(f, ...), the name of the error that f raises or "ok", and
// raw(number, ...), which makes a system call.
const pythonPrelude = `
import ctypes, errno, os, socket, sys
def outcome(f, *args):
    try: f(*args)
    except OSError as e: return errno.errorcode[e.errno].replace("ENOTSUP", "EOPNOTSUPP")
    return "ok"
libc = ctypes.CDLL(None, use_errno=True)
def raw(*args):
    result = libc.syscall(*(ctypes.c_long(a) if type(a) is int else a for a in args + (0,) * (7 - len(args))))
    if result < 0: raise OSError(ctypes.get_errno(), "")
    return result
`

// Python is Run for a script that follows pythonPrelude.
func (v *Supervisor) Python(script string) string {
	v.t.Helper()
	Need(v.t, "python3")
	return v.Run("python3", "-c", pythonPrelude+script)
}

// Until reads frames until a condition holds.
func (p *Process) Until(holds func() bool) {
	p.t.Helper()
	for !holds() {
		frame, err := p.Stream.Recv()
		if err != nil {
			p.t.Fatalf("%v\nexit: %v\nstdout: %.4000s\nstderr: %.4000s", err, p.Exit, &p.Stdout, &p.Stderr)
		}
		p.Stdout.Write(frame.GetStdout())
		p.Stderr.Write(frame.GetStderr())
		p.Taken, p.Exit = max(p.Taken, frame.GetStdinTaken()), frame.GetExit()
	}
}

// Expect reads until stdout holds the text.
func (p *Process) Expect(text string) {
	p.t.Helper()
	p.Until(func() bool { return strings.Contains(p.Stdout.String(), text) })
}

// Wait reads until the exit.
func (p *Process) Wait() *processv1.Exit {
	p.t.Helper()
	p.Until(func() bool { return p.Exit != nil })
	return p.Exit
}

// Send sends a frame.
func (p *Process) Send(input *processv1.Input) {
	p.t.Helper()
	Check(p.t, p.Stream.Send(input))
}

// Type sends input.
func (p *Process) Type(text string) {
	p.t.Helper()
	p.Send(&processv1.Input{Frame: &processv1.Input_Stdin{Stdin: []byte(text)}})
}

// CloseStdin ends the input.
func (p *Process) CloseStdin() {
	p.t.Helper()
	p.Send(&processv1.Input{Frame: &processv1.Input_CloseStdin{CloseStdin: &processv1.CloseStdin{}}})
}

// Signal sends a signal.
func (p *Process) Signal(number int32) {
	p.t.Helper()
	p.Send(&processv1.Input{Frame: &processv1.Input_Signal{Signal: number}})
}
