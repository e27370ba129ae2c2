// Package socket moves a relay's bytes in fewer and cheaper system calls than a [net.TCPConn] under TLS does.
//
// No call here can block, so each is made without telling Go's scheduler. That would
// wake its monitor, and hand the processor to another thread whenever the peer that we woke displaces us.
// And TLS reads and writes one record of 16 KiB at a time, which a [Conn] can join.
package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// record is the most that TLS carries in one piece. A read of that size says that more is on its way.
const record = 16 << 10

// Conn is a TCP connection.
type Conn struct {
	// Conn hides the methods of tcp that would go around the buffers.
	net.Conn
	tcp     *net.TCPConn
	raw     syscall.RawConn
	in, out direction

	// These belong to in.
	readsAhead, pouring bool
}

// A direction has one call under way at a time. Its state is here so that a call allocates nothing.
type direction struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	bytes   []byte
	moved   int
	errno   syscall.Errno

	// held lies in buffer: what has been read ahead, or is yet to be written.
	buffer *Buffer
	held   []byte
}

// Wrap returns a [Conn] for a TCP connection, and any other as it is.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &Conn{Conn: tcp, tcp: tcp, raw: raw}
	c.in.attempt, c.out.attempt = c.tryRead, c.tryWrite
	return c
}

// Under returns the Conn beneath every layer of conn, or nil.
func Under(conn net.Conn) *Conn {
	for {
		switch layer := conn.(type) {
		case *Conn:
			return layer
		case interface{ NetConn() net.Conn }:
			conn = layer.NetConn()
		default:
			return nil
		}
	}
}

// transfer does not rely on O_NONBLOCK, which whoever handed us the socket can clear. A call that waited would halt the whole process.
func transfer(call, fd uintptr, b []byte) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), syscall.MSG_DONTWAIT, 0, 0)
		if errno == 0 {
			return int(n), 0
		} else if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

// failure returns the error that package net would.
func (c *Conn) failure(op string, err error, errno syscall.Errno) error {
	if opErr, ok := err.(*net.OpError); ok { //nolint:errorlint // it comes straight from package net
		opErr.Op = op
	}
	if err != nil || errno == 0 {
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

// ReadAhead lets the connection borrow a buffer while data pours in. It must then be ended by its own Close or Abort.
func (c *Conn) ReadAhead() {
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	c.readsAhead = true
}

// HasRecord reports whether so much has been read ahead that TLS can give more without waiting.
func (c *Conn) HasRecord() bool {
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	return len(c.in.held) >= record+framing
}

func (c *Conn) Read(b []byte) (int, error) {
	defer Pace()
	in := &c.in
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.held) == 0 && len(b) > 0 {
		in.bytes, in.moved, in.errno = b, 0, 0
		err := c.raw.Read(in.attempt)
		if in.bytes = nil; err != nil || in.errno != 0 {
			return 0, c.failure("read", err, in.errno)
		} else if in.moved == 0 {
			return 0, io.EOF
		}
		if c.pouring = c.readsAhead && in.moved >= record; in.buffer == nil {
			return in.moved, nil
		}
	}
	n := copy(b, in.held)
	if in.held = in.held[n:]; len(in.held) == 0 {
		in.release()
	}
	return n, nil
}

// tryRead holds no buffer while the connection waits.
func (c *Conn) tryRead(fd uintptr) (done bool) {
	in, into := &c.in, c.in.bytes
	if c.pouring && len(into) < LargeBuffer/2 {
		if in.buffer = Borrow(); in.buffer != nil {
			into = in.buffer[:LargeBuffer]
		}
	}
	if in.moved, in.errno = transfer(syscall.SYS_RECVFROM, fd, into); in.moved == 0 {
		in.release()
	} else if in.buffer != nil {
		in.held = into[:in.moved]
	}
	return in.errno != syscall.EAGAIN
}

func (d *direction) release() {
	d.buffer.Return()
	d.buffer, d.held = nil, nil
}

// IsQuiet reports, without waiting, whether the peer has neither closed the connection nor sent
// anything that is unread. If it has, a byte may be lost, and the connection is good only for closing.
func (c *Conn) IsQuiet() bool {
	in := &c.in
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.held) == 0 && c.raw.Control(func(fd uintptr) {
		var first [1]byte
		_, in.errno = transfer(syscall.SYS_RECVFROM, fd, first[:])
	}) == nil && in.errno == syscall.EAGAIN
}

// Gather joins what is written until [Conn.Flush], which must follow.
func (c *Conn) Gather() {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	if c.out.buffer == nil {
		if c.out.buffer = Borrow(); c.out.buffer != nil {
			c.out.held = c.out.buffer[:0]
		}
	}
}

// Flush writes what has been gathered, and gathers no more.
func (c *Conn) Flush() error {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	defer c.out.release()
	_, err := c.send(c.out.held)
	return err
}

func (c *Conn) Write(b []byte) (int, error) {
	out := &c.out
	out.mu.Lock()
	defer out.mu.Unlock()
	if len(out.held)+len(b) > cap(out.held) {
		_, err := c.send(out.held)
		if out.held = out.held[:0]; err != nil {
			return 0, err
		}
	}
	if len(b) > cap(out.held) {
		return c.send(b)
	}
	out.held = append(out.held, b...)
	return len(b), nil
}

func (c *Conn) send(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	out := &c.out
	out.bytes, out.moved, out.errno = b, 0, 0
	err := c.raw.Write(out.attempt)
	out.bytes = nil
	return out.moved, c.failure("write", err, out.errno)
}

func (c *Conn) tryWrite(fd uintptr) (done bool) {
	out := &c.out
	for out.errno = 0; out.errno == 0 && out.moved < len(out.bytes); {
		var n int
		n, out.errno = transfer(syscall.SYS_SENDTO, fd, out.bytes[out.moved:])
		out.moved += n
	}
	return out.errno != syscall.EAGAIN
}

// CloseWrite ends the sending half.
func (c *Conn) CloseWrite() error { return c.tcp.CloseWrite() }

// Close drops what has been read ahead.
func (c *Conn) Close() error {
	err := c.tcp.Close() // first, to end a read that holds the lock
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	c.in.release()
	return err
}

// Abort closes with a reset.
func (c *Conn) Abort() {
	_ = c.tcp.SetLinger(0)
	c.Close()
}
