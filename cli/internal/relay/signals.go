package relay

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// signalBase plus N is the exit status of a process that signal N ended.
const (
	signalBase     = 128
	interruptCode  = signalBase + int(syscall.SIGINT)
	brokenPipeCode = signalBase + int(syscall.SIGPIPE)
)

// deliveryTime is how long we wait to die of a signal, which our parent may have had us ignore.
const deliveryTime = 250 * time.Millisecond

// Interrupted is the error of work that a signal cut short.
type Interrupted struct {
	Signal syscall.Signal
	// Typed means that Ctrl-C reached us as a byte, so that nobody else got the signal.
	Typed bool
}

func (i *Interrupted) Error() string { return "ended by a signal (" + i.Signal.String() + ")" }

// Code is the status to exit with.
func (i *Interrupted) Code() int { return signalBase + int(i.Signal) }

// Propagate ends this process by SIGINT, if that was the signal: a shell goes on with its
// loop or script after a command that merely exits with 130. A shell without job control
// must get the signal too, so a typed one goes to the job, as from a terminal that is not raw.
func (i *Interrupted) Propagate(stdin *os.File) {
	if i.Signal != syscall.SIGINT {
		return
	}
	signal.Reset(syscall.SIGINT)
	target := os.Getpid()
	if foreground, err := unix.IoctlGetInt(int(stdin.Fd()), unix.TIOCGPGRP); i.Typed && err == nil && foreground != 0 && foreground == unix.Getpgrp() {
		target = 0
	}
	if syscall.Kill(target, syscall.SIGINT) == nil {
		time.Sleep(deliveryTime)
	}
}

// Signals delivers the signals that would otherwise have ended this process.
// Their numbers are the same on Linux and macOS.
type Signals chan os.Signal

// CatchSignals keeps signals from ending this process, so that it can clean up.
func CatchSignals() Signals {
	fatal := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		fatal = append(fatal, syscall.SIGHUP)
	}
	signals := make(Signals, len(fatal))
	signal.Notify(signals, fatal...)
	// A write to a closed pipe then fails with EPIPE.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// Interruptible runs work, and cancels it and returns [*Interrupted] if a signal comes first.
func (s Signals) Interruptible(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	select {
	case err := <-done:
		return err
	case received := <-s:
		cancel()
		<-done
		return &Interrupted{Signal: received.(syscall.Signal)}
	}
}
