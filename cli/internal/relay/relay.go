// Package relay joins this process's standard streams, terminal and signals to a
// program in a sandbox, so that the program behaves as if it ran here.
package relay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// grace is how long a program has to end after its reader has gone, and how long
// a reader may stay stuck after a signal.
const grace = 2 * time.Second

// Relay is used once.
type Relay struct {
	Stdin, Stdout, Stderr *os.File
	// Signals are forwarded to the program.
	Signals Signals
	// Open starts or joins the program.
	Open func(ctx context.Context, offset uint64) (*openshell.Process, error)
	// ResumeWithin is how long Open is tried again after the stream breaks. Zero means never.
	ResumeWithin time.Duration
	// Detachable lets Ctrl-P Ctrl-Q end the relay and leave the program running.
	Detachable bool
	// Visitor joins a program that others started. Ctrl-D detaches too, and neither the
	// end of the input nor the loss of the reader or the terminal reaches the program.
	Visitor bool
	// Dialogs, if it is set, can pause the relay to ask the user.
	Dialogs *Dialogs

	console        *console
	input          *input
	stdout, stderr *sink
	readerGone     chan struct{}
	pipeDeadline   <-chan time.Time
	gotInterrupt   bool
	lost           error // why success cannot be reported
}

// Result says how the relay ended.
type Result struct {
	// Code is the status to exit with.
	Code     int
	Detached bool
	TimedOut bool
	// NotLaunched means that the program is missing or cannot be run.
	NotLaunched bool
	// Interrupt is set if the program died of a SIGINT that the user sent through us.
	Interrupt *Interrupted
}

// Run returns once the program has ended or the user has detached, with the terminal restored.
func (r *Relay) Run(ctx context.Context) (result Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	process, err := r.open(ctx, 0, nil)
	if err != nil {
		return Result{}, err
	}
	started := process.Started()

	r.console = newConsole(r.Stdin, r.Stdout, r.Stderr)
	defer r.console.restore()
	if started.GetTerminal() {
		if err := r.console.makeRaw(); err != nil {
			return Result{}, err
		}
	}
	r.readerGone = make(chan struct{}, 1)
	r.stdout, r.stderr = r.newSink(r.Stdout), r.newSink(r.Stderr)
	defer func() {
		cutShort := err != nil || result.Detached || result.TimedOut || result.Code > signalBase
		if cutShort && started.GetTerminal() && IsTerminal(r.Stdout) && !inBackground(int(r.Stdout.Fd())) && !r.stdout.stuck() {
			r.console.modes.reset(r.Stdout)
		}
	}()
	keys := detachKeys{sequence: r.console.raw() && r.Detachable, endOfFile: r.console.raw() && r.Visitor}
	if r.input, err = readInput(r.Stdin, keys, r.Visitor, r.Dialogs); err != nil {
		return Result{}, err
	}
	defer r.input.stop()
	r.Dialogs.interrupt(nil, r)
	defer r.Dialogs.interrupt(ErrNoTerminal, nil)
	if started.GetReadOnly() {
		r.notice("another client owns the input, so this one only watches")
	}

	var patience time.Time
	for {
		opened := time.Now()
		result, err := r.serve(process)
		// A stream also ends when its token expires, and the next one gets a fresh token.
		if r.ResumeWithin == 0 || !errors.Is(err, openshell.ErrUnavailable) && !errors.Is(err, openshell.ErrUnauthenticated) {
			return result, err
		}
		// A stream that breaks as soon as it opens does not earn more time.
		if patience.IsZero() || time.Since(opened) > steadyAfter {
			patience = time.Now().Add(r.ResumeWithin)
		}
		if process, err = r.resume(ctx, process, patience); errors.Is(err, errDetached) {
			return Result{Detached: true}, nil
		} else if err != nil {
			return Result{}, err
		}
	}
}

// serve relays one stream until it ends.
func (r *Relay) serve(process *openshell.Process) (Result, error) {
	stopFeeding := r.input.feed(process)
	defer stopFeeding()
	stopResizing := r.followSize(process)
	defer stopResizing()
	defer process.Close()

	var exit *processv1.Exit
	ended := make(chan error, 1)
	go func() {
		var err error
		exit, err = process.Wait(r.stdout, r.stderr)
		ended <- err
	}()

	// Signals are sent aside, so that a stuck stream cannot stop this loop. One that
	// fails needs no handling: the stream has ended, and Wait says why.
	signalProgram := func(sig syscall.Signal) { go process.Signal(int(sig)) } //nolint:errcheck // see above

	var signalled *Interrupted
	var stuckCheck, foregroundLook <-chan time.Time
	for stopped := false; ; {
		select {
		case <-process.Stopped():
			r.suspend()
			stopped, foregroundLook = true, time.After(0)
		case <-foregroundLook:
			foreground, err := r.comeBack()
			if err != nil {
				return Result{}, err
			}
			// Outside, a program that takes over the terminal would stop again in the background.
			if stopped && (foreground || signalled != nil || !r.console.modes.interactive()) {
				stopped = false
				signalProgram(linuxContinue)
			}
			if !foreground {
				foregroundLook = time.After(foregroundCheck)
			}
		case err := <-ended:
			if err != nil {
				return Result{}, err
			}
			return r.conclude(process.Started(), exit)
		case <-r.input.detached:
			return Result{Detached: true}, nil
		case received := <-r.Signals:
			r.Dialogs.dismiss()
			signalled = &Interrupted{Signal: received.(syscall.Signal)}
			r.gotInterrupt = r.gotInterrupt || received == syscall.SIGINT
			if process.Started().GetReadOnly() || r.Visitor && received == syscall.SIGHUP {
				return Result{}, signalled
			}
			signalProgram(signalled.Signal)
			stuckCheck = time.After(grace)
		case <-stuckCheck:
			// The exit status is queued behind output that nobody reads, or is out of reach.
			if r.stdout.stuck() || r.stderr.stuck() || process.Reattaching() {
				return Result{}, signalled
			}
			stuckCheck = time.After(grace)
		case <-r.readerGone:
			if r.Visitor {
				return Result{Code: brokenPipeCode}, nil
			}
			if r.pipeDeadline == nil {
				signalProgram(syscall.SIGPIPE)
				r.pipeDeadline = time.After(grace)
			}
		case <-r.pipeDeadline:
			// It ignores SIGPIPE, and we cannot make its writes fail as a pipe would.
			return Result{Code: brokenPipeCode}, nil
		}
	}
}

// followSize keeps the program's terminal the size of ours. Close the process before calling stop.
func (r *Relay) followSize(process *openshell.Process) (stop func()) {
	if !process.Started().GetTerminal() {
		return func() {}
	}
	resized, done := make(chan os.Signal, 1), make(chan struct{})
	resized <- syscall.SIGWINCH
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer close(done)
		for range resized {
			size := WindowSize(r.Stdout, r.Stdin)
			if r.Dialogs.nudge(size, process.Resize); size != nil && process.Resize(size) != nil {
				return
			}
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		<-done
	}
}

// conclude never turns a run that lost data into a success.
func (r *Relay) conclude(started *processv1.Started, exit *processv1.Exit) (Result, error) {
	result := Result{Code: int(exit.GetCode()), TimedOut: exit.GetTimedOut(), NotLaunched: started.GetPid() == 0}
	if result.Code < 0 || result.Code > 255 {
		return Result{}, fmt.Errorf("the sandbox reported the impossible exit status %d", result.Code)
	}
	// A shell that is left after an earlier Ctrl-C exits with 130 too, so only the last key counts.
	typed := r.console.raw() && !started.GetReadOnly() && r.input.endsInCtrlC.Load()
	if result.Code == interruptCode && (typed || r.gotInterrupt) {
		result.Interrupt = &Interrupted{Signal: syscall.SIGINT, Typed: typed}
	}
	if exit.GetOutputLost() {
		r.lost = errors.New("output may be missing: a background process kept it open after the command had ended; redirect that process's output")
	}
	if err := r.input.failure(); err != nil {
		r.lost = fmt.Errorf("the command got only part of its input: %w", err)
	}
	switch {
	case r.lost != nil && result.Code == 0:
		return Result{}, r.lost
	case r.lost != nil:
		r.notice(r.lost.Error())
	case result.Code == 0 && (r.stdout.broken.Load() || r.stderr.broken.Load()):
		result.Code = brokenPipeCode
	}
	return result, nil
}

func (r *Relay) notice(text string) {
	if r.console.raw() {
		text += "\r"
	}
	fmt.Fprintf(r.Stderr, "warning: %s\n", text)
}
