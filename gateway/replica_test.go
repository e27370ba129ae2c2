package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	"github.com/openshell/openshell/internal/pgtest"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	replicav1 "github.com/openshell/openshell/proto/openshell/replica/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// cable leads to PostgreSQL, and can be cut.
type cable struct {
	url string

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
	// fatal is text after which a connection breaks, once the server has committed and before it says so.
	fatal atomic.Pointer[string]
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *cable) join(client, server net.Conn) {
	var doomed atomic.Bool
	pass := func(to, from net.Conn, lost func([]byte) bool) {
		defer to.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if lost(p) {
				return 0, net.ErrClosed
			}
			return to.Write(p)
		}), from)
	}
	go pass(client, server, func(p []byte) bool { return doomed.Load() && bytes.Contains(p, []byte("COMMIT")) })
	go pass(server, client, func(p []byte) bool {
		if text := c.fatal.Load(); text != nil && bytes.Contains(p, []byte(*text)) {
			doomed.Store(true)
		}
		return false
	})
}

func newCable(t *testing.T, database string) *cable {
	const socket = ".s.PGSQL.5432"
	near, far := must(os.MkdirTemp("", "cable")), must(url.Parse(database)).Query().Get("host")
	c, listener := &cable{url: strings.Replace(database, far, near, 1)}, must(net.Listen("unix", filepath.Join(near, socket)))
	t.Cleanup(func() { listener.Close(); c.set(true); os.RemoveAll(near) })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			c.mu.Lock()
			if c.cut {
				client.Close()
			} else {
				server := must(net.Dial("unix", filepath.Join(far, socket)))
				c.conns = append(c.conns, client, server)
				c.join(client, server)
			}
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *cable) set(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.cut = cut; cut && len(c.conns) > 0; c.conns = c.conns[1:] {
		c.conns[0].Close()
	}
}

// pair is two replicas with one driver. A supervisor dials the one that started it.
type pair struct {
	a, b *world
	// cable is b's way to the database.
	cable *cable
}

func newPair(t *testing.T, server *pgtest.Server, lease time.Duration, adjust ...func(*Config)) pair {
	database, authority := pgtest.NewDatabase(t, server.URL), mtlstest.NewAuthority(t)
	peers := func() *Peers {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		serving, dialing := must(authority.Server("127.0.0.1").Server()), must(authority.Client().Client("127.0.0.1"))
		return &Peers{Listener: listener, Address: listener.Addr().String(), Server: credentials.NewTLS(serving), Client: credentials.NewTLS(dialing), Lease: lease}
	}
	p := pair{cable: newCable(t, database)}
	p.a = newSharedWorld(t, append(adjust, func(c *Config) { c.DatabaseURL, c.Shared.Peers = database, peers() })...)
	b, shared := *p.a, *p.a.config.Shared
	shared.SupervisorAddress, shared.Peers = "", peers()
	b.config.Shared, b.config.DatabaseURL = &shared, p.cable.url
	p.b = &b
	p.b.up()
	t.Cleanup(p.b.down)
	return p
}

// reconciles waits until the world's own replica has that many sandboxes.
func (w *world) reconciles(count int64) {
	w.t.Helper()
	for {
		info, err := w.GetGatewayInfo(w.ctx, &gatewayv1.GetGatewayInfoRequest{})
		if slices.ContainsFunc(info.GetReplicas(), func(r *gatewayv1.Replica) bool { return r.GetAnswering() && r.GetSandboxes() == count }) {
			return
		}
		select {
		case <-w.ctx.Done():
			w.t.Fatalf("%v; last seen: %v", err, info)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// moveTo has a supervisor that is cut off dial another replica.
func (s *scriptedSupervisor) moveTo(w *world) {
	s.do(func() { s.request.Supervisor.GatewayAddress = w.config.Shared.SupervisorAddress })
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "")
	const short = time.Second

	t.Run("either takes any call", func(t *testing.T) {
		p := newPair(t, server, never)
		s := p.a.running("lab", nil, "")
		version := p.b.set("lab", allowing("a.example.com")).GetRevision().GetVersion()
		p.b.want(must(p.b.wait("lab", version)).GetActiveVersion(), version)

		stream := p.b.exec(p.b.ctx, "lab", startFrame)
		p.b.want(must(stream.Recv()).GetStarted().GetPid(), 2)
		tell(stream, stdinFrame([]byte("across")))
		p.b.want(string(must(stream.Recv()).GetStdout()), "across")
		p.b.finish(stream)
		s.await(func() bool { return s.relays == 0 })

		s.note(&auditv1.Event{Message: "held back"})
		labels, _ := p.b.events("lab", "")
		p.b.wantText(labels, "held back")
		p.b.stop("lab")
		p.b.reaches("lab", stopped)
		p.b.remove("lab")
		p.a.vanishes("lab")
	})
	t.Run("a revocation through one ends a call on the other", func(t *testing.T) {
		p := newPair(t, server, never)
		p.a.running("lab", nil, "")
		stream := p.b.bearing(p.a.mint(parent, "ci", asUser)).exec(p.b.ctx, "lab", startFrame)
		must(stream.Recv())
		must(p.a.tokens().RevokeToken(p.a.ctx, &gatewayv1.RevokeTokenRequest{Name: parent + "/tokens/ci"}))
		p.b.wantError(ending(stream), codes.Unauthenticated, "revoked")
	})
	t.Run("a relay is bound to its sandbox there too", func(t *testing.T) {
		p := newPair(t, server, never)
		s, other := p.a.running("lab", nil, ""), p.a.running("other", nil, "")
		var id string
		var own, foreign sessionv1.SessionServiceClient
		s.do(func() { s.offers, own, foreign = []string{}, s.client, other.client })
		waiting := p.b.exec(p.b.ctx, "lab", startFrame)
		s.await(func() bool { id = strings.Join(s.offers, ""); return id != "" })
		_, err := must(answer(other.alive, foreign, id)).Recv()
		p.a.wantError(err, codes.NotFound, "nobody is waiting")
		p.a.want(must(must(answer(s.alive, own, id)).Recv()).GetStart() != nil, true)
		_ = waiting.CloseSend()
	})
	t.Run("the peer port takes nobody without a certificate", func(t *testing.T) {
		p := newPair(t, server, never)
		conn := must(grpc.NewClient("passthrough:///"+p.a.config.Shared.Peers.Address, grpc.WithNoProxy(),
			grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))))
		defer conn.Close()
		_, err := replicav1.NewReplicaServiceClient(conn).Flush(p.a.ctx, &replicav1.FlushRequest{})
		p.a.want(status.Code(err), codes.Unavailable)
		_, err = replicav1.NewReplicaServiceClient(p.a.conn).Flush(p.a.ctx, &replicav1.FlushRequest{})
		p.a.want(status.Code(err), codes.PermissionDenied)
	})
	t.Run("concurrent edits lose nothing", func(t *testing.T) {
		p := newPair(t, server, never)
		s := p.a.running("lab", nil, "")
		const edits = 24
		host := func(i int) string { return fmt.Sprintf("h%d.example.com", i) }
		var editors sync.WaitGroup
		for i := range edits {
			w := []*world{p.a, p.b}[i%2]
			editors.Go(func() { must(w.UpdatePolicy(w.ctx, adding("lab", host(i)))) })
		}
		editors.Wait()
		inForce := s.configured(func(c *sessionv1.Config) bool { return c.GetPolicyVersion() == edits+1 })
		for i := range edits {
			p.a.wantText(inForce.GetPolicy(), host(i))
		}
	})
	t.Run("a key outlives a commit whose answer is lost", func(t *testing.T) {
		p := newPair(t, server, never)
		p.a.provide(parent)
		p.cable.fatal.Store(new("PROVIDER_UPDATED"))
		_, err := gatewayv1.NewProviderServiceClient(p.b.conn).UpdateProvider(p.b.ctx,
			&gatewayv1.UpdateProviderRequest{Name: parent + "/providers/key", Credentials: map[string]string{"API_KEY": "renewed"}})
		p.b.wantError(err, codes.Unavailable, "database")
		must(p.a.CreateSandbox(p.a.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, SandboxId: "lab", Providers: []string{"key"}}))
		s := p.a.driver.supervisor(p.a.reaches("lab", ready).GetUid())
		var client sessionv1.SessionServiceClient
		s.do(func() { client = s.client })
		p.a.wantText(fmt.Sprint(client.LeaseCredentials(s.alive, &sessionv1.LeaseCredentialsRequest{})), "renewed")
	})
	t.Run("a missed notice is caught up with", func(t *testing.T) {
		p := newPair(t, server, never)
		s := p.b.running("lab", nil, "")
		p.cable.set(true)
		_, err := p.b.trySet("lab", allowing("refused.example.com"))
		p.b.wantError(err, codes.Unavailable, "database")
		p.a.set("lab", allowing("a.example.com"))
		p.cable.set(false)
		s.configured(func(c *sessionv1.Config) bool { return strings.Contains(c.GetPolicy(), "a.example.com") })
		s.do(func() { p.a.want(len(s.welcomes), 1) })
	})
	t.Run("one that is cut off loses its sandboxes, and comes back", func(t *testing.T) {
		p := newPair(t, server, short)
		// The other's watch must not be trusted to know the instance.
		p.a.create("first", nil, "")
		p.a.reaches("first", ready)
		p.a.driver.follow(script{mute: true})
		s := p.b.running("lab", nil, "")
		p.cable.set(true)
		p.a.reaches("lab", provisioning)
		p.a.reconciles(2)
		s.moveTo(p.a)
		p.cable.set(false)
		p.a.want(p.a.reaches("lab", ready).GetStatus().GetGeneration(), 1)
		p.b.reconciles(0)
		p.b.running("later", nil, "")
		p.a.want(p.a.driver.counts(), [2]int{3, 3})
	})
	t.Run("one that stays cut off lets its supervisors go", func(t *testing.T) {
		p := newPair(t, server, short)
		s := p.b.running("lab", nil, "")
		s.moveTo(p.a)
		p.cable.set(true)
		p.a.set("lab", allowing("a.example.com"))
		s.configured(func(c *sessionv1.Config) bool { return strings.Contains(c.GetPolicy(), "a.example.com") })
		p.a.want(p.a.reaches("lab", ready).GetStatus().GetGeneration(), 1)
	})
	t.Run("one that is cut off says so to a load balancer", func(t *testing.T) {
		p := newPair(t, server, never)
		watch := must(healthv1.NewHealthClient(p.b.bearing("").conn).Watch(p.b.ctx, &healthv1.HealthCheckRequest{}))
		p.b.want(must(watch.Recv()).GetStatus(), healthv1.HealthCheckResponse_SERVING)
		p.cable.set(true)
		p.b.want(must(watch.Recv()).GetStatus(), healthv1.HealthCheckResponse_NOT_SERVING)
		p.cable.set(false)
		p.b.want(must(watch.Recv()).GetStatus(), healthv1.HealthCheckResponse_SERVING)
	})
	t.Run("one that stops hands over at once", func(t *testing.T) {
		p := newPair(t, server, never)
		s := p.a.running("lab", nil, "")
		s.moveTo(p.b)
		p.a.down()
		p.b.reconciles(1)
		stream := p.b.exec(p.b.ctx, "lab", startFrame)
		p.b.want(must(stream.Recv()).GetStarted().GetPid(), 2)
		p.b.finish(stream)
		p.b.want(p.b.driver.counts(), [2]int{1, 1})
		p.a.config.Shared.Peers = nil
		p.a.up()
	})
	t.Run("a client of one keeps a sandbox of the other", func(t *testing.T) {
		p := newPair(t, server, never)
		uid := p.a.running("lab", &gatewayv1.SandboxSpec{Lifetime: gatewayv1.Lifetime_LIFETIME_CLIENT}, "").uid()
		ctx, leave := context.WithCancel(p.b.ctx)
		attach := &processv1.Input{Frame: &processv1.Input_Attach{Attach: &processv1.Attach{}}}
		must(p.b.exec(ctx, "lab", attach).Recv())
		p.a.want(p.a.gateway.db.Read(ctx, func(tx store.Tx) error {
			p.a.want(must(tx.AttendedElsewhere(uid, p.a.gateway.replica.ID)), true)
			return nil
		}), nil)
		p.a.finish(func() execClient {
			onlooker := p.a.exec(p.a.ctx, "lab", attach)
			must(onlooker.Recv())
			return onlooker
		}())
		p.a.want(p.a.get("lab").GetStatus().GetPhase(), ready)
		leave()
		p.a.vanishes("lab")
	})
	t.Run("a lock has one holder, and goes with it", func(t *testing.T) {
		p := newPair(t, server, short)
		p.b.want(p.b.gateway.replica.Lock(p.b.ctx, "name"), nil)
		briefly, cancel := context.WithTimeout(p.a.ctx, brief)
		defer cancel()
		p.a.want(p.a.gateway.replica.Lock(briefly, "name"), context.DeadlineExceeded)
		p.cable.set(true)
		p.a.want(p.a.gateway.replica.Lock(p.a.ctx, "name"), nil)
	})
}
