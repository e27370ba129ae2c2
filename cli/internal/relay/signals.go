package relay

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signalBase plus N is the exit status of a process that signal N ended.
const (
	signalBase     = 128
	brokenPipeCode = signalBase + int(syscall.SIGPIPE)
)

// Interrupted is the error of work that a signal cut short.
type Interrupted struct{ Signal syscall.Signal }

func (i *Interrupted) Error() string { return "ended by a signal (" + i.Signal.String() + ")" }

// Code is the status to exit with.
func (i *Interrupted) Code() int { return signalBase + int(i.Signal) }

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
		<-done //nolint:errcheck // it can only say that it was cancelled
		return &Interrupted{received.(syscall.Signal)}
	}
}
