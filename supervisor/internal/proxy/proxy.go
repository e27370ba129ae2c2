// Package proxy carries a workload's connections. However one arrives, dialled
// directly or through the proxy variables, it becomes the same [guard.Flow]; it is
// then relayed as it is, or opened up and forwarded request by request.
package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/openshell/openshell/internal/egress"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
	"github.com/openshell/openshell/supervisor/internal/standin"
	"github.com/openshell/openshell/supervisor/internal/trust"
)

const (
	maxConnections = 8192
	// maxRequests bounds those under way, since one HTTP/2 connection holds many.
	maxRequests = 8192

	// maxHeldBytes bounds the bodies and messages that are in memory to be judged or rewritten.
	maxHeldBytes = 64 << 20

	// Each HTTP/2 connection may hold a window of request bodies, so there are fewer of those.
	maxHTTP2Connections = 512
	http2Window         = 256 << 10
	http2StreamWindow   = http2Window / 4

	maxHeaderBytes = 16 << 10
	// headerTimeout is the only limit on time: a body or an idle connection may take for ever.
	headerTimeout = 60 * time.Second
)

// Config names the proxy's collaborators.
type Config struct {
	Guard     *guard.Guard
	Dialer    *egress.Dialer
	Authority *trust.Authority
	Names     *standin.Table
	Journal   *journal.Journal
	Keys      *keys.Ring
	Advisor   Advisor
	// HostPorts are those of the host's loopback that the workload may reach.
	HostPorts []uint32
}

// Proxy is safe for concurrent use.
type Proxy struct {
	Config
	connections, http2, requests, held *semaphore.Weighted
	server                             *http.Server
	listener                           *listener
}

// New returns a running proxy.
func New(config Config) *Proxy {
	p := &Proxy{
		Config: config, listener: newListener(),
		connections: semaphore.NewWeighted(maxConnections), requests: semaphore.NewWeighted(maxRequests),
		http2: semaphore.NewWeighted(maxHTTP2Connections), held: semaphore.NewWeighted(maxHeldBytes),
	}
	// TLS is ended before a connection gets here, so to this server all HTTP/2 is unencrypted.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.handle),
		Protocols:                    protocols,
		HTTP2:                        &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: http2Window, MaxReceiveBufferPerStream: http2StreamWindow},
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            headerTimeout,
		DisableGeneralOptionsHandler: true,
		ConnContext:                  withHTTPConn,
		ConnState:                    trackHTTPConn,
		// Its messages quote the workload, which could fill the disk with them.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go p.server.Serve(p.listener) //nolint:errcheck // it ends only by Close
	return p
}

// Close stops the proxy. Connections end with the contexts that they were opened under.
func (p *Proxy) Close() {
	p.server.Close()
	p.Dialer.CloseIdle()
	// Each records its last event as it ends.
	ctx, cancel := context.WithTimeout(context.Background(), lastEventWait)
	defer cancel()
	_, _ = p.connections.Acquire(ctx, maxConnections), p.requests.Acquire(ctx, maxRequests)
}

// AddEnv points the clients that honour proxy variables at us, so that a denial
// reaches them with its reason. A value that the user set stays.
func AddEnv(env map[string]string, hostname string) {
	url := "http://" + standin.Proxy.String()
	local := "localhost,.localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8," + hostname
	for name, value := range map[string]string{
		"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": local,
		"http_proxy": url, "https_proxy": url, "no_proxy": local,
	} {
		if _, set := env[name]; !set {
			env[name] = value
		}
	}
}

// Open judges a connection that a process is trying to make. If it is allowed, carry
// must be called once: with the workload's connection, which it serves until that or
// ctx ends, or with nil if the connection came to nothing.
func (p *Proxy) Open(ctx context.Context, attempt *runtimev1.ConnectAttempt) (carry func(net.Conn), outcome runtimev1.ConnectVerdict_Outcome) {
	addr, ok := netip.AddrFromSlice(attempt.GetAddress())
	if !ok || attempt.GetPort() > 0xffff {
		return nil, runtimev1.ConnectVerdict_OUTCOME_DENIED
	}
	to := netip.AddrPortFrom(addr.Unmap(), uint16(attempt.GetPort()))
	flow := guard.Flow{Caller: p.Guard.Identify(attempt), Host: p.Names.Host(to.Addr()), Port: to.Port()}
	if !p.connections.TryAcquire(1) {
		p.Guard.Record(guard.Ruling{Flow: flow}.Fail(guard.CodeBusy, fmt.Errorf("the sandbox has %d connections open, which is the limit", maxConnections)))
		return nil, runtimev1.ConnectVerdict_OUTCOME_BUSY
	}

	if to == standin.Proxy || isAdvisor(flow) {
		return func(conn net.Conn) {
			defer p.connections.Release(1)
			if conn != nil {
				p.serveProxyClient(ctx, flow, conn)
			}
		}, runtimev1.ConnectVerdict_OUTCOME_ALLOWED
	}

	if to.Addr().IsLoopback() && slices.Contains(p.HostPorts, uint32(to.Port())) {
		return p.openHostPort(ctx, flow, to)
	}

	pass, ruling := p.Guard.Admit(ctx, flow)
	if pass == nil {
		p.connections.Release(1)
		if ruling.Code == guard.CodeUnreachable {
			return nil, runtimev1.ConnectVerdict_OUTCOME_UNREACHABLE
		}
		return nil, runtimev1.ConnectVerdict_OUTCOME_DENIED
	}
	return func(conn net.Conn) {
		defer p.connections.Release(1)
		defer pass.Release()
		if conn != nil {
			p.serve(pass, newClientConn(conn))
		}
	}, runtimev1.ConnectVerdict_OUTCOME_ALLOWED
}
