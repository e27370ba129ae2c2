package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxIdleConns           = 256
	maxIdleConnsPerRoute   = 64
	idleTimeout            = 30 * time.Second
	maxResponseHeaderBytes = 256 << 10
	// http2Window is how much of a response is held for a client that has fallen behind.
	http2Window = 256 << 10
	// continueTimeout is how long a body waits for a server that may ignore Expect.
	continueTimeout = time.Second
)

// pools keep upstream connections for reuse, one pool for each choice of protocols.
type pools struct {
	ordinary *linkPool
	// These take what is not ordinary.
	http1, negotiated, plainHTTP2 *http.Transport
	// proxied hands plain requests to the outer proxy, since few allow CONNECT to port 80.
	proxied *http.Transport
}

type routeKey struct{}

func newPools(d *Dialer) pools {
	transport := func(http1, http2, plainHTTP2 bool, alpn ...string) *http.Transport {
		protocols := new(http.Protocols)
		protocols.SetHTTP1(http1)
		protocols.SetHTTP2(http2)
		protocols.SetUnencryptedHTTP2(plainHTTP2)
		return &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return d.Dial(ctx, ctx.Value(routeKey{}).(*Route))
			},
			DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return d.DialTLS(ctx, ctx.Value(routeKey{}).(*Route), alpn)
			},
			Protocols:              protocols,
			HTTP2:                  &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerStream: http2Window},
			DisableCompression:     true,
			MaxIdleConns:           maxIdleConns,
			MaxIdleConnsPerHost:    maxIdleConnsPerRoute,
			IdleConnTimeout:        idleTimeout,
			MaxResponseHeaderBytes: maxResponseHeaderBytes,
			ExpectContinueTimeout:  continueTimeout,
		}
	}
	proxied := transport(true, false, false)
	proxied.Proxy = func(req *http.Request) (*url.URL, error) { return req.Context().Value(routeKey{}).(*Route).proxy, nil }
	proxied.DialContext = func(ctx context.Context, _, to string) (net.Conn, error) { return d.config.Connect(ctx, to) }
	proxied.DialTLSContext, proxied.TLSClientConfig = nil, &tls.Config{RootCAs: d.config.Roots}
	return pools{
		ordinary:   &linkPool{dialer: d},
		proxied:    proxied,
		http1:      transport(true, false, false, "http/1.1"),
		negotiated: transport(true, true, false, "h2", "http/1.1"),
		plainHTTP2: transport(false, false, true),
	}
}

// RoundTrip sends a request along a route, in HTTP/2 if the request came that way and
// the server agrees. Request.Host names the server; URL.Host is overwritten.
func (d *Dialer) RoundTrip(route *Route, req *http.Request) (*http.Response, error) {
	// A pool files connections under URL.Host. With the route's key there, a request
	// never rides a connection to an address that was vetted only for another caller.
	req.URL.Host = route.key
	viaProxy := route.byName && req.URL.Scheme == "http" && req.ProtoMajor != 2 && req.Header.Get("Upgrade") == ""
	if !viaProxy && isOrdinary(req) {
		return d.pools.ordinary.roundTrip(route, req)
	}
	pool := d.pools.http1
	if req.ProtoMajor == 2 {
		if pool = d.pools.negotiated; req.URL.Scheme == "http" {
			pool = d.pools.plainHTTP2
		}
	}
	req = req.WithContext(context.WithValue(req.Context(), routeKey{}, route))
	if viaProxy {
		return d.askProxy(route, req)
	}
	return pool.RoundTrip(req)
}

func (d *Dialer) askProxy(route *Route, req *http.Request) (*http.Response, error) {
	if req.URL.Opaque != "" && !strings.HasPrefix(req.URL.Opaque, "//") {
		req.URL.Opaque = "//" + req.Host + req.URL.Opaque
	}
	response, err := d.pools.proxied.RoundTrip(req)
	if err == nil && response.StatusCode == http.StatusProxyAuthRequired {
		response.Body.Close()
		return nil, proxyRefusal(response.StatusCode, route.host)
	}
	return response, err
}

// CloseIdle ends the pooled connections that carry no request.
func (d *Dialer) CloseIdle() {
	d.pools.ordinary.closeIdleFor(0)
	for _, pool := range []*http.Transport{d.pools.http1, d.pools.negotiated, d.pools.plainHTTP2, d.pools.proxied} {
		pool.CloseIdleConnections()
	}
}

// Unquoted returns a RoundTrip error's text up to where it quotes the server, which may have repeated a secret.
func Unquoted(err error) string {
	text, _, _ := strings.Cut(err.Error(), `"`)
	return strings.TrimSpace(text)
}
