package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

const (
	// quietTime is how long no input must come before any can be an answer. Whatever comes
	// sooner was typed for the program, or is the terminal's reply to it.
	quietTime = 500 * time.Millisecond
	// maxAnswer is longer than any answer.
	maxAnswer = 8
	// redrawPause lets a program notice one size before it gets the next.
	redrawPause = 50 * time.Millisecond

	ctrlC, backspace, rubout = 0x03, 0x08, 0x7f
)

var (
	// ErrNoTerminal means that there is none to ask on, or none for now.
	ErrNoTerminal = errors.New("no terminal")
	// ErrDismissed means that Ctrl-C or a signal put the question away.
	ErrDismissed = errors.New("dismissed")
)

// Dialogs lets this process ask the user while a [Relay] runs, in a way that the program cannot see or answer.
type Dialogs struct {
	// output is taken for each write of the program's, and input for each read on its behalf.
	output, input chan struct{}
	// screen belongs to whoever has output.
	screen *screen
	redraw atomic.Bool

	mu sync.Mutex
	// relay is nil while it does not have the terminal.
	relay *Relay
	// end and ended are those of the latest dialog.
	end   context.CancelCauseFunc
	ended chan struct{}
}

// NewDialogs returns what to put in one [Relay].
func NewDialogs() *Dialogs {
	return &Dialogs{output: make(chan struct{}, 1), input: make(chan struct{}, 1), screen: newScreen()}
}

// interrupt ends any dialog and waits for that. Further ones are for the relay, or refused if that is nil.
func (d *Dialogs) interrupt(cause error, next *Relay) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.relay = next; d.end != nil {
		d.end(cause)
		<-d.ended
	}
}

// dismiss ends any dialog, without waiting for that.
func (d *Dialogs) dismiss() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.end != nil {
		d.end(ErrDismissed)
	}
}

// Hold pauses the relay both ways and calls talk, whose context also ends if the relay needs the terminal back.
// It must not be called concurrently.
func (d *Dialogs) Hold(ctx context.Context, talk func(context.Context, *Dialog) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	ended := make(chan struct{})
	defer close(ended)
	d.mu.Lock()
	r := d.relay
	d.end, d.ended = end, ended
	d.mu.Unlock()
	if r == nil {
		return ErrNoTerminal
	}
	display := r.Stderr
	if !IsTerminal(display) {
		display = r.Stdout
	}
	if !Interactive(r.Stdin, display) {
		return ErrNoTerminal
	}

	// Output that goes to a pipe waits too, since that may well lead to the terminal.
	for _, turn := range []chan struct{}{d.input, d.output} {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	fd := int(r.Stdin.Fd())
	saved, err := term.MakeRaw(fd)
	if err != nil {
		return ErrNoTerminal
	}
	defer term.Restore(fd, saved) //nolint:errcheck // it fails only if the terminal is gone
	defer discardInput(fd)        //nolint:errcheck // likewise
	_ = discardInput(fd)

	dialog := &Dialog{keyboard: fd, display: display}
	if os.Getenv("TERM") == "dumb" {
		dialog.Print("\n")
		return talk(ctx, dialog)
	}
	alternate := r.console.modes.onAlternate()
	before, after := d.screen.lend(r.console.modes.interactive(), alternate)
	dialog.write(before)
	defer func() {
		if dialog.write(after); alternate {
			d.redraw.Store(true)
			_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH)
		}
	}()
	return talk(ctx, dialog)
}

// nudge has the program draw its screen again if a dialog has used it. Only a change of size does that.
func (d *Dialogs) nudge(size *processv1.WindowSize, resize func(*processv1.WindowSize) error) {
	if d != nil && d.redraw.Swap(false) && size != nil && resize(&processv1.WindowSize{Rows: size.GetRows(), Columns: size.GetColumns() - 1}) == nil {
		time.Sleep(redrawPause)
	}
}

// A Dialog has the terminal to itself.
type Dialog struct {
	keyboard int
	display  *os.File
}

func (d *Dialog) write(text string) {
	_, _ = d.display.WriteString(text) // if the terminal is gone, the next read says so
}

// Print shows text, which the caller has made safe.
func (d *Dialog) Print(text string) { d.write(strings.ReplaceAll(text, "\n", "\r\n")) }

// Fits reports whether all of the text is sure to be on the screen at once.
func (d *Dialog) Fits(text string) bool {
	size := cmp.Or(WindowSize(d.display), &processv1.WindowSize{Rows: 24, Columns: 80})
	rows := 0
	for line := range strings.Lines(text) {
		rows += 1 + (len(line)-1)/int(size.GetColumns())
	}
	return rows <= int(size.GetRows())
}

// Choose returns the answer that the user types, by itself on a line, after the prompt. The prompt
// comes only once the input has been quiet, and any other input starts that over.
func (d *Dialog) Choose(ctx context.Context, prompt string, answers ...string) (string, error) {
	keys, stop, err := d.listen()
	if err != nil {
		return "", err
	}
	defer stop()
	var line []byte
	for quiet := time.After(quietTime); ; {
		select {
		case <-ctx.Done():
			d.Print("\n")
			return "", context.Cause(ctx)
		case <-quiet:
			quiet, line = nil, nil
			d.Print(prompt)
		case typed, more := <-keys:
			if !more || bytes.IndexByte(typed, ctrlC) >= 0 {
				d.Print("\n")
				return "", ErrDismissed
			}
			if quiet == nil {
				var entered, stray bool
				line, entered, stray = edit(line, typed, d.write)
				if answer := strings.ToLower(string(line)); entered && slices.Contains(answers, answer) {
					d.Print("\n")
					return answer, nil
				} else if !entered && !stray {
					continue
				}
				// On the same row, so that no amount of input can scroll the question away.
				d.write("\r" + strings.Repeat(" ", len(prompt)+len(line)) + "\r")
			}
			quiet = time.After(quietTime)
		}
	}
}

// edit applies keys to a line. Anything but a few letters, their erasure and one last Enter is stray.
func edit(line, keys []byte, echo func(string)) (_ []byte, entered, stray bool) {
	for i, key := range keys {
		switch letter := 'a' <= key|0x20 && key|0x20 <= 'z'; {
		case letter && len(line) < maxAnswer:
			line = append(line, key)
			echo(string(key))
		case key == backspace || key == rubout:
			if len(line) > 0 {
				line = line[:len(line)-1]
				echo("\b \b")
			}
		default:
			entered = slices.Contains([]string{"\r", "\n", "\r\n"}, string(keys[i:]))
			return line, entered, !entered
		}
	}
	return line, false, false
}

// listen passes on what is typed. The channel is closed if the terminal goes.
func (d *Dialog) listen() (keys <-chan []byte, stop func(), err error) {
	woken, wake, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	typed := make(chan []byte)
	go func() {
		defer close(typed)
		defer woken.Close()
		for buffer := make([]byte, readSize); ; {
			n, err := read(d.keyboard, int(woken.Fd()), buffer, make(chan struct{}, 1))
			if err != nil {
				return
			}
			typed <- bytes.Clone(buffer[:n])
		}
	}()
	return typed, func() {
		wake.Close()
		for range typed { // the reader must be gone before the relay's is back
		}
	}, nil
}
