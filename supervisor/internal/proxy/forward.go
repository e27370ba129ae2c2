package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/keys"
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
	pass     *guard.Pass
	account  *account
	exchange *guard.Exchange
	ruling   guard.Ruling
	keys     *keys.Use
	body     *heldBody
	// unwatch stops the client's departure from cancelling the call.
	unwatch func() bool
}

// carry streams a request to its server and the response back, both at once if need be.
func (p *Proxy) carry(ctx context.Context, c call) {
	control := http.NewResponseController(c.w)
	out := c.outbound()
	if refusal := p.addKeys(c, out); refusal != nil {
		p.Guard.Record(*refusal)
		c.conn.refuse(c.w, *refusal)
		return
	}
	c.account = p.openAccount(c)
	defer c.account.settle()
	out = out.WithContext(c.account.watch(ctx, c.pass.Route.Proxied()))
	if c.account.Sent.Add(int64(len(c.body.start))); c.body.whole {
		c.account.Sent.Add(int64(fieldBytes(c.r.Trailer)))
	}
	var body *requestBody
	switch {
	case c.body.whole && len(c.body.start) > 0:
		out.Body, out.ContentLength, out.TransferEncoding = io.NopCloser(bytes.NewReader(c.body.start)), int64(len(c.body.start)), nil
	case c.body.whole:
		out.ContentLength, out.TransferEncoding = 0, nil
	case c.r.ContentLength != 0:
		_ = control.EnableFullDuplex()
		body = &requestBody{src: counted{c.r.Body, &c.account.Sent, &c.r.Trailer}}
		out.Body = body
		if len(c.body.start) > 0 {
			out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(c.body.start), body))
		}
		defer body.detach(control)
	}

	response, err := p.Dialer.RoundTrip(c.pass.Route, out)
	// Taken after the request has gone, so that it knows every key that went with it.
	liveMask := p.maskFor(c)
	masking := liveMask()
	if err == nil {
		defer response.Body.Close()
		c.account.answered(response)
		err = unpack(response, liveMask, masking != nil)
	}
	if err != nil {
		if ctx.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		ruling := c.ruling.Fail(guard.CodeUnreachable, errors.New(masking.Text(egress.Unquoted(err))))
		if body != nil && body.broken.Load() {
			ruling = c.ruling.Refuse(policy.EngineL7, guard.CodeMalformed, "malformed HTTP request: its body is cut short or wrongly chunked")
		}
		c.account.settle()
		p.Guard.Record(ruling)
		c.conn.refuse(c.w, ruling)
		return
	}
	masking.Header(response.Header)
	masking.Header(response.Trailer)
	if response.StatusCode == http.StatusSwitchingProtocols {
		p.switchProtocols(ctx, c, response)
		return
	}

	if c.readsOutsideMCP(response) {
		ruling := c.ruling.Refuse("l7-mcp", policy.CodePolicyDenied, "on an MCP endpoint, GET is only for an event stream, and the server sent something else")
		c.account.settle()
		p.Guard.Record(ruling)
		c.conn.refuse(c.w, ruling)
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
	// A client that has stopped reading must not hold up a revocation.
	unblocked := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(unblocked)
		_ = control.SetWriteDeadline(time.Now())
	})
	defer func() {
		if !disarm() {
			<-unblocked
		}
	}()
	c.w.WriteHeader(response.StatusCode)
	if err := streamBody(ctx, c.w, control, response.ContentLength, counted{liveMask.Reader(response.Body), &c.account.Received, &response.Trailer}); err != nil {
		// Anything gentler would let a truncated body pass for a whole one. In HTTP/1.0 even a close would.
		if !c.r.ProtoAtLeast(1, 1) {
			abort(c.conn.clientConn)
		}
		panic(http.ErrAbortHandler)
	}
	liveMask().Header(response.Trailer)
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
}

// readsOutsideMCP keeps the GET that needs no rule from reading the rest of the server.
func (c call) readsOutsideMCP(response *http.Response) bool {
	endpoint := c.exchange.Endpoint
	return endpoint != nil && endpoint.Protocol == policy.MCP && c.r.Method == http.MethodGet &&
		response.StatusCode < http.StatusBadRequest && !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
}

func (c call) outbound() *http.Request {
	in := c.r
	upgrade, wantsTrailers := upgradeOf(in), httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers")
	header := in.Header.Clone()
	removeHopHeaders(header)
	if upgrade != "" {
		header["Connection"], header["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
	}
	if upgrade != "" {
		delete(header, "Sec-Websocket-Extensions") // a compressed message cannot be judged or masked
	}
	if wantsTrailers {
		header["Te"] = []string{"trailers"}
	}
	if _, set := header["User-Agent"]; !set {
		header["User-Agent"] = []string{""} // or net/http would add its own
	}
	// Opaque keeps the path exactly as it was judged.
	target := &url.URL{Scheme: "http", Opaque: c.exchange.Path, RawQuery: c.exchange.Query, ForceQuery: in.URL.ForceQuery}
	if strings.HasPrefix(target.Opaque, "//") {
		target.Opaque = "//" + in.Host + target.Opaque // or it would be read as naming a host
	}
	if c.ruling.TLS {
		target.Scheme = "https"
	}
	out := &http.Request{
		Method: in.Method, URL: target, Host: in.Host, ProtoMajor: in.ProtoMajor,
		Header: header, ContentLength: in.ContentLength, Trailer: in.Trailer,
	}
	if in.ContentLength < 0 && in.ProtoMajor == 1 {
		out.TransferEncoding = []string{"chunked"}
	}
	return out
}

func streamBody(ctx context.Context, w io.Writer, control *http.ResponseController, length int64, body io.Reader) error {
	// A short body of known length is on its way, and goes out in one write with the headers.
	if length < 0 || length > smallBuffer {
		if err := control.Flush(); err != nil {
			return err
		}
	}
	err := pump(body, func(chunk []byte, last bool) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil || last {
			return err
		}
		return control.Flush()
	})
	// A server that we hung up on may still end its reply properly, though it was cut short.
	return cmp.Or(err, ctx.Err())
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
