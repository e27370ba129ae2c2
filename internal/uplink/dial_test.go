package uplink

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// listen returns a listener on which the kernel alone answers, as for a process that hangs.
func listen(t *testing.T, address string) net.Listener {
	listener := must(net.Listen("tcp", address))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func shakeHands(listener net.Listener, files mtls.Files) {
	config := &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(files.Certificate, files.Key))}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = tls.Server(conn, config).Handshake()
			conn.Close()
		}
	}()
}

func dialerOf(list string, trusted mtls.Files, ips ...string) *replicas {
	r := must(replicasIn(&sessionv1.Bootstrap{GatewayAddress: list, GatewayAuthority: must(os.ReadFile(trusted.Authority))}))
	r.lookup = func(context.Context, string, string) (found []netip.Addr, _ error) {
		for _, ip := range ips {
			found = append(found, netip.MustParseAddr(ip))
		}
		return found, nil
	}
	return r
}

func port(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// reached dials often enough that chance leaves no replica out.
func reached(t *testing.T, r *replicas) map[string]bool {
	var mu sync.Mutex
	var dials sync.WaitGroup
	peers := map[string]bool{}
	for range 48 {
		dials.Go(func() {
			conn, err := r.dial(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			mu.Lock()
			defer mu.Unlock()
			peers[conn.RemoteAddr().String()] = true
		})
	}
	dials.Wait()
	return peers
}

func TestDialsSpreadOverTheReplicasThatAnswer(t *testing.T) {
	files := mtlstest.NewAuthority(t).Server("gateway.test")
	first := listen(t, "127.0.0.1:0")
	second, hung := listen(t, fmt.Sprint("127.0.0.2:", port(first))), listen(t, fmt.Sprint("127.0.0.3:", port(first)))
	third := listen(t, "127.0.0.1:0")
	for _, listener := range []net.Listener{first, second, third} {
		shakeHands(listener, files)
	}
	name := fmt.Sprint("gateway.test:", port(first))
	for _, ips := range [][]string{{"127.0.0.1", "127.0.0.2"}, {"127.0.0.1", "127.0.0.2", hung.Addr().(*net.TCPAddr).IP.String()}} {
		if peers := reached(t, dialerOf(name, files, ips...)); len(peers) != 2 || peers[hung.Addr().String()] {
			t.Errorf("a name for %v led to %v", ips, peers)
		}
	}
	list := dialerOf(fmt.Sprint(name, ",gateway.test:", port(third)), files, "127.0.0.1")
	if peers := reached(t, list); len(peers) != 2 {
		t.Errorf("a list led to %v", peers)
	}
}

func TestAReplicaMustProveItsName(t *testing.T) {
	authority := mtlstest.NewAuthority(t)
	trusted := authority.Server("gateway.test")
	for want, shown := range map[string]mtls.Files{
		"unknown authority": mtlstest.NewAuthority(t).Server("gateway.test"), "not gateway.test": authority.Server("other.test"),
	} {
		listener := listen(t, "127.0.0.1:0")
		shakeHands(listener, shown)
		r := dialerOf(fmt.Sprint("gateway.test:", port(listener)), trusted, "127.0.0.1")
		reports := 0
		r.unreachable = func(error) { reports++ }
		for range 2 {
			if _, err := r.dial(t.Context()); err == nil || !strings.Contains(err.Error(), want) || reports != 1 {
				t.Errorf("got %v and %d reports, want %q once", err, reports, want)
			}
		}
	}
}
