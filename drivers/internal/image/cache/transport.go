package cache

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// stallTimeout ends a download that has stopped, however long a slow one may take.
	stallTimeout = 2 * time.Minute
)

var errPlainHTTP = errors.New("plain HTTP is only for a registry on this machine's loopback")

// strictTransport exists because the library would also send a login in the clear to any private address.
type strictTransport struct{ *http.Transport }

func newTransport() strictTransport {
	return strictTransport{&http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSHandshakeTimeout: dialTimeout, MaxIdleConnsPerHost: maxDownloads,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn}, nil
		},
	}}
}

func (t strictTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && !isLoopback(req.URL.Hostname()) {
		return nil, errPlainHTTP
	}
	return t.Transport.RoundTrip(req)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
