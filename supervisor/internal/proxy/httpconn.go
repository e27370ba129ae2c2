package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

// httpConn is a connection that the HTTP server is serving.
//
// net/http answers a request that it cannot parse with a bare 400, and tells nobody.
// So httpConn watches for a reply that no handler wrote, and sends ours in its place.
type httpConn struct {
	*clientConn
	ctx context.Context
	tls bool
	// pass is nil on a connection to the proxy address, where each request names its own flow.
	pass    *guard.Pass
	proxied *proxyClient

	proxy    *Proxy
	finished chan struct{}
	finish   sync.Once
	// unread is set when the client may still be sending a request that we have answered.
	unread atomic.Bool

	mu        sync.Mutex
	answering bool // a handler has the connection, or it has gone over to HTTP/2
	http2     bool
	head      []byte // what has been read since the last answer
}

type httpConnKey struct{}

// serveHTTP returns when the server, or a handler that took the connection over, is done with it.
func (p *Proxy) serveHTTP(c *httpConn) {
	c.proxy, c.finished = p, make(chan struct{})
	if !p.listener.offer(c) {
		return
	}
	<-c.finished
	if c.speaksHTTP2() {
		p.http2.Release(1)
	}
	if c.unread.Load() {
		c.linger()
	}
}

func withHTTPConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, httpConnKey{}, conn)
}

func trackHTTPConn(conn net.Conn, state http.ConnState) {
	c, ok := conn.(*httpConn)
	if !ok {
		return
	}
	switch state {
	case http.StateIdle:
		c.mu.Lock()
		if !c.http2 {
			c.answering, c.head = false, c.head[:0]
		}
		c.mu.Unlock()
	case http.StateClosed:
		c.done()
	}
}

var http2Preface = []byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")

func (c *httpConn) done() { c.finish.Do(func() { close(c.finished) }) }

func (c *httpConn) beginAnswer() {
	c.mu.Lock()
	c.answering = true
	c.mu.Unlock()
}

// Close leaves the connection to linger if it must; whoever called serveHTTP closes it then.
func (c *httpConn) Close() error {
	if c.unread.Load() {
		return nil
	}
	return c.clientConn.Close()
}

func (c *httpConn) Read(b []byte) (int, error) {
	n, err := c.clientConn.Read(b)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.answering && len(c.head) <= maxHeaderBytes {
		c.head = append(c.head, b[:n]...)
		if c.answering = bytes.HasPrefix(c.head, http2Preface); c.answering {
			c.head = nil
			if err := c.admitHTTP2(); err != nil {
				return 0, err
			}
		}
	}
	return n, err
}

// admitHTTP2 refuses by closing: the client would not understand a reply in HTTP/1.
func (c *httpConn) admitHTTP2() error {
	var ruling guard.Ruling
	switch {
	case c.pass == nil:
		ruling = c.ruling().Refuse(policy.EngineL7, guard.CodeMalformed, "the proxy speaks HTTP/1.1; use HTTP/2 inside a CONNECT tunnel")
	case !c.proxy.http2.TryAcquire(1):
		ruling = c.ruling().Fail(guard.CodeBusy, fmt.Errorf("the sandbox has %d HTTP/2 connections open, which is the limit", maxHTTP2Connections))
	default:
		c.http2 = true
		return nil
	}
	c.proxy.Guard.Record(ruling)
	c.clientConn.Close()
	return net.ErrClosed
}

func (c *httpConn) Write(b []byte) (int, error) {
	c.mu.Lock()
	if c.answering {
		c.mu.Unlock()
		return c.writeTogether(b)
	}
	code, cause := diagnose(c.head, b)
	c.mu.Unlock()
	if !c.unread.Swap(true) {
		ruling := c.ruling().Refuse(policy.EngineL7, code, "malformed HTTP request: "+cause)
		c.proxy.Guard.Record(ruling)
		writeRawRefusal(c.clientConn, ruling)
	}
	return len(b), nil
}

// ruling is what is known of the connection before any request on it is judged.
func (c *httpConn) ruling() guard.Ruling {
	if c.pass != nil {
		return c.pass.Ruling()
	}
	return guard.Ruling{Flow: c.proxied.flow}
}

// diagnose says what is wrong with a request that net/http refused with the given
// reply. It quotes nothing of the request, which may hold secrets and goes to the log.
func diagnose(head, reply []byte) (code, cause string) {
	statusLine, _, _ := strings.Cut(string(reply), "\r\n")
	_, status, _ := strings.Cut(statusLine, " ")
	switch {
	case strings.HasPrefix(status, "431"):
		return guard.CodeHeadersTooLarge, headersTooLarge
	case strings.HasPrefix(status, "417"):
		return guard.CodeMalformed, "the only Expect value supported is 100-continue"
	}
	if _, detail, found := strings.Cut(status, ": "); found {
		return guard.CodeMalformed, detail
	}
	_, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	if err == nil {
		return guard.CodeMalformed, "it cannot be parsed"
	}
	code = guard.CodeMalformed
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		code, err = policy.CodeInvalidTarget, urlErr.Err
	}
	cause = strings.TrimPrefix(strings.TrimPrefix(err.Error(), "http: "), "net/url: ")
	if end := strings.IndexAny(cause, `":;`); end >= 0 {
		cause = cause[:end]
	}
	return code, strings.TrimSpace(cause)
}

// listener feeds the HTTP server with connections that are already open.
type listener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

func newListener() *listener {
	return &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *listener) offer(conn net.Conn) bool {
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
		return false
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }
