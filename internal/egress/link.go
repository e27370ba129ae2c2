package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/openshell/openshell/internal/socket"
)

// sendGrace is how long a request's body may still be going out after its response has ended, on a connection that is kept.
const sendGrace = 50 * time.Millisecond

var (
	errUnanswered      = errors.New("the server closed the connection without a reply")
	errResponseHeaders = fmt.Errorf("the server's headers are larger than %d KiB", maxResponseHeaderBytes>>10)
)

// A link is an HTTP/1.1 connection to a server, which carries one exchange at a time.
type link struct {
	pool *linkPool
	to   destination
	conn net.Conn
	// socket is what lies under all of conn's TLS. A link without one is not used again.
	socket *socket.Conn
	// limit bounds a response's headers, those of interim responses included.
	limit io.LimitedReader
	in    *bufio.Reader
	wire  wireWriter
	out   *bufio.Writer

	used      bool
	idleSince time.Time
}

func newLink(pool *linkPool, to destination, conn net.Conn) *link {
	l := &link{pool: pool, to: to, conn: conn, socket: socket.Under(conn), limit: io.LimitedReader{R: conn}, wire: wireWriter{conn: conn}}
	if l.socket != nil && to.tls {
		l.socket.ReadAhead()
	}
	l.in, l.out = bufio.NewReader(&l.limit), bufio.NewWriter(&l.wire)
	return l
}

// abort never blocks, and may be called from any goroutine.
func (l *link) abort() {
	if l.socket != nil {
		l.socket.Close()
	} else {
		go l.conn.Close()
	}
}

// isQuiet reports whether the server has neither closed an idle connection nor sent anything
// on it. Stray bytes would be taken for the reply to the next request, which may be another program's.
func (l *link) isQuiet() bool {
	// Past its deadline a read gets only what the buffers hold, at any layer.
	_ = l.conn.SetReadDeadline(time.Unix(1, 0))
	_, err := l.in.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && l.conn.SetReadDeadline(time.Time{}) == nil && l.socket != nil && l.socket.IsQuiet()
}

// exchange takes over the link. The response's body gives it back to the pool, or closes it.
func (l *link) exchange(req *http.Request) (*http.Response, error) {
	r := &reply{link: l, ctx: req.Context(), unwatch: context.AfterFunc(req.Context(), l.abort)}
	var response *http.Response
	var err error
	if hasBody(req) {
		// The response may begin before the body has ended.
		r.sent = make(chan error, 1)
		go func() {
			err := l.send(req)
			// A server that stopped reading may have said why. One that lacks the rest of a body would wait for it.
			unfinished := err != nil && !l.wire.broken
			if r.sent <- err; unfinished {
				l.abort()
			}
		}()
	} else if err = l.send(req); l.wire.broken {
		err = fmt.Errorf("%w: %w", errUnanswered, err)
	}
	if err == nil {
		response, err = l.receive(req)
	}
	if err != nil {
		err = r.explain(err)
		r.Close()
		return nil, err
	}
	r.keep = !response.Close && !req.Close && response.StatusCode >= http.StatusOK
	if response.Body == http.NoBody {
		r.end(true)
	} else {
		r.body, response.Body = response.Body, r
	}
	return response, nil
}

func (l *link) send(req *http.Request) error {
	if err := req.Write(l.out); err != nil {
		return err
	}
	return l.out.Flush()
}

// receive passes over interim responses.
func (l *link) receive(req *http.Request) (*http.Response, error) {
	l.limit.N = maxResponseHeaderBytes
	if _, err := l.in.Peek(1); err != nil {
		return nil, fmt.Errorf("%w: %w", errUnanswered, err)
	}
	for {
		response, err := http.ReadResponse(l.in, req)
		switch {
		case err != nil && l.limit.N <= 0:
			return nil, errResponseHeaders
		case err != nil:
			return nil, fmt.Errorf("the server's reply cannot be read: %w", err)
		case response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols:
			l.limit.N = math.MaxInt64
			return response, nil
		}
	}
}

// wireWriter tells a failure of the connection from one of the request's body.
type wireWriter struct {
	conn   net.Conn
	broken bool
}

func (w *wireWriter) Write(b []byte) (int, error) {
	n, err := w.conn.Write(b)
	w.broken = w.broken || err != nil
	return n, err
}

// ReadFrom has [bufio.Writer] pass each piece of a body on as it comes.
func (w *wireWriter) ReadFrom(body io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{w}, body)
}

// A reply is a response's body, and holds the link until it ends.
type reply struct {
	link    *link
	ctx     context.Context
	unwatch func() bool
	// sent gets the outcome of sending a request with a body.
	sent chan error
	keep bool

	body  io.Reader
	err   error
	ended atomic.Bool
}

func (r *reply) Read(b []byte) (n int, _ error) {
	if r.err == nil && r.ended.Load() {
		r.err = http.ErrBodyReadAfterClose
	}
	if r.err != nil {
		return 0, r.err
	}
	// TLS gives a record at a time. Those that are here already go on together.
	for more := true; more; more = r.err == nil && n < len(b) && r.link.socket != nil && r.link.socket.HasRecord() {
		var got int
		got, r.err = r.body.Read(b[n:])
		n += got
	}
	if errors.Is(r.err, io.EOF) {
		r.end(true)
	} else if r.err != nil {
		r.err = r.explain(r.err)
		r.end(false)
	}
	return n, r.err
}

// Close does not wait for the rest of the body.
func (r *reply) Close() error {
	r.end(false)
	return nil
}

// explain returns why we closed the connection, if that is what a read met.
func (r *reply) explain(err error) error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	if errors.Is(err, net.ErrClosed) {
		select {
		case cause := <-r.sent:
			if cause != nil {
				return cause
			}
		default:
		}
	}
	return err
}

func (r *reply) end(whole bool) {
	if r.ended.Swap(true) {
		return
	}
	keep := r.unwatch() && whole && r.keep
	if keep && r.sent != nil {
		select {
		case err := <-r.sent:
			keep = err == nil
		case <-time.After(sendGrace):
			keep = false
		}
	}
	if keep {
		r.link.pool.put(r.link)
	} else {
		r.link.abort()
	}
}
