package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
)

const fine = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine"

// bed is a dialer whose every route leads to one loopback listener. The test plays the server.
type bed struct {
	*testing.T
	dialer   *Dialer
	listener net.Listener
	dials    atomic.Int32
}

type serverEnd struct {
	net.Conn
	in *bufio.Reader
}

type outcome struct {
	body string
	err  error
}

func newBed(t *testing.T) *bed {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	b := &bed{T: t, listener: listener}
	b.dialer = NewDialer(Config{Connect: func(context.Context, string) (net.Conn, error) {
		b.dials.Add(1)
		return net.Dial("tcp", listener.Addr().String())
	}})
	_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(time.Minute))
	t.Cleanup(func() {
		listener.Close()
		b.dialer.CloseIdle()
	})
	return b
}

func (b *bed) send(ctx context.Context, route, method string, body io.Reader) <-chan outcome {
	done := make(chan outcome, 1)
	request, _ := http.NewRequestWithContext(ctx, method, "http://api.example.com/", body)
	go func() {
		response, err := b.dialer.RoundTrip(&Route{key: route, addrs: []netip.Addr{netip.MustParseAddr("203.0.113.1")}}, request)
		var text []byte
		if err == nil {
			text, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		done <- outcome{string(text), err}
	}()
	return done
}

func (b *bed) get() <-chan outcome { return b.send(b.Context(), "a", http.MethodGet, nil) }

func (b *bed) accept() serverEnd {
	b.Helper()
	conn, err := b.listener.Accept()
	if err != nil {
		b.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	b.Cleanup(func() { conn.Close() })
	return serverEnd{conn, bufio.NewReader(conn)}
}

// answer reads a request's head, and writes a reply.
func (b *bed) answer(s serverEnd, reply string) *http.Request {
	b.Helper()
	request, err := http.ReadRequest(s.in)
	if err != nil {
		b.Fatal(err)
	}
	_, _ = io.WriteString(s, reply)
	return request
}

func (b *bed) want(done <-chan outcome, body string) {
	b.Helper()
	if got := <-done; got.err != nil || got.body != body {
		b.Fatalf("got %q and %v, want %q", got.body, got.err, body)
	}
}

func (b *bed) wantClosed(s serverEnd) {
	b.Helper()
	if _, err := io.Copy(io.Discard, s.in); timeout(err) {
		b.Fatal("the connection was left open")
	}
}

func timeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// warm leaves one connection in the pool.
func (b *bed) warm() serverEnd {
	b.Helper()
	done, s := b.get(), b.accept()
	b.answer(s, fine)
	b.want(done, "fine")
	return s
}

func TestAConnectionIsKeptForItsOwnRoute(t *testing.T) {
	b := newBed(t)
	s := b.warm()
	for reply, body := range map[string]string{
		"HTTP/1.1 204 No Content\r\n\r\n":                                          "",
		"HTTP/1.1 103 Early Hints\r\n\r\n" + fine:                                  "fine",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n": "x",
	} {
		done := b.get()
		b.answer(s, reply)
		b.want(done, body)
	}
	done := b.send(t.Context(), "another", http.MethodGet, nil)
	b.answer(b.accept(), fine)
	b.want(done, "fine")
	b.dialer.CloseIdle()
	b.wantClosed(s)
}

func TestStrayBytesAreNobodysReply(t *testing.T) {
	const stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
	for name, parts := range map[string][2]string{"with the reply": {fine + stray, ""}, "while idle": {fine, stray}} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			done, s := b.get(), b.accept()
			b.answer(s, parts[0])
			b.want(done, "fine")
			_, _ = io.WriteString(s, parts[1]) // Over loopback it has arrived when this returns.
			done = b.get()
			b.wantClosed(s)
			b.answer(b.accept(), fine)
			b.want(done, "fine")
		})
	}
}

func TestAConnectionClosedWhileIdleIsNotUsed(t *testing.T) {
	b := newBed(t)
	b.warm().Close()
	done := b.send(t.Context(), "a", http.MethodPost, strings.NewReader("once"))
	b.answer(b.accept(), fine)
	b.want(done, "fine")
}

func TestOnlyAHarmlessRequestIsRepeated(t *testing.T) {
	b := newBed(t)
	s := b.warm()
	done := b.get()
	b.answer(s, "")
	s.Close()
	s = b.accept()
	b.answer(s, fine)
	b.want(done, "fine")

	done = b.send(t.Context(), "a", http.MethodPost, nil)
	b.answer(s, "")
	s.Close()
	if got := <-done; !errors.Is(got.err, errUnanswered) || b.dials.Load() != 2 {
		t.Errorf("a POST gave %v after %d dials", got.err, b.dials.Load())
	}
	done = b.get()
	b.accept().Close()
	if got := <-done; !errors.Is(got.err, errUnanswered) || b.dials.Load() != 3 {
		t.Errorf("a GET on a new connection gave %v after %d dials", got.err, b.dials.Load())
	}
}

func TestAnUnfinishedExchangeEndsItsConnection(t *testing.T) {
	t.Run("cancelled", func(t *testing.T) {
		b := newBed(t)
		ctx, cancel := context.WithCancel(t.Context())
		done, s := b.send(ctx, "a", http.MethodGet, nil), b.accept()
		b.answer(s, strings.TrimSuffix(fine, "ne"))
		cancel()
		if got := <-done; !errors.Is(got.err, context.Canceled) {
			t.Errorf("got %v", got.err)
		}
		b.wantClosed(s)
	})
	t.Run("answered early", func(t *testing.T) {
		b := newBed(t)
		body, more := io.Pipe()
		defer more.Close()
		done, s := b.send(t.Context(), "a", http.MethodPost, body), b.accept()
		b.answer(s, fine)
		b.want(done, "fine")
		b.wantClosed(s)
	})
	t.Run("body fails", func(t *testing.T) {
		b := newBed(t)
		done := b.send(t.Context(), "a", http.MethodPost, iotest.ErrReader(errors.New("cut short")))
		b.wantClosed(b.accept())
		if got := <-done; got.err == nil || got.err.Error() != "cut short" {
			t.Errorf("got %v", got.err)
		}
	})
	t.Run("endless interim replies", func(t *testing.T) {
		b := newBed(t)
		done, s := b.get(), b.accept()
		b.answer(s, strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", maxResponseHeaderBytes/20))
		if got := <-done; !errors.Is(got.err, errResponseHeaders) {
			t.Errorf("got %v", got.err)
		}
		b.wantClosed(s)
	})
}

func TestIdleConnectionsAreBounded(t *testing.T) {
	var p linkPool
	defer p.closeIdleFor(0)
	add := func(route string) {
		conn, _ := net.Pipe()
		p.put(newLink(&p, destination{route: route}, conn))
	}
	for range maxIdleConnsPerRoute + 5 {
		add("one")
	}
	if len(p.idle) != maxIdleConnsPerRoute {
		t.Errorf("one route keeps %d", len(p.idle))
	}
	for i := range maxIdleConns {
		add(string(rune(i)))
	}
	if len(p.idle) != maxIdleConns || p.take(destination{route: "one"}) != nil {
		t.Errorf("%d are kept, or not the latest", len(p.idle))
	}
	p.idle[0].idleSince = time.Now().Add(-idleTimeout)
	if p.closeIdleFor(idleTimeout); len(p.idle) != maxIdleConns-1 {
		t.Errorf("%d are left after one has expired", len(p.idle))
	}
}
