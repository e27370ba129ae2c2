package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/egress"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

// hopHeaders describe one connection, and are not passed on (RFC 9110, 7.6.1).
var hopHeaders = []string{
	"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// call is a request that the gate has let through.
type call struct {
	w        http.ResponseWriter
	r        *http.Request
	conn     *httpConn
	route    *egress.Route
	exchange *guard.Exchange
	ruling   guard.Ruling
	// unwatch stops the client's departure from cancelling the call.
	unwatch func() bool
}

// carry streams a request to its server and the response back, both at once if need be.
func (p *Proxy) carry(ctx context.Context, c call) {
	control := http.NewResponseController(c.w)
	out := c.outbound(ctx)
	var body *requestBody
	if c.r.ContentLength != 0 {
		_ = control.EnableFullDuplex()
		body = &requestBody{src: c.r.Body}
		out.Body = body
		defer body.detach(control)
	}

	response, err := p.Dialer.RoundTrip(c.route, out)
	if err != nil {
		if ctx.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		ruling := c.ruling.Fail(guard.CodeUnreachable, err)
		if body != nil && body.broken.Load() {
			ruling = c.ruling.Refuse(policy.EngineL7, guard.CodeMalformed, "malformed HTTP request: its body is cut short or wrongly chunked")
		}
		p.Guard.Record(ruling)
		c.conn.refuse(c.w, ruling)
		return
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		p.switchProtocols(ctx, c, response)
		return
	}

	removeHopHeaders(response.Header)
	header := c.w.Header()
	header["Content-Type"] = nil // or net/http would guess one
	maps.Copy(header, response.Header)
	if len(response.Trailer) > 0 {
		header["Trailer"] = slices.Collect(maps.Keys(response.Trailer))
	}
	if body != nil && !body.complete.Load() && c.r.ProtoMajor == 1 {
		c.conn.closeAfterReply(c.w)
	}
	c.w.WriteHeader(response.StatusCode)
	if err := streamBody(ctx, c.w, control, response); err != nil {
		// Anything gentler would let a truncated body pass for a whole one.
		panic(http.ErrAbortHandler)
	}
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}

func (c call) outbound(ctx context.Context) *http.Request {
	in := c.r
	upgrade, wantsTrailers := upgradeOf(in), httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers")
	header := in.Header.Clone()
	removeHopHeaders(header)
	if upgrade != "" {
		header["Connection"], header["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
	}
	if wantsTrailers {
		header["Te"] = []string{"trailers"}
	}
	if _, set := header["User-Agent"]; !set {
		header["User-Agent"] = []string{""} // or net/http would add its own
	}
	// Opaque keeps the path exactly as it was judged.
	target := &url.URL{Scheme: "http", Opaque: c.exchange.Path, RawQuery: c.exchange.Query, ForceQuery: in.URL.ForceQuery}
	if c.ruling.TLS {
		target.Scheme = "https"
	}
	out := http.Request{
		Method: in.Method, URL: target, Host: in.Host, ProtoMajor: in.ProtoMajor,
		Header: header, ContentLength: in.ContentLength, Trailer: in.Trailer,
	}
	if in.ContentLength < 0 && in.ProtoMajor == 1 {
		out.TransferEncoding = []string{"chunked"}
	}
	return out.WithContext(ctx)
}

func streamBody(ctx context.Context, w io.Writer, control *http.ResponseController, response *http.Response) error {
	// A short body of known length is on its way, and goes out in one write with the headers.
	if response.ContentLength < 0 || response.ContentLength > smallBuffer {
		if err := control.Flush(); err != nil {
			return err
		}
	}
	return pump(response.Body, func(chunk []byte, last bool) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil || last {
			return err
		}
		return control.Flush()
	})
}

// switchProtocols relays a connection that both ends have agreed to upgrade.
func (p *Proxy) switchProtocols(ctx context.Context, c call, response *http.Response) {
	server, writable := response.Body.(io.ReadWriteCloser)
	if asked := upgradeOf(c.r); !writable || asked == "" || !strings.EqualFold(asked, response.Header.Get("Upgrade")) {
		ruling := c.ruling.Fail(guard.CodeUnreachable, errors.New("the server switched to a protocol that was not asked for"))
		p.Guard.Record(ruling)
		c.conn.refuse(c.w, ruling)
		return
	}
	c.unwatch()
	client, err := c.conn.takeOver(c.w)
	if err != nil {
		return
	}
	defer c.conn.done()
	var head strings.Builder
	fmt.Fprint(&head, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(&head)
	if _, err := io.WriteString(client, head.String()+"\r\n"); err == nil {
		splice(ctx, client, server)
	}
}

// takeOver gets the connection back from the HTTP server. The caller must call done.
func (c *httpConn) takeOver(w http.ResponseWriter) (*clientConn, error) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return &clientConn{Conn: c.Conn, ahead: slices.Concat(early, c.ahead)}, nil
}

func removeHopHeaders(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(textproto.TrimString(name))
		}
	}
	for _, name := range hopHeaders {
		delete(header, name)
	}
}

// requestBody lends a request's body to the transport, which may still be reading
// it after an early response, when net/http wants it back.
type requestBody struct {
	src              io.Reader
	complete, broken atomic.Bool

	mu       sync.Mutex
	detached bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.complete.Load():
		return 0, io.EOF
	case b.detached:
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.src.Read(p)
	b.complete.Store(errors.Is(err, io.EOF))
	b.broken.Store(err != nil && !b.complete.Load())
	return n, err
}

func (b *requestBody) Close() error { return nil }

func (b *requestBody) detach(control *http.ResponseController) {
	if b.complete.Load() {
		return
	}
	_ = control.SetReadDeadline(time.Now())
	b.mu.Lock()
	b.detached = true
	b.mu.Unlock()
}
