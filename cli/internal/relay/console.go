package relay

import (
	"bytes"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// answerTime is how long a terminal is given to answer the last query that it was sent.
const answerTime = 50 * time.Millisecond

// queryStarts holds what can begin a query to a terminal: ENQ, ESC and the C1 forms.
const queryStarts = "\x05\x1b\u0090\u009a\u009b\u009d"

// IsTerminal reports whether the file is one.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Interactive reports whether both files are terminals that we may use: a background
// job that changed its terminal's mode would be stopped.
func Interactive(stdin, stdout *os.File) bool {
	return IsTerminal(stdin) && IsTerminal(stdout) && !inBackground(int(stdin.Fd()))
}

// WindowSize returns the size of the first file that is a terminal and has one, or nil.
func WindowSize(files ...*os.File) *processv1.WindowSize {
	for _, file := range files {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
			return &processv1.WindowSize{Rows: uint32(rows), Columns: uint32(columns)}
		}
	}
	return nil
}

// inBackground is false for all but our controlling terminal, as only that one stops jobs.
func inBackground(fd int) bool {
	foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err == nil && foreground != 0 && foreground != unix.Getpgrp()
}

// console is the user's terminal, as far as any of our streams is one.
type console struct {
	stdin     *os.File
	streams   []*os.File
	saved     atomic.Pointer[term.State]
	modes     modes
	queried   atomic.Bool
	lastShown atomic.Pointer[time.Time]
}

func newConsole(stdin, stdout, stderr *os.File) *console {
	return &console{stdin: stdin, streams: []*os.File{stdin, stdout, stderr}}
}

func (c *console) makeRaw() error {
	if !IsTerminal(c.stdin) || inBackground(int(c.stdin.Fd())) {
		return nil
	}
	saved, err := term.MakeRaw(int(c.stdin.Fd()))
	if err != nil {
		return fmt.Errorf("set up the terminal: %w; try --no-tty", err)
	}
	c.saved.Store(saved)
	return nil
}

func (c *console) raw() bool { return c.saved.Load() != nil }

// shown notes that the program's output has gone to the terminal. A query may be
// split over writes, so after the first sign of one every write counts.
func (c *console) shown(data []byte) {
	c.modes.follow(data)
	if c.queried.Load() || bytes.ContainsAny(data, queryStarts) {
		c.queried.Store(true)
		c.lastShown.Store(new(time.Now()))
	}
}

// restore also throws away unread input: the terminal's answers to the program's
// queries would otherwise be typed into the user's shell. Its calls fail only if
// the terminal is gone.
func (c *console) restore() {
	if last := c.lastShown.Load(); last != nil {
		time.Sleep(time.Until(last.Add(answerTime)))
	}
	for _, stream := range c.streams {
		if fd := int(stream.Fd()); term.IsTerminal(fd) && !inBackground(fd) {
			_ = discardInput(fd)
		}
	}
	if saved := c.saved.Swap(nil); saved != nil {
		_ = term.Restore(int(c.stdin.Fd()), saved)
	}
}
