package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

const (
	headersTooLarge = "its headers are larger than 16 KiB"
	// halfCloseWait is how long a request goes on after its client has stopped sending.
	halfCloseWait = 5 * time.Second
)

// overrideHeaders make many servers act on another method than the request's own.
var overrideHeaders = []string{"x-http-method-override", "x-http-method", "x-method-override"}

// overridesOf returns the other methods that a request's headers or query ask for.
func overridesOf(r *http.Request) (methods []string) {
	for name, values := range r.Header {
		// A server behind CGI cannot tell "_" from "-".
		if name[0] == 'X' && slices.Contains(overrideHeaders, strings.ReplaceAll(strings.ToLower(name), "_", "-")) {
			methods = append(methods, values...)
		}
	}
	if r.URL.RawQuery != "" {
		query, _ := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "&"))
		methods = append(methods, query["_method"]...)
	}
	return methods
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(httpConnKey{}).(*httpConn)
	c.beginAnswer()
	if c.pass == nil {
		p.handleProxied(w, r, c)
		return
	}
	p.forward(w, r, c, c.pass, c.tls)
}

// forward takes one request through the request gate to its server.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, c *httpConn, pass *guard.Pass, tls bool) {
	// First, so that the streams that wait on a held connection count too.
	if !p.requests.TryAcquire(1) {
		ruling := pass.Ruling().Fail(guard.CodeBusy, fmt.Errorf("the sandbox has %d requests under way, which is the limit", maxRequests))
		p.Guard.Record(ruling)
		c.refuse(w, ruling)
		return
	}
	defer p.requests.Release(1)
	if pass.Held() && !c.awaitAdmission(w, r, pass) {
		return
	}
	if ruling, refused := p.Guard.Unrecordable(pass.Ruling()); refused {
		c.refuse(w, ruling)
		return
	}
	if ruling, refused := p.screen(r, pass, tls); refused {
		p.Guard.Record(ruling)
		c.refuse(w, ruling)
		return
	}

	ctx, cancel := context.WithCancel(pass.Context())
	defer cancel()
	body := &heldBody{request: r, budget: p.held}
	defer body.release()
	request := guard.Request{
		Request:   gate.Request{Method: r.Method, Target: r.RequestURI, Upgrade: upgradeOf(r) != "", WebSocket: isWebSocket(r)},
		Overrides: overridesOf(r), TLS: tls, Read: body.message,
	}
	exchange, ruling := pass.Begin(request, cancel)
	if exchange == nil {
		if hold := pass.Hold(ruling, windowShare(r), http2Window-http2StreamWindow); hold != nil {
			exchange, ruling = hold.Wait(request, cancel, func() (context.Context, func()) { return c.watch(ctx, r, body.charged == 0) })
		} else {
			p.Guard.Record(ruling)
		}
	}
	if exchange == nil {
		c.refuse(w, ruling)
		return
	}
	defer exchange.End()
	call := call{w: w, r: r, conn: c, pass: pass, exchange: exchange, ruling: ruling, keys: p.Keys.Use(exchange.To, cancel), body: body}
	defer call.keys.End()
	call.unwatch = context.AfterFunc(r.Context(), func() {
		// An HTTP/1 client that has left looks like one that closed only its sending
		// half and awaits the reply, as `nc -N` does. Writing the reply tells them apart.
		if r.ProtoMajor == 1 {
			select {
			case <-ctx.Done():
			case <-time.After(halfCloseWait):
			}
		}
		cancel()
	})
	defer call.unwatch()
	p.carry(ctx, call)
}

// screen makes the checks that hold whatever the rules say, in audit mode too.
func (p *Proxy) screen(r *http.Request, pass *guard.Pass, tls bool) (ruling guard.Ruling, refused bool) {
	ruling = pass.Ruling()
	ruling.Gate, ruling.Method, ruling.Path, ruling.TLS = policy.GateRequest, r.Method, guard.LoggablePath(r.RequestURI), tls
	switch {
	case headerBytes(r) > maxHeaderBytes:
		return ruling.Refuse(policy.EngineL7, guard.CodeHeadersTooLarge, "malformed HTTP request: "+headersTooLarge), true
	case r.Method == http.MethodConnect:
		return ruling.Refuse(policy.EngineL7, policy.CodeUnsupportedProtocol, "CONNECT would open a tunnel to a host that was not checked; to reach another proxy write `protocol: tcp`"), true
	// Only HTTP/2 can carry these, and they would split the request line on the way to an HTTP/1.1 server.
	case !httpguts.ValidHeaderFieldName(r.Method), strings.ContainsAny(r.RequestURI, " \t"):
		return ruling.Refuse(policy.EngineL7, policy.CodeInvalidTarget, "malformed HTTP request: its method or target holds white space"), true
	}
	if r.Host == "" {
		r.Host = authorityOf(ruling.Flow, tls)
	}
	host, port, err := parseAuthority(r.Host, portOf(tls))
	if err != nil || host != ruling.Host || port != ruling.Port || !httpguts.ValidHostHeader(r.Host) {
		p.Journal.Finding("openshell.http.request_authority_mismatch", "A request names another host than its connection",
			map[string]string{"connection": authorityOf(ruling.Flow, tls), "host_header": r.Host, "binary": ruling.Executable})
		return ruling.Refuse("request-authority", guard.CodeAuthorityMismatch, "HTTP request authority does not match the authorized tunnel endpoint"), true
	}
	return ruling, false
}

func authorityOf(flow guard.Flow, tls bool) string {
	authority := net.JoinHostPort(flow.Host, strconv.Itoa(int(flow.Port)))
	if flow.Port == portOf(tls) {
		return authority[:strings.LastIndexByte(authority, ':')]
	}
	return authority
}

func headerBytes(r *http.Request) int {
	return len(r.Method) + len(r.RequestURI) + len(r.Host) + fieldBytes(r.Header)
}

func fieldBytes(header http.Header) (size int) {
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}

func isWebSocket(r *http.Request) bool {
	return r.Method == http.MethodGet && r.ContentLength == 0 && strings.EqualFold(upgradeOf(r), "websocket") &&
		r.Header.Get("Sec-WebSocket-Key") != "" && r.Header.Get("Sec-WebSocket-Version") == "13"
}

// upgradeOf returns the protocol that a request asks to switch to. An offer of h2c,
// which Java and curl make unasked, is declined: its streams would go unseen.
func upgradeOf(r *http.Request) string {
	if !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return ""
	}
	protocol := r.Header.Get("Upgrade")
	if slices.ContainsFunc([]string{"h2c", "h2", "http/2", "http/2.0"}, func(name string) bool {
		return httpguts.HeaderValuesContainsToken([]string{protocol}, name)
	}) {
		return ""
	}
	return protocol
}
