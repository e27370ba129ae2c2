package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// proxyClient is a connection to the address in the proxy variables, or to the advisor.
type proxyClient struct {
	flow guard.Flow
	// last is kept for the next plain request to the same place. Requests come one at a time.
	last *guard.Pass
}

func (p *Proxy) serveProxyClient(ctx context.Context, flow guard.Flow, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client := &proxyClient{flow: flow}
	defer client.forget()
	p.serveHTTP(&httpConn{clientConn: newClientConn(conn), ctx: ctx, proxied: client})
}

func (c *proxyClient) forget() {
	if c.last != nil {
		c.last.Release()
		c.last = nil
	}
}

// handleProxied serves CONNECT, and plain requests with an absolute URL.
func (p *Proxy) handleProxied(w http.ResponseWriter, r *http.Request, c *httpConn) {
	if isAdvisor(c.proxied.flow) {
		p.advise(w, r)
		return
	}
	flow, refusal := c.proxied.destination(r)
	if refusal != nil {
		p.Guard.Record(*refusal)
		c.refuse(w, *refusal)
		return
	}
	if flow.Host == proposal.AdvisorHost {
		p.adviseProxied(w, r, c, flow)
		return
	}
	pass := c.proxied.last
	if pass == nil || r.Method == http.MethodConnect || !goesTo(pass, flow) {
		c.proxied.forget()
		var ruling guard.Ruling
		if pass, ruling = p.Guard.Admit(c.ctx, flow); pass == nil {
			ruling.Method = r.Method
			if r.Method != http.MethodConnect {
				ruling.Path = guard.LoggablePath(r.RequestURI)
			}
			c.refuse(w, ruling)
			return
		}
		c.proxied.last = pass
		if r.Method != http.MethodConnect {
			// The connection may go on to other hosts, so a revocation ends only its request.
			context.AfterFunc(pass.Context(), pass.Release)
		}
	}
	if r.Method != http.MethodConnect {
		p.forward(w, r, c, pass, r.URL.Scheme == "https")
		return
	}
	client, err := c.takeOver(w)
	if err != nil {
		return
	}
	defer c.done()
	if _, err := io.WriteString(client, established); err == nil {
		p.serve(pass, client)
	}
}

func goesTo(pass *guard.Pass, flow guard.Flow) bool {
	admitted := pass.Ruling()
	return pass.Context().Err() == nil && admitted.Host == flow.Host && admitted.Port == flow.Port
}

func (c *proxyClient) destination(r *http.Request) (guard.Flow, *guard.Ruling) {
	refuse := func(code, reason string) (guard.Flow, *guard.Ruling) {
		ruling := guard.Ruling{Flow: c.flow}.Refuse(policy.EngineL7, code, reason)
		return guard.Flow{}, &ruling
	}
	var defaultPort uint16
	switch {
	case r.ProtoMajor != 1:
		return refuse(guard.CodeMalformed, "the proxy speaks only HTTP/1")
	case r.Method == http.MethodConnect:
	case r.URL.Scheme == "http", r.URL.Scheme == "https":
		defaultPort = portOf(r.URL.Scheme == "https")
	case r.URL.Scheme == "":
		return refuse(policy.CodeInvalidTarget, "this is the sandbox's proxy: send CONNECT, or a request with an absolute URL")
	default:
		return refuse("unsupported_proxy_scheme", "the proxy forwards only http and https URLs; use CONNECT for other protocols")
	}
	flow := c.flow
	var err error
	if flow.Host, flow.Port, err = parseAuthority(r.URL.Host, defaultPort); err != nil {
		return refuse(policy.CodeInvalidTarget, err.Error())
	}
	return flow, nil
}

func portOf(tls bool) uint16 {
	if tls {
		return 443
	}
	return 80
}

// parseAuthority reads host[:port]. With no default, the port is required.
func parseAuthority(authority string, defaultPort uint16) (string, uint16, error) {
	parts := url.URL{Host: authority}
	host, err := policy.NormalizeHost(parts.Hostname())
	if err != nil {
		return "", 0, err
	}
	port := uint64(defaultPort)
	if text := parts.Port(); text != "" {
		port, err = strconv.ParseUint(text, 10, 16)
	}
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("%s needs a port from 1 to 65535", host)
	}
	return host, uint16(port), nil
}
