package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

const (
	// silenceWait is how long a client has to speak before the server is asked to.
	silenceWait = 100 * time.Millisecond
	// sniffWait is how long the rest of what may be a request line is waited for.
	sniffWait        = 250 * time.Millisecond
	handshakeTimeout = 60 * time.Second
)

// leg is a client's connection at one layer: as it arrived, or inside its TLS.
type leg struct {
	pass   *guard.Pass
	client *clientConn
	tls    bool
	// alpn is a protocol other than HTTP that the client asked for, and the server must too.
	alpn []string
}

// tunnel serves a connection that has passed the connection gate, and closes it.
func (p *Proxy) tunnel(pass *guard.Pass, client *clientConn) {
	defer client.Close()
	defer context.AfterFunc(pass.Context(), func() { abort(client) })()
	l := leg{pass: pass, client: client}
	if pass.Mode() == gate.Opaque {
		p.relay(l, nil)
		return
	}
	p.dispatch(l)
}

func (p *Proxy) dispatch(l leg) {
	if l.pass.Held() && !p.holdLeg(l) {
		return
	}
	if len(l.client.ahead) == 0 && !l.pass.HTTPOnly() && timedOut(l.client.readAhead(silenceWait)) {
		if server := p.awaitGreeting(l); server != nil {
			p.relay(l, server)
			return
		}
	}
	switch kind, spoke := listen(l); {
	case !spoke:
	case kind == speaksTLS && !l.tls:
		p.terminateTLS(l)
	case kind == speaksHTTP:
		p.serveHTTP(&httpConn{clientConn: l.client, ctx: l.pass.Context(), pass: l.pass, tls: l.tls})
	default:
		p.relay(l, nil)
	}
}

// listen waits until the client has said enough to tell its protocol.
func listen(l leg) (kind speech, spoke bool) {
	for {
		if kind = sniff(l.client.ahead); kind != undecided {
			return kind, true
		}
		wait := sniffWait
		if len(l.client.ahead) == 0 {
			wait = 0
		} else if l.pass.HTTPOnly() {
			wait = headerTimeout
		}
		if l.client.readAhead(wait) != nil {
			return speaksOther, len(l.client.ahead) > 0
		}
	}
}

// awaitGreeting serves protocols in which the server speaks first. It returns the server's
// connection if that is what happened, and nil as soon as the client speaks or leaves.
func (p *Proxy) awaitGreeting(l leg) *clientConn {
	ctx, clientDone := context.WithCancel(l.pass.Context())
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		defer clientDone()
		_ = l.client.readAhead(0)
	}()
	stopListening := func() {
		_ = l.client.SetReadDeadline(time.Now())
		<-heard
		_ = l.client.SetReadDeadline(time.Time{})
	}

	conn, err := p.dial(ctx, l)
	if err != nil {
		if ctx.Err() == nil {
			p.Guard.Record(l.pass.Ruling().Fail(guard.CodeUnreachable, err))
			l.client.Close()
		}
		<-heard
		return nil
	}
	server := newClientConn(conn)
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	err = server.readAhead(0)
	if !keep() {
		<-heard
		return nil
	}
	stopListening()
	if err != nil || len(l.client.ahead) > 0 {
		// A server that hangs up on silence takes the silent client with it.
		conn.Close()
		if len(l.client.ahead) == 0 {
			l.client.Close()
		}
		return nil
	}
	return server
}

func (p *Proxy) dial(ctx context.Context, l leg) (net.Conn, error) {
	if l.tls {
		return p.Dialer.DialTLS(ctx, l.pass.Route, l.alpn)
	}
	return p.Dialer.Dial(ctx, l.pass.Route)
}

// relay copies bytes that are not looked at. If server is nil it is dialled.
func (p *Proxy) relay(l leg, server *clientConn) {
	if server != nil {
		defer server.Close()
	}
	if !l.pass.AllowRawBytes() {
		ruling := l.pass.Ruling().Refuse(policy.EngineL7, policy.CodeUnsupportedProtocol,
			"this endpoint carries only HTTP, and the client spoke something else; for other protocols write `protocol: tcp`")
		p.Guard.Record(ruling)
		writeRawRefusal(l.client, ruling)
		l.client.linger()
		return
	}
	if server == nil {
		conn, err := p.dial(l.pass.Context(), l)
		if err != nil {
			p.Guard.Record(l.pass.Ruling().Fail(guard.CodeUnreachable, err))
			return
		}
		server = newClientConn(conn)
	}
	tally := l.pass.Tally()
	tally.Dialled(server, l.pass.Route.Proxied())
	splice(l.pass.Context(), &clientConn{Conn: l.client, tally: tally}, server)
}

func (p *Proxy) terminateTLS(l leg) {
	admitted := l.pass.Ruling()
	// The certificate names the host that was judged, whatever name the client asks for.
	leaf, err := p.Authority.Leaf(admitted.Host)
	if err != nil {
		p.Guard.Record(admitted.Fail(guard.CodeTLS, err))
		return
	}
	conn := tls.Server(l.client, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{
			Certificates: []tls.Certificate{*leaf}, NextProtos: chooseProtocol(hello.SupportedProtos), SessionTicketsDisabled: true,
			CurvePreferences: chooseCurves(hello.SupportedCurves),
		}, nil
	}})
	ctx, cancel := context.WithTimeout(l.pass.Context(), handshakeTimeout)
	err = conn.HandshakeContext(ctx)
	cancel()
	if err != nil {
		if !admitted.Denied() { // a held flow gets its verdict as it ends
			p.Guard.Record(admitted.Fail(guard.CodeTLS, fmt.Errorf("the client gave up on TLS (%w); if it brings its own roots, add $SSL_CERT_FILE to them or write `tls: skip`", err)))
		}
		return
	}
	defer conn.Close()
	inner := leg{pass: l.pass, client: newClientConn(conn), tls: true}
	switch chosen := conn.ConnectionState().NegotiatedProtocol; chosen {
	case "http/1.1", "http/1.0", "h2":
		p.serveHTTP(&httpConn{clientConn: inner.client, ctx: l.pass.Context(), pass: l.pass, tls: true})
	case "":
		p.dispatch(inner)
	default:
		inner.alpn = []string{chosen}
		p.dispatch(inner)
	}
}

// chooseProtocol prefers HTTP/1.1, which costs less to relay and which every server speaks.
func chooseProtocol(offered []string) []string {
	for _, protocol := range []string{"http/1.1", "h2"} {
		if slices.Contains(offered, protocol) {
			return []string{protocol}
		}
	}
	return offered[:min(len(offered), 1)]
}

var classicCurves = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}

// chooseCurves spares both ends a post-quantum exchange, unless the client has no other. That guards
// against a recording, and this leg stays in one kernel or inside the channel's own TLS. The server's leg keeps it.
func chooseCurves(offered []tls.CurveID) []tls.CurveID {
	if slices.ContainsFunc(offered, func(curve tls.CurveID) bool { return slices.Contains(classicCurves, curve) }) {
		return classicCurves
	}
	return nil
}
