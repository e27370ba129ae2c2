package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	"github.com/openshell/openshell/internal/proverpool"
)

// answerers makes calls one after another, and counts who signed the answers.
func answerers(t *testing.T, pool *proverpool.Pool, calls int) string {
	t.Helper()
	counts := map[string]int{}
	for range calls {
		report, err := pool.CheckRisk(t.Context(), question("who"))
		must(t, err)
		counts[report.GetReason()]++
	}
	return fmt.Sprint(counts)
}

func TestPoolTakesHealthyReplicasInTurn(t *testing.T) {
	sick := signing("sick")
	sick.Ready = func() error { return errors.New("no libz3") }
	authority := mtlstest.NewAuthority(t)
	a, b := serve(t, signing("a"), roomy), serveAt(t, "127.0.0.1:0", authority.Server("127.0.0.1"), signing("b"), roomy)
	pool, log := dialPool(t, proverpool.Replicas{TLS: authority.Client()}, a.address, serve(t, sick, roomy).address, newSocket(t), b.address)
	until(t, "both share the load", func() bool { return answerers(t, pool, 6) == "map[a:3 b:3]" })
	if failed := log.after("did not answer"); len(failed) > 0 {
		t.Errorf("calls went to replicas that are not healthy: %q", failed)
	}

	a.drain()
	b.drain()
	must(t, errors.Join(a.wait(), b.wait()))
	_, err := pool.CheckRisk(t.Context(), question("who"))
	wantError(t, err, codes.Unavailable, a.address)
	serveAt(t, a.address, mtls.Files{}, signing("again"), roomy)
	until(t, "it is used again", func() bool {
		report, _ := pool.CheckRisk(t.Context(), question("who"))
		return report.GetReason() == "again"
	})
}

func TestPoolNamesTheRemedyForAReplicaWithoutZ3(t *testing.T) {
	sick := signing("sick")
	sick.Ready = func() error { return errors.New("no libz3") }
	pool, _ := dialPool(t, proverpool.Replicas{}, serve(t, sick, roomy).address)
	_, err := pool.CheckRisk(t.Context(), question("who"))
	wantError(t, err, codes.Unavailable, "install libz3")
}

func TestPoolPassesOverAFullQueue(t *testing.T) {
	g := newGated()
	full := serve(t, g.engine(), limitsWith(func(l *Limits) { l.Workers, l.Queue = 1, 0 }))
	client := full.client(t)
	go client.CheckRisk(t.Context(), question("endless")) //nolint:errcheck // ends with the test
	until(t, "its worker is busy", func() bool { return g.begun.Load() == 1 })

	pool, log := dialPool(t, proverpool.Replicas{}, full.address, serve(t, signing("free"), roomy).address)
	until(t, "the free one is connected", func() bool {
		report, _ := pool.CheckRisk(t.Context(), question("who"))
		return report.GetReason() == "free"
	})
	for refusals := len(log.after("queue is full")); len(log.after("queue is full")) < refusals+3; {
		answerers(t, pool, 1)
	}

	alone, log := dialPool(t, proverpool.Replicas{}, full.address)
	_, err := alone.CheckRisk(t.Context(), question("who"))
	wantError(t, err, codes.ResourceExhausted, "add replicas")
	if attempts := len(log.after("queue is full")); attempts != 4 {
		t.Errorf("made %d attempts", attempts)
	}
}

func TestPoolFollowsDNS(t *testing.T) {
	const name = "provers.example.com"
	authority := mtlstest.NewAuthority(t)
	port := "0"
	for _, ip := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"} {
		_, port, _ = net.SplitHostPort(serveAt(t, ip+":"+port, authority.Server(name), signing(ip), roomy).address)
	}
	var records atomic.Pointer[[]string]
	records.Store(&[]string{"127.0.0.2", "127.0.0.3"})
	pool, log := dialPool(t, proverpool.Replicas{TLS: authority.Client(), Resolver: serveDNS(t, &records), Refresh: 20 * time.Millisecond}, name+".:"+port)
	until(t, "both addresses are used", func() bool { return answerers(t, pool, 4) == "map[127.0.0.2:2 127.0.0.3:2]" })

	records.Store(&[]string{"127.0.0.3", "127.0.0.4"})
	until(t, "the change is followed", func() bool { return answerers(t, pool, 4) == "map[127.0.0.3:2 127.0.0.4:2]" })

	records.Store(new([]string))
	until(t, "look-ups fail", func() bool { return len(log.after("cannot look up")) > 1 })
	answerers(t, pool, 4)

	unknown, _ := dialPool(t, proverpool.Replicas{TLS: authority.Client(), Resolver: serveDNS(t, &records)}, name+".:"+port)
	_, err := unknown.CheckRisk(t.Context(), question("who"))
	wantError(t, err, codes.Unavailable, "no such host")
}

// serveDNS returns a resolver whose only server gives every name these addresses.
func serveDNS(t *testing.T, records *atomic.Pointer[[]string]) *net.Resolver {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	go dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // ends with the socket
		reply := new(dns.Msg).SetReply(query)
		reply.Authoritative = true
		for _, ip := range *records.Load() {
			if q := query.Question[0]; q.Qtype == dns.TypeA {
				reply.Answer = append(reply.Answer, &dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(ip)})
			}
		}
		_ = w.WriteMsg(reply)
	}))
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", socket.LocalAddr().String())
	}}
}
