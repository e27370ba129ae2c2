package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/spool"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/supervisor/internal/advisor"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
	"github.com/openshell/openshell/supervisor/internal/standin"
	"github.com/openshell/openshell/supervisor/internal/trust"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// host is a name on the certificate of httptest's servers.
	host     = "example.com"
	readOnly = "protocol: rest, enforcement: enforce, access: read-only"
	full     = "protocol: rest, enforcement: enforce, access: full"
)

// rig is a real proxy and guard. Whatever address it vets, it reaches a server on loopback.
type rig struct {
	*Proxy
	t     testing.TB
	roots *x509.CertPool
	// public is for the next load. Without it, the server's address is internal.
	public []netip.Prefix

	mu     sync.Mutex
	seen   []string
	events []*auditv1.Event
}

func newRig(t testing.TB, endpoint string, handler http.HandlerFunc) *rig {
	r := &rig{t: t, roots: x509.NewCertPool()}
	record := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, request.Method+" "+request.Host+request.RequestURI)
		r.mu.Unlock()
		if handler != nil {
			handler(w, request)
		}
	})
	plain, secure := httptest.NewUnstartedServer(record), httptest.NewUnstartedServer(record)
	plain.Config.Protocols = new(http.Protocols)
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	secure.EnableHTTP2 = true
	secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	plain.Start()
	secure.StartTLS()
	upstreamRoots := x509.NewCertPool()
	upstreamRoots.AddCert(secure.Certificate())

	authority, err := trust.NewAuthority("test")
	r.check(err)
	files, err := authority.Files("")
	r.check(err)
	r.roots.AppendCertsFromPEM(files["ca.crt"])
	events, ring := journal.New(""), &keys.Ring{}
	r.Proxy = New(Config{
		Authority: authority, Names: &standin.Table{}, Journal: events, Keys: ring, Advisor: advisor.New(nil, events),
		Guard: guard.New(events, egress.Resolver{Lookup: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil
		}}, ring),
		Dialer: egress.NewDialer(egress.Config{Roots: upstreamRoots, Connect: func(ctx context.Context, to string) (net.Conn, error) {
			server := map[uint16]*httptest.Server{80: plain, 443: secure}[netip.MustParseAddrPort(to).Port()]
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}}),
	})
	go events.Ship(t.Context(), func(_ context.Context, batch spool.Batch) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, batch.Events()...)
		return nil
	})
	t.Cleanup(func() {
		r.Close()
		plain.Close()
		secure.Close()
	})
	r.load(endpoint)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) load(endpoint string) {
	parsed, _, err := policy.Parse("test", fmt.Appendf(nil,
		"{version: 1, network_policies: {test: {binaries: [{path: /bin/client}], endpoints: [{host: %s, ports: [80, 443], %s}]}}}", host, endpoint))
	r.check(err)
	engine, err := gate.New(parsed, gate.Options{PublicCIDRs: r.public})
	r.check(err)
	r.Guard.Load(r.t.Context(), guard.Revision{Version: 1, Engine: engine})
}

// open plays the runtime's part in one connection.
func (r *rig) open(to netip.AddrPort) *net.TCPConn {
	carry, outcome := r.Open(r.t.Context(), &runtimev1.ConnectAttempt{
		Address: to.Addr().AsSlice(), Port: uint32(to.Port()),
		Executables: []*runtimev1.Executable{{Path: []byte("/bin/client"), Sha256: make([]byte, 32)}},
	})
	if carry == nil {
		r.t.Fatal(outcome)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	r.check(err)
	server, err := listener.Accept()
	r.check(err)
	go carry(server)
	r.check(client.SetDeadline(time.Now().Add(time.Minute)))
	r.t.Cleanup(func() { client.Close() })
	return client.(*net.TCPConn)
}

func (r *rig) dial(port uint16) *net.TCPConn {
	addr, _ := r.Names.Address(host)
	return r.open(netip.AddrPortFrom(addr, port))
}

// client speaks HTTP/2 alone, or HTTP/1.1 alone.
func (r *rig) client(http2 bool) *http.Client {
	transport := &http.Transport{
		Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{RootCAs: r.roots},
		DialContext: func(_ context.Context, _, addr string) (net.Conn, error) {
			return r.dial(portOf(strings.HasSuffix(addr, ":443"))), nil
		},
	}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetHTTP2(http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// ask sends bytes and returns the status and body of the reply.
func (r *rig) ask(conn io.ReadWriter, request string) string {
	r.t.Helper()
	_, err := io.WriteString(conn, request)
	r.check(err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	r.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.check(err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (r *rig) arrived() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.seen, ", ")
}

func (r *rig) log() string {
	r.check(r.Journal.Flush(r.t.Context()))
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(r.events)
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in %q", want, text)
		}
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
