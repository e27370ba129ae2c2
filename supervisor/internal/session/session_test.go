package session

import (
	"database/sql"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
	"github.com/openshell/openshell/internal/signing"
	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// alter changes the database of a local gateway that is not running.
func (w *world) alter(statement string) {
	db := must(sql.Open("sqlite", filepath.Join(w.config.StateDir, "gateway.db")))
	defer db.Close()
	must(db.ExecContext(w.ctx, statement))
}

func TestSandboxOutlivesRotationAndRevocation(t *testing.T) {
	w := newWorld(t)
	g := w.local()
	bootstrap := g.create()
	s := w.supervise(bootstrap)
	s.wantSession(w)
	must(0, g.rotate(false))
	if !g.accepts(bootstrap.GetSessionToken()) {
		t.Error("a rotation revoked a token")
	}
	// A call, a relay and a session each meet the refusal by themselves.
	must(0, g.rotate(true))
	if g.accepts(bootstrap.GetSessionToken()) {
		t.Error("a revoked token is accepted")
	}
	must(0, s.StoreEvents(w.ctx, nil))
	must(0, g.rotate(true))
	g.wantRelay()
	must(0, g.rotate(true))
	if trail := g.trail(); strings.Count(trail, "SIGNING_KEYS_ROTATED") != 1 || strings.Count(trail, "SIGNING_KEYS_REVOKED") != 3 {
		t.Errorf("the trail is %s", trail)
	}
	g.stop()
	g = w.local()
	s.wantSession(w)
	g.wantRelay()
}

func TestSupervisorThatSleptPastItsTokensLifeRecovers(t *testing.T) {
	w := newWorld(t)
	w.config.TokenLife = time.Second
	g := w.local()
	bootstrap := g.create()
	awake := w.supervise(bootstrap)
	awake.wantSession(w)
	for ticks := time.Tick(50 * time.Millisecond); g.accepts(bootstrap.GetSessionToken()); {
		await(w, ticks)
	}
	g.wantRelay()
	awake.Close(w.ctx)
	// This one's clock has not moved, as in a machine that was paused.
	w.supervise(bootstrap).wantSession(w)
	g.wantRelay()
}

func TestOnlyARefusedRenewalEndsARun(t *testing.T) {
	w := newWorld(t)
	g := w.local()
	s := w.supervise(g.create())
	s.wantSession(w)
	must(0, g.rotate(true))
	g.stop()

	w.alter(`ALTER TABLE renewal_tokens RENAME TO mislaid`)
	g = w.local()
	if err := s.client.Renew(w.ctx); err == nil || errors.Is(err, ErrOver) {
		t.Errorf("a broken database gave %v", err)
	}
	g.stop()
	w.alter(`ALTER TABLE mislaid RENAME TO renewal_tokens`)
	g = w.local()
	s.wantSession(w)
	g.stop()

	w.alter(`UPDATE sandboxes SET stage = 'over'`)
	w.local()
	if err := await(w, s.ended); !errors.Is(err, ErrOver) {
		t.Errorf("got %v", err)
	}
}

func TestSupervisorThatCannotRenewSurvivesTheUpgrade(t *testing.T) {
	w := newWorld(t)
	g := w.local()
	bootstrap := g.create()
	g.stop()
	// The migration leaves these, and package keyring tests that it does.
	w.alter(`DELETE FROM signing_keys; DELETE FROM renewal_tokens; INSERT INTO unrenewable_runs SELECT uid, generation FROM sandboxes`)
	key := must(signing.Load(filepath.Join(w.config.StateDir, "signing-key.json")))
	run := token.Subject{Workspace: "default", SandboxUID: bootstrap.GetSandboxUid(), Generation: bootstrap.GetGeneration()}
	s := w.supervise(&sessionv1.Bootstrap{GatewayAddress: bootstrap.GetGatewayAddress(), SessionToken: must(token.Sign(key, token.Session, run))})
	g = w.local()
	s.wantSession(w)
	must(0, g.rotate(false))
	if err := g.rotate(true); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("a revocation that would end it gave %v", err)
	}
	g.wantRelay()
}

func TestSupervisorFailsOverToAnotherReplica(t *testing.T) {
	w := newWorld(t)
	starts := w.replicas(2)
	// The second takes connections and says nothing, until it is started.
	first := starts[0]()
	bootstrap := first.create()
	s := w.supervise(bootstrap)
	s.wantSession(w)
	first.wantRelay()

	second := starts[1]()
	if !second.accepts(bootstrap.GetSessionToken()) {
		t.Error("one replica refuses what another signed")
	}
	must(0, second.rotate(true))
	first.stop()
	s.wantSession(w)
	second.wantRelay()

	misled := proto.CloneOf(bootstrap)
	misled.GatewayAuthority = must(os.ReadFile(mtlstest.NewAuthority(t).Client().Authority))
	misled.GatewayAddress = strings.Split(bootstrap.GetGatewayAddress(), ",")[1]
	wary := w.supervise(misled)
	if err := await(w, wary.unreachable); !strings.Contains(err.Error(), "unknown authority") || len(wary.welcomed)+len(wary.ended) > 0 {
		t.Errorf("a wrong authority gave %v, or a session, or ended the workload", err)
	}
}

func TestSupervisorLeavesAReplicaThatCannotServe(t *testing.T) {
	w := newWorld(t)
	files, listener := mtlstest.NewAuthority(t).Server("127.0.0.1"), must(net.Listen("tcp", "127.0.0.1:0"))
	callers := make(chan string, 100)
	broken := grpc.NewServer(grpc.Creds(credentials.NewTLS(serverTLS(files))), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		caller, _ := peer.FromContext(stream.Context())
		callers <- caller.Addr.String()
		return status.Error(codes.Internal, "no database")
	}))
	go func() { _ = broken.Serve(listener) }()
	defer broken.Stop()
	s := w.supervise(&sessionv1.Bootstrap{GatewayAddress: listener.Addr().String(), GatewayAuthority: must(os.ReadFile(files.Authority)), SessionToken: "any"})
	if first, second := await(w, callers), await(w, callers); first == second || len(s.ended) > 0 {
		t.Errorf("it kept its connection from %s, or ended its workload", first)
	}
}
