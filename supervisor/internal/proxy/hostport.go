package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

// hostDialTimeout is for a server whose backlog is full.
const hostDialTimeout = 10 * time.Second

// openHostPort is [Proxy.Open] for a port of the host's loopback, with a connection's place taken.
// It dials before it answers, so that a client can fall back from ::1 to 127.0.0.1 as it does outside.
func (p *Proxy) openHostPort(ctx context.Context, flow guard.Flow, to netip.AddrPort) (func(net.Conn), runtimev1.ConnectVerdict_Outcome) {
	serving, ruling := p.Guard.AdmitToHost(flow)
	if ruling.Denied() {
		p.connections.Release(1)
		p.Guard.Record(ruling)
		return nil, runtimev1.ConnectVerdict_OUTCOME_DENIED
	}
	server, err := (&net.Dialer{Timeout: hostDialTimeout}).DialContext(ctx, "tcp", to.String())
	if err != nil {
		p.connections.Release(1)
		// Clients try ::1 first as a matter of course, so only the other failure is news.
		if to.Addr().Is4() {
			p.Guard.Record(ruling.Fail(guard.CodeUnreachable, fmt.Errorf("nothing answers on the host at %s", to)))
		}
		return nil, runtimev1.ConnectVerdict_OUTCOME_REFUSED
	}
	p.Guard.Record(ruling)
	return func(conn net.Conn) {
		defer p.connections.Release(1)
		defer server.Close()
		if conn == nil {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		ruling.Tally = guard.NewTally()
		ruling.Tally.Dialled(server, false)
		splice(ctx, &clientConn{Conn: conn, tally: ruling.Tally}, newClientConn(server))
		p.Guard.RecordClose(ruling)
	}, runtimev1.ConnectVerdict_OUTCOME_ALLOWED
}
