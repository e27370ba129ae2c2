package proxy

import (
	"context"
	"net/http"
	"time"

	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

// maxWatchedBytes is how far a held client is read ahead to see whether it leaves. One that sends more is blocked.
const maxWatchedBytes = 64 << 10

// serve is [Proxy.tunnel] for a pass that may be held. If its draft would leave TLS alone, so does the wait.
func (p *Proxy) serve(pass *guard.Pass, client *clientConn) {
	if pass.Held() && pass.Mode() == gate.Opaque && !holdBytes(pass, client) {
		return
	}
	p.tunnel(pass, client)
}

// holdLeg reports whether a leg of a held flow is to be dispatched. TLS and HTTP are at once, since
// clients are more patient with a reply than with a handshake. All else is once the flow is admitted.
func (p *Proxy) holdLeg(l leg) bool {
	if len(l.client.ahead) == 0 && !l.pass.HTTPOnly() {
		// It may be waiting for the server's greeting.
		spoke, stop := l.client.watch(l.pass.Context(), 1)
		denied := l.pass.Await(spoke).Denied()
		stop()
		if len(l.client.ahead) == 0 && denied && l.client.readAhead(sniffWait) != nil {
			abort(l.client)
			return false
		}
	}
	if len(l.client.ahead) > 0 || l.pass.HTTPOnly() {
		kind, spoke := listen(l)
		readable := kind == speaksHTTP || kind == speaksTLS && !l.tls
		if !spoke || !readable && !holdBytes(l.pass, l.client) {
			return false
		}
	}
	if l.pass.Mode() == gate.Opaque {
		p.relay(l, nil)
		return false
	}
	return true
}

// holdBytes reports whether the flow was admitted. If not it resets the connection, which is all that it can say.
func holdBytes(pass *guard.Pass, client *clientConn) bool {
	present, stop := client.watch(pass.Context(), 0)
	denied := pass.Await(present).Denied()
	stop()
	if denied {
		abort(client)
	}
	return !denied
}

// awaitAdmission holds a request while its connection is held, and refuses it unless that is admitted.
func (c *httpConn) awaitAdmission(w http.ResponseWriter, r *http.Request, pass *guard.Pass) bool {
	ruling := pass.Ruling()
	if !ruling.Denied() {
		return true
	}
	present, stop := c.watch(pass.Context(), r, true)
	ruling = pass.Await(present)
	stop()
	if !ruling.Denied() {
		return true
	}
	ruling.Method, ruling.Path = r.Method, guard.LoggablePath(r.RequestURI)
	if r.ProtoMajor == 2 && r.Context().Err() == nil {
		// The server makes this a GOAWAY, so that the client's next try is a new connection with a new verdict.
		w.Header().Set("Connection", "close")
	}
	c.refuse(w, ruling)
	return false
}

// watch returns a context that also ends when the client gives up on a request.
func (c *httpConn) watch(ctx context.Context, r *http.Request, untouched bool) (present context.Context, stop func()) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 && untouched {
		// The server looks at the connection again only once the body has been read.
		return c.clientConn.watch(ctx, 0)
	}
	present, leave := context.WithCancel(ctx)
	unwatch := context.AfterFunc(r.Context(), leave)
	return present, func() {
		unwatch()
		leave()
	}
}

// watch reads ahead until stop is called. Its context ends with ctx, at the end
// of the client's input, and, unless enough is zero, once there are that many bytes.
func (c *clientConn) watch(ctx context.Context, enough int) (_ context.Context, stop func()) {
	ctx, end := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for len(c.ahead) < maxWatchedBytes {
			if c.readAhead(0) != nil || enough > 0 && len(c.ahead) >= enough {
				end()
				return
			}
		}
	}()
	return ctx, func() {
		_ = c.SetReadDeadline(time.Now())
		<-done
		_ = c.SetReadDeadline(time.Time{})
		end()
	}
}

// windowShare is how much of its connection's HTTP/2 window a request's body takes for as long as it is not read.
func windowShare(r *http.Request) int64 {
	switch {
	case r.ProtoMajor == 1:
		return 0
	case r.ContentLength < 0:
		return http2StreamWindow
	}
	return min(r.ContentLength, http2StreamWindow)
}
