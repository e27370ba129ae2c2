package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/internal/safetext"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitTimeout = 124
	exitKilled  = 128 + int(syscall.SIGKILL)
	// The end of a sandbox sends these first.
	exitTerminated = 128 + int(syscall.SIGTERM)
	exitHungUp     = 128 + int(syscall.SIGHUP)
)

// exitStatus ends a command that has nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// report prints a command's error and returns the exit status.
func (a *app) report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if interrupted, ok := errors.AsType[*relay.Interrupted](err); ok {
		return interrupted.Code()
	}
	if errors.Is(err, syscall.EPIPE) {
		return (&relay.Interrupted{Signal: syscall.SIGPIPE}).Code()
	}
	a.complain(err)
	switch {
	case errors.As(err, new(usageError)):
		a.say("Run `%s --help` for usage.", cmd.CommandPath())
		return exitUsage
	case errors.As(err, new(*refusal)):
		return exitUsage
	}
	return exitFailure
}

// complain keeps an error's line breaks but indents after them, so that text from a
// workload cannot pass for a message of its own.
func (a *app) complain(err error) {
	fmt.Fprintln(a.stderr, a.paint("31", "error:"), safetext.Lines(indentAfterFirst(a.target.withRemedy(err).Error())))
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.stderr, a.paint("33", "warning:"), safetext.Line(warning))
	}
}

// say prints one line of progress or confirmation, on standard error.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, safetext.Line(fmt.Sprintf(format, args...)))
}

// print prints one line of a command's result.
func (a *app) print(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, safetext.Line(fmt.Sprintf(format, args...)))
	return err
}

func (a *app) trace(step string) {
	if a.verbosity > 0 {
		a.say("[%6.1f ms] %s", time.Since(a.began).Seconds()*1000, step)
	}
}

func (a *app) paint(color, text string) string {
	plain := os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || !relay.IsTerminal(a.stderr)
	if a.color == "never" || a.color != "always" && plain {
		return text
	}
	return "\x1b[1;" + color + "m" + text + "\x1b[0m"
}

func indentAfterFirst(text string) string { return strings.ReplaceAll(text, "\n", "\n  ") }

// confirm asks before a change that reaches every sandbox.
func (a *app) confirm(yes bool, change string) error {
	if yes {
		return nil
	}
	if !relay.IsTerminal(a.stdin) {
		return fmt.Errorf("this would %s; add --yes to confirm without a terminal", change)
	}
	if !a.agrees("This will " + change + ". Continue?") {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}

// agrees asks a question if there is a terminal to ask it on.
func (a *app) agrees(question string) bool {
	if !relay.IsTerminal(a.stdin) {
		return false
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", safetext.Line(question))
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
