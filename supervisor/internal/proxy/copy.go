package proxy

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/openshell/openshell/internal/socket"
)

// A connection waits on a small buffer and borrows a large one only while data
// pours in, so thousands of quiet ones cost little.
const smallBuffer = 4 << 10

var smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}

// pump passes each read on as it arrives, and says with the last that it is the last.
func pump(src io.Reader, write func(chunk []byte, last bool) error) error {
	small := smallBuffers.Get().(*[smallBuffer]byte)
	defer smallBuffers.Put(small)
	var large *socket.Buffer
	defer func() { large.Return() }()
	for buffer := small[:]; ; {
		n, err := src.Read(buffer)
		last := errors.Is(err, io.EOF)
		if n > 0 {
			if err := write(buffer[:n], last); err != nil {
				return err
			}
		}
		switch {
		case last:
			return nil
		case err != nil:
			return err
		case large == nil && n == smallBuffer:
			if large = socket.Borrow(); large != nil {
				buffer = large[:socket.LargeBuffer]
			}
		case large != nil && n < smallBuffer:
			large.Return()
			large, buffer = nil, small[:]
		}
	}
}

// halfClosedIdle ends a connection that one side has finished with and the other is silent on.
// That side may have gone altogether, which looks the same.
const halfClosedIdle = 5 * time.Minute

// splice copies both ways, passing half-closes on, until both ways or ctx end. It closes both sides.
func splice(ctx context.Context, a, b io.ReadWriteCloser) {
	defer a.Close()
	defer b.Close()
	abortBoth := func() {
		abort(a)
		abort(b)
	}
	defer context.AfterFunc(ctx, abortBoth)()
	var idle atomic.Pointer[time.Timer]
	oneWay := func(dst, src io.ReadWriteCloser) {
		err := pump(src, func(chunk []byte, _ bool) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			_, err := dst.Write(chunk)
			if timer := idle.Load(); timer != nil {
				timer.Reset(halfClosedIdle)
			}
			return err
		})
		if err != nil {
			abortBoth()
		}
		_ = closeWrite(dst) // if it is gone, the other way finds out
		if timer := time.AfterFunc(halfClosedIdle, abortBoth); !idle.CompareAndSwap(nil, timer) {
			timer.Stop()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { oneWay(a, b) })
	oneWay(b, a)
	other.Wait()
	idle.Load().Stop()
}
