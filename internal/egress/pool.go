package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// A linkPool carries ordinary HTTP/1.1 requests. net/http writes and parses them, but in the caller's
// goroutine: [http.Transport] passes each through two more, which costs as much as judging it.
type linkPool struct {
	dialer *Dialer

	mu sync.Mutex
	// idle has the longest unused first.
	idle []*link
	// expiry runs while any is idle.
	expiry *time.Timer
}

// A destination is equal for requests that may share a connection.
type destination struct {
	route string
	tls   bool
}

// isOrdinary leaves to [http.Transport] the requests that change what a connection does next.
func isOrdinary(req *http.Request) bool {
	return req.ProtoMajor != 2 && len(req.Header["Upgrade"]) == 0 && len(req.Header["Expect"]) == 0
}

func (p *linkPool) roundTrip(route *Route, req *http.Request) (*http.Response, error) {
	ctx, to := req.Context(), destination{route.key, req.URL.Scheme != "http"}
	for err := checkFields(req.Header); ; {
		var l *link
		if err == nil {
			l, err = p.get(ctx, route, to)
		}
		if err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, err
		}
		if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.GotConn != nil {
			trace.GotConn(httptrace.GotConnInfo{Conn: l.conn, Reused: l.used})
		}
		response, err := l.exchange(req)
		// A server may close an idle connection just as a request sets out on it.
		if !errors.Is(err, errUnanswered) || !l.used || !isRepeatable(req) {
			return response, err
		}
	}
}

// checkFields refuses what [http.Request.Write] would silently alter.
func checkFields(header http.Header) error {
	for name, values := range header {
		if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, func(v string) bool { return !httpguts.ValidHeaderFieldValue(v) }) {
			return fmt.Errorf("invalid header field %q", name)
		}
	}
	return nil
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// isRepeatable reports whether a request does no harm if the server gets it twice.
func isRepeatable(req *http.Request) bool {
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return !hasBody(req)
	}
	return !hasBody(req) && (req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil)
}

func (p *linkPool) get(ctx context.Context, route *Route, to destination) (_ *link, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	for l := p.take(to); l != nil; l = p.take(to) {
		if l.isQuiet() {
			return l, nil
		}
		l.abort()
	}
	var conn net.Conn
	if to.tls {
		conn, err = p.dialer.DialTLS(ctx, route, []string{"http/1.1"})
	} else {
		conn, err = p.dialer.Dial(ctx, route)
	}
	if err != nil {
		return nil, err
	}
	return newLink(p, to, conn), nil
}

// take returns the link that was used last, which is the least likely to have been closed.
func (p *linkPool) take(to destination) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, l := range slices.Backward(p.idle) {
		if l.to == to {
			p.idle = slices.Delete(p.idle, i, i+1)
			return l
		}
	}
	return nil
}

func (p *linkPool) put(l *link) {
	l.used, l.idleSince = true, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, l)
	if i := p.surplus(l.to); i >= 0 {
		go p.idle[i].conn.Close()
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	if p.expiry == nil {
		p.expiry = time.AfterFunc(idleTimeout, func() { p.closeIdleFor(idleTimeout) })
	}
}

// surplus returns which link must go now that one has been added, or -1.
func (p *linkPool) surplus(added destination) int {
	oldest, count := -1, 0
	for i, l := range slices.Backward(p.idle) {
		if l.to == added {
			oldest, count = i, count+1
		}
	}
	switch {
	case count > maxIdleConnsPerRoute:
		return oldest
	case len(p.idle) > maxIdleConns:
		return 0
	}
	return -1
}

func (p *linkPool) closeIdleFor(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) >= age {
		go p.idle[0].conn.Close() // TLS says goodbye, which can block
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if len(p.idle) > 0 {
		p.expiry.Reset(idleTimeout - time.Since(p.idle[0].idleSince))
	} else if p.expiry != nil {
		p.expiry.Stop()
		p.expiry = nil
	}
}
