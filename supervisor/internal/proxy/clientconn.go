package proxy

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/openshell/openshell/internal/socket"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

const (
	// lingerTime bounds how long a refused client may go on sending before it is cut off.
	lingerTime = 5 * time.Second
	tlsRecord  = 16 << 10
)

// clientConn is the workload's side of a connection, with a look at what is coming.
type clientConn struct {
	net.Conn
	ahead []byte
	// tally, if it is set, counts the bytes each way.
	tally *guard.Tally
}

func newClientConn(conn net.Conn) *clientConn { return &clientConn{Conn: socket.Wrap(conn)} }

// NetConn returns the layer below.
func (c *clientConn) NetConn() net.Conn { return c.Conn }

// writeTogether spends one system call on what TLS cuts into several records.
func (c *clientConn) writeTogether(b []byte) (int, error) {
	if _, layered := c.Conn.(*tls.Conn); layered && len(b) > tlsRecord {
		if under := socket.Under(c.Conn); under != nil {
			under.Gather()
			n, err := c.Write(b)
			return n, cmp.Or(err, under.Flush())
		}
	}
	return c.Write(b)
}

func (c *clientConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	if c.tally != nil {
		c.tally.Received.Add(int64(n))
	}
	return n, err
}

func (c *clientConn) Read(b []byte) (int, error) {
	defer socket.Pace() // a stream from a pod or a guest has no socket to do it
	n, err := c.read(b)
	if c.tally != nil {
		c.tally.Sent.Add(int64(n))
	}
	return n, err
}

func (c *clientConn) read(b []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.ahead)
	if c.ahead = c.ahead[n:]; len(c.ahead) == 0 {
		c.ahead = nil
	}
	return n, nil
}

// readAhead adds to ahead whatever arrives next. A zero wait has no limit.
func (c *clientConn) readAhead(wait time.Duration) error {
	if wait > 0 {
		_ = c.SetReadDeadline(time.Now().Add(wait))
		defer c.SetReadDeadline(time.Time{}) //nolint:errcheck // fails only once closed
	}
	c.ahead = slices.Grow(c.ahead, 2048)
	n, err := c.Conn.Read(c.ahead[len(c.ahead):cap(c.ahead)])
	c.ahead = c.ahead[:len(c.ahead)+n]
	if n > 0 {
		return nil
	}
	return err
}

func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

// linger lets a client finish sending. Closing on unread input would reset the
// connection, and the client would lose the reply that says why it was refused.
func (c *clientConn) linger() {
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, c.Conn)
}

func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// abort resets a connection, with no TLS goodbye, so that what was cut off cannot pass for complete.
func abort(conn io.Closer) {
	switch c := conn.(type) {
	case *clientConn:
		abort(c.Conn)
	case *tls.Conn:
		abort(c.NetConn())
	case *net.TCPConn:
		_ = c.SetLinger(0)
		c.Close()
	case interface{ Abort() }:
		c.Abort()
	default:
		c.Close()
	}
}

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
