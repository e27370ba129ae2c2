package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// maxProxyReplyBytes bounds the head of an outer proxy's answer to CONNECT.
const maxProxyReplyBytes = 16 << 10

// OuterProxy is the operator's own proxy. A nil one sends everything directly.
type OuterProxy struct {
	choose        func(*url.URL) (*url.URL, error)
	resolvesNames bool
}

// NewOuterProxy checks the settings. Its errors never quote them: they may hold a login.
func NewOuterProxy(settings *sessionv1.OuterProxy) (*OuterProxy, error) {
	if settings.GetHttpsProxy() == "" && settings.GetHttpProxy() == "" {
		return nil, nil
	}
	for name, text := range map[string]string{"HTTPS_PROXY": settings.GetHttpsProxy(), "HTTP_PROXY": settings.GetHttpProxy()} {
		if text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		// httpproxy would take a URL that it cannot read for no proxy at all.
		if u, err := url.Parse(text); err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
			if err == nil && strings.HasPrefix(u.Scheme, "socks") {
				return nil, fmt.Errorf("%s, or ALL_PROXY, names a SOCKS proxy, which is not supported; set it to an HTTP proxy, or unset it", name)
			}
			return nil, fmt.Errorf("%s is not of the form http[s]://[USER:PASSWORD@]HOST[:PORT]; percent-encode any special character in the login", name)
		}
	}
	config := httpproxy.Config{HTTPSProxy: settings.GetHttpsProxy(), HTTPProxy: settings.GetHttpProxy(), NoProxy: settings.GetNoProxy()}
	return &OuterProxy{choose: config.ProxyFunc(), resolvesNames: settings.GetResolvesNames()}, nil
}

// via returns the proxy for a destination, or nil. The choice is made before the client
// has spoken, so it goes by port: 80 is plain HTTP, and everything else needs a tunnel.
func (p *OuterProxy) via(host string, port uint16) *url.URL {
	if p == nil {
		return nil
	}
	schemes := []string{"https"}
	if port == 80 {
		schemes = []string{"http", "https"}
	}
	for _, scheme := range schemes {
		if proxy, _ := p.choose(&url.URL{Scheme: scheme, Host: joinHostPort(host, port)}); proxy != nil {
			return proxy
		}
	}
	return nil
}

// mayResolve reports whether the proxy may be asked for a host by name.
func (p *OuterProxy) mayResolve(check Check) bool {
	return !check.HasFloor() && (p.resolvesNames || check.AcceptsAnyAddress())
}

func joinHostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// tunnel asks an outer proxy for a connection to target.
func (d *Dialer) tunnel(ctx context.Context, proxy *url.URL, target string) (_ net.Conn, err error) {
	address := proxy.Host
	if proxy.Port() == "" {
		address = net.JoinHostPort(proxy.Hostname(), proxy.Scheme)
	}
	raw, err := d.config.Connect(ctx, address)
	if err != nil {
		return nil, errors.New("the outer proxy cannot be reached; check the gateway's HTTPS_PROXY")
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	defer func() {
		if !keep() {
			err = fmt.Errorf("the outer proxy did not answer: %w", ctx.Err())
		}
		if err != nil {
			raw.Close()
		}
	}()
	conn := raw
	if proxy.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: proxy.Hostname(), RootCAs: d.config.Roots})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{"User-Agent": {"OpenShell"}}}
	if login := proxy.User; login != nil {
		password, _ := login.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, fmt.Errorf("the outer proxy: %w", err)
	}
	// A byte at a time, so that a server's greeting behind the reply stays unread.
	reply, err := http.ReadResponse(bufio.NewReader(oneByte{io.LimitReader(conn, maxProxyReplyBytes)}), request) //nolint:bodyclose // its body is the tunnel
	switch {
	case err != nil:
		return nil, errors.New("the outer proxy gave no valid answer to CONNECT")
	case reply.StatusCode/100 != 2:
		return nil, proxyRefusal(reply.StatusCode, target)
	}
	return conn, nil
}

// proxyRefusal passes on nothing of the proxy's reply, which may repeat the login.
func proxyRefusal(status int, target string) error {
	if status == http.StatusProxyAuthRequired {
		return errors.New("the outer proxy refused the login (407); correct it in the gateway's HTTPS_PROXY")
	}
	return fmt.Errorf("the outer proxy refused a connection to %s (%d)", target, status)
}

type oneByte struct{ io.Reader }

func (r oneByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
