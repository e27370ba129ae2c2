package egress

import (
	"context"
	"net"
	"net/http"
	"time"
)

const (
	maxIdleConns           = 256
	maxIdleConnsPerRoute   = 64
	idleTimeout            = 30 * time.Second
	maxResponseHeaderBytes = 256 << 10
	// continueTimeout is how long a body waits for a server that may ignore Expect.
	continueTimeout = time.Second
)

// pools keep upstream connections for reuse, one pool for each choice of protocols.
type pools struct {
	http1, negotiated, plainHTTP2 *http.Transport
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
			DisableCompression:     true,
			MaxIdleConns:           maxIdleConns,
			MaxIdleConnsPerHost:    maxIdleConnsPerRoute,
			IdleConnTimeout:        idleTimeout,
			MaxResponseHeaderBytes: maxResponseHeaderBytes,
			ExpectContinueTimeout:  continueTimeout,
		}
	}
	return pools{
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
	pool := d.pools.http1
	if req.ProtoMajor == 2 {
		if pool = d.pools.negotiated; req.URL.Scheme == "http" {
			pool = d.pools.plainHTTP2
		}
	}
	return pool.RoundTrip(req.WithContext(context.WithValue(req.Context(), routeKey{}, route)))
}

// CloseIdle ends the pooled connections that carry no request.
func (d *Dialer) CloseIdle() {
	d.pools.http1.CloseIdleConnections()
	d.pools.negotiated.CloseIdleConnections()
	d.pools.plainHTTP2.CloseIdleConnections()
}
