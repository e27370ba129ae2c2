package relay

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	// readSize is the largest frame of input.
	readSize = 64 << 10
	// foregroundCheck is how often a background job with input waiting looks whether
	// it has been brought back. Shells send a running job no signal for that.
	foregroundCheck = 100 * time.Millisecond
)

// input reads standard input for one stream after another. Nothing ever waits for it.
type input struct {
	chunks      chan []byte // closed at the end of the input, unless that is to be kept from the program
	detached    chan struct{}
	stopped     chan struct{}
	wake        *os.File // closing it ends a wait for input
	unsent      []byte   // what a broken stream had not accepted
	failed      atomic.Pointer[error]
	endsInCtrlC atomic.Bool
}

func readInput(stdin *os.File, keys detachKeys, visitor bool, dialogs *Dialogs) (*input, error) {
	var turn chan struct{}
	if dialogs != nil {
		turn = dialogs.input
	}
	woken, wake, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	in := &input{chunks: make(chan []byte), detached: make(chan struct{}), stopped: make(chan struct{}), wake: wake}
	fd, terminal := int(stdin.Fd()), IsTerminal(stdin)
	go func() {
		defer woken.Close()
		switch err := in.pump(fd, int(woken.Fd()), keys, turn); {
		case errors.Is(err, os.ErrClosed):
		case errors.Is(err, errDetached), visitor && terminal:
			close(in.detached)
		case !visitor:
			// nohup leaves an unreadable input on purpose, and a terminal that hangs up gives EIO.
			if !errors.Is(err, io.EOF) && !errors.Is(err, unix.EBADF) && !terminal {
				in.failed.Store(&err)
			}
			close(in.chunks)
		}
	}()
	return in, nil
}

func (in *input) pump(fd, woken int, keys detachKeys, turn chan struct{}) error {
	buffer := make([]byte, readSize)
	for {
		n, err := read(fd, woken, buffer, turn)
		if err != nil {
			return err
		}
		chunk, detach := keys.filter(bytes.Clone(buffer[:n]))
		if len(chunk) > 0 {
			in.endsInCtrlC.Store(chunk[len(chunk)-1] == '\x03')
			select {
			case in.chunks <- chunk:
			case <-in.stopped:
				return os.ErrClosed
			}
		}
		if detach {
			return errDetached
		}
	}
}

// read waits before it reads, so that it can be stopped, and so that it never reads
// a terminal from the background. It uses select, as macOS cannot poll a terminal.
// It leaves the input to whoever holds turn, if there is one.
func read(fd, woken int, buffer []byte, turn chan struct{}) (int, error) {
	for {
		var ready unix.FdSet
		ready.Set(fd)
		ready.Set(woken)
		_, err := unix.Select(max(fd, woken)+1, &ready, nil, nil, nil)
		n := 0
		switch {
		case err != nil:
		case ready.IsSet(woken):
			return 0, os.ErrClosed
		case inBackground(fd):
			time.Sleep(foregroundCheck)
			continue
		case turn != nil:
			n, err = readInTurn(fd, buffer, turn)
		default:
			n, err = unix.Read(fd, buffer)
		}
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN):
		case err == nil && n == 0:
			return 0, io.EOF
		default:
			return n, err
		}
	}
}

// readInTurn looks again before it reads, since a dialog or the shell may have taken what was
// ready. A read that blocked would keep the turn from the next dialog.
func readInTurn(fd int, buffer []byte, turn chan struct{}) (int, error) {
	turn <- struct{}{}
	defer func() { <-turn }()
	var ready unix.FdSet
	ready.Set(fd)
	if n, err := unix.Select(fd+1, &ready, nil, nil, new(unix.Timeval)); err != nil || n == 0 {
		return 0, cmp.Or[error](err, unix.EAGAIN)
	}
	return unix.Read(fd, buffer)
}

// feed copies the input to the process. Close the process before calling stop.
func (in *input) feed(process *openshell.Process) (stop func()) {
	stopping, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			n, err := process.Write(in.unsent)
			if in.unsent = in.unsent[n:]; err != nil {
				return
			}
			select {
			case chunk, more := <-in.chunks:
				if !more {
					_ = process.CloseStdin() // the next stream repeats it if this one has broken
					return
				}
				in.unsent = chunk
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-done
	}
}

func (in *input) failure() error {
	if err := in.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (in *input) stop() {
	close(in.stopped)
	in.wake.Close()
}
