package process

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

const defaultRows, defaultColumns = 24, 80

// stdio is both sides of a command's standard streams.
type stdio struct {
	theirs [3]*os.File
	input  *os.File
	// outputs are stdout and stderr, or just the terminal.
	outputs []*os.File
	// terminal is nil with pipes.
	terminal *os.File
}

func openStdio(terminal *processv1.Terminal) (*stdio, error) {
	if terminal != nil {
		s, err := openTerminal(terminal.GetSize())
		if err != nil {
			return nil, fmt.Errorf("open a terminal: %w", err)
		}
		return s, nil
	}
	s := &stdio{outputs: make([]*os.File, 2)}
	var errs [3]error
	s.theirs[0], s.input, errs[0] = os.Pipe()
	s.outputs[0], s.theirs[1], errs[1] = os.Pipe()
	s.outputs[1], s.theirs[2], errs[2] = os.Pipe()
	if err := cmp.Or(errs[:]...); err != nil {
		s.closeTheirs()
		s.closeOurs()
		return nil, err
	}
	return s, nil
}

func openTerminal(size *processv1.WindowSize) (*stdio, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	s := &stdio{input: master, outputs: []*os.File{master}, terminal: master}
	err = withDescriptor(master, func(fd int) error {
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
			return err
		}
		// Unlike a path in /dev/pts, this cannot lead to another terminal.
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno != 0 {
			return errno
		}
		slave := os.NewFile(peer, "terminal")
		s.theirs = [3]*os.File{slave, slave, slave}
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return err
		}
		modes.Iflag |= unix.IUTF8 // Backspace then erases a character, not a byte.
		return unix.IoctlSetTermios(fd, unix.TCSETS, modes)
	})
	if err != nil {
		s.closeTheirs()
		s.closeOurs()
		return nil, err
	}
	s.resize(size)
	return s, nil
}

func (s *stdio) closeTheirs() {
	for _, file := range s.theirs {
		file.Close()
	}
}

func (s *stdio) closeOurs() {
	s.input.Close()
	for _, file := range s.outputs {
		file.Close()
	}
}

// resize does nothing without a terminal, or once it is closed.
func (s *stdio) resize(size *processv1.WindowSize) {
	_ = withDescriptor(s.terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{
			Row: uint16(min(cmp.Or(size.GetRows(), defaultRows), math.MaxUint16)),
			Col: uint16(min(cmp.Or(size.GetColumns(), defaultColumns), math.MaxUint16)),
		})
	})
}

// signalForeground reports whether there was a foreground process group to signal.
func (s *stdio) signalForeground(signal unix.Signal) bool {
	return withDescriptor(s.terminal, func(fd int) error {
		group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		if err != nil || group <= 1 {
			return unix.ESRCH
		}
		return unix.Kill(-int(group), signal)
	}) == nil
}

// endInput closes the pipe. A terminal has no end of input, so it gets the key that stands
// for one: twice after an unfinished line, since the first only finishes that.
func (s *stdio) endInput(midLine bool) {
	if s.terminal == nil {
		s.input.Close()
		return
	}
	const controlD = "\x04"
	keys := controlD
	if midLine {
		keys += controlD
	}
	_, _ = s.terminal.WriteString(keys) // The command may have ended.
}

// withDescriptor is Fd without its side effect of making the file blocking. It fails on nil.
func withDescriptor(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return errors.Join(closed, err)
}
