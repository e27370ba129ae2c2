package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/internal/client/unixsock"
	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	"github.com/openshell/openshell/internal/pgtest"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func TestMain(m *testing.M) {
	if socket := os.Getenv(peerVariable); socket != "" {
		os.Exit(int(callAsPeer(socket)))
	}
	goleak.VerifyTestMain(m)
}

const (
	parent = "workspaces/default"

	provisioning = gatewayv1.Phase_PHASE_PROVISIONING
	ready        = gatewayv1.Phase_PHASE_READY
	stopping     = gatewayv1.Phase_PHASE_STOPPING
	stopped      = gatewayv1.Phase_PHASE_STOPPED
	completed    = gatewayv1.Phase_PHASE_COMPLETED
	inError      = gatewayv1.Phase_PHASE_ERROR
	deleting     = gatewayv1.Phase_PHASE_DELETING

	// brief is for a wait that a test means to run out; never is for one that it does not.
	brief = 50 * time.Millisecond
	never = time.Hour
)

// world is a real gateway and audit service on a real socket, with a scripted driver.
type world struct {
	t      *testing.T
	ctx    context.Context
	config Config
	driver *scriptedDriver
	// authority signs the certificates of a shared gateway and its users.
	authority *mtlstest.Authority

	gateway *Gateway
	served  chan struct{}
	cancel  func()

	conn *grpc.ClientConn
	gatewayv1.GatewayServiceClient
	gatewayv1.SandboxServiceClient
	gatewayv1.PolicyServiceClient
	gatewayv1.SettingsServiceClient
}

// must fails the test, by a panic, on an error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func dial(socket string) *grpc.ClientConn {
	return must(grpc.NewClient("passthrough:///gateway", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return unixsock.Dial(ctx, "unix", socket) })))
}

// hung ends a test that waits for what will never come. No test that passes comes near it, however slow the machine.
const hung = 5 * time.Minute

func newWorld(t *testing.T, adjust ...func(*Config)) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), hung)
	dir := t.TempDir()
	w := &world{t: t, ctx: ctx, driver: newScriptedDriver(ctx)}
	events := must(audit.Open(ctx, audit.Config{Dir: dir}))
	secrets, err := credstore.New(filepath.Join(dir, "credstore"), func(string) string { return "" })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { secrets.Close() })
	services, stop, err := inproc.Serve(func(registrar grpc.ServiceRegistrar) {
		credstorev1.RegisterCredentialStoreServiceServer(registrar, secrets)
		auditv1.RegisterAuditServiceServer(registrar, events)
		driverv1.RegisterDriverServiceServer(registrar, w.driver)
	})
	if err != nil {
		t.Fatal(err)
	}
	w.config = Config{
		StateDir: dir, SocketPath: filepath.Join(dir, "gateway.sock"), Owner: "owner",
		Driver: driverv1.NewDriverServiceClient(services), Audit: auditv1.NewAuditServiceClient(services),
		Secrets: credstorev1.NewCredentialStoreServiceClient(services),
		Logger:  slog.New(slog.NewTextHandler(t.Output(), nil)),
		timing:  lifecycle.Timing{Start: never, Reconnect: never, Patience: never, StopGrace: 10 * time.Second, Client: never},
	}
	if server := os.Getenv(databaseVariable); server != "" {
		w.config.DatabaseURL = pgtest.NewDatabase(t, server)
	}
	for _, change := range adjust {
		change(&w.config)
	}
	w.up()
	t.Cleanup(func() {
		w.down()
		cancel()
		stop()
		w.driver.running.Wait()
		events.Close()
	})
	return w
}

func (w *world) serveLocal() (serve func(context.Context) error, owner *grpc.ClientConn) {
	w.gateway = must(Open(w.ctx, w.config))
	os.Remove(w.config.SocketPath)
	listener := must(unixsock.Listen("unix", w.config.SocketPath))
	return func(ctx context.Context) error { return w.gateway.Serve(ctx, listener) }, dial(w.config.SocketPath)
}

func (w *world) up() {
	open := w.serveLocal
	if w.config.Shared != nil {
		open = w.serveShared
	}
	serve, conn := open()
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(w.ctx)
	w.served = make(chan struct{})
	go func() {
		defer close(w.served)
		if err := serve(ctx); err != nil {
			w.t.Error(err)
		}
	}()
	w.use(conn)
}

func (w *world) use(conn *grpc.ClientConn) {
	w.conn = conn
	w.GatewayServiceClient, w.SandboxServiceClient = gatewayv1.NewGatewayServiceClient(w.conn), gatewayv1.NewSandboxServiceClient(w.conn)
	w.PolicyServiceClient, w.SettingsServiceClient = gatewayv1.NewPolicyServiceClient(w.conn), gatewayv1.NewSettingsServiceClient(w.conn)
}

func (w *world) down() {
	w.cancel()
	<-w.served
	if err := w.gateway.Close(); err != nil {
		w.t.Error(err)
	}
	w.conn.Close()
}

func (w *world) restart() {
	w.down()
	w.up()
}

func named(name string) string { return parent + "/sandboxes/" + name }

func (w *world) create(name string, spec *gatewayv1.SandboxSpec, document string) *gatewayv1.Sandbox {
	return must(w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, SandboxId: name, Spec: spec, Policy: document})).GetSandbox()
}

// running creates a sandbox and returns its supervisor once it is ready.
func (w *world) running(name string, spec *gatewayv1.SandboxSpec, document string) *scriptedSupervisor {
	w.t.Helper()
	w.create(name, spec, document)
	return w.driver.supervisor(w.reaches(name, ready).GetUid())
}

func (w *world) get(name string) *gatewayv1.Sandbox {
	return must(w.GetSandbox(w.ctx, &gatewayv1.GetSandboxRequest{Name: named(name)}))
}

func (w *world) watch(name string, enough func(*gatewayv1.SandboxStatus) bool) (last *gatewayv1.Sandbox, err error) {
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	stream := must(w.WatchSandbox(ctx, &gatewayv1.WatchSandboxRequest{Name: named(name)}))
	for {
		sandbox, err := stream.Recv()
		if err != nil {
			return last, err
		}
		if last = sandbox; enough(sandbox.GetStatus()) {
			return last, nil
		}
	}
}

func (w *world) until(name string, enough func(*gatewayv1.SandboxStatus) bool) *gatewayv1.Sandbox {
	w.t.Helper()
	last, err := w.watch(name, enough)
	if err != nil {
		w.t.Fatalf("%v; last seen: %v", err, last)
	}
	return last
}

func (w *world) reaches(name string, phase gatewayv1.Phase) *gatewayv1.Sandbox {
	w.t.Helper()
	return w.until(name, func(s *gatewayv1.SandboxStatus) bool { return s.GetPhase() == phase })
}

func (w *world) vanishes(name string) {
	w.t.Helper()
	_, err := w.watch(name, func(*gatewayv1.SandboxStatus) bool { return false })
	w.wantError(err, codes.NotFound, name)
}

func (w *world) stop(name string) {
	must(w.StopSandbox(w.ctx, &gatewayv1.StopSandboxRequest{Name: named(name)}))
}

func (w *world) start(name string) {
	must(w.StartSandbox(w.ctx, &gatewayv1.StartSandboxRequest{Name: named(name)}))
}

func (w *world) remove(name string) {
	must(w.DeleteSandbox(w.ctx, &gatewayv1.DeleteSandboxRequest{Name: named(name)}))
}

// events returns a sandbox's events, each as a short label.
func (w *world) events(name, uid string) (labels []string, events []*auditv1.Event) {
	stream := must(w.ReadSandboxEvents(w.ctx, &gatewayv1.ReadSandboxEventsRequest{Name: named(name), Uid: uid}))
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return labels, events
		}
		for _, event := range must(batch, err).GetEvents() {
			label := cmp.Or(event.GetConfig().GetState(), event.GetMessage())
			if event.GetLifecycle() != nil {
				label = strings.TrimPrefix(event.GetLifecycle().GetActivity().String(), "ACTIVITY_")
			}
			labels, events = append(labels, label), append(events, event)
		}
	}
}

// wantError also requires the stable reason that every error of ours carries.
func (w *world) wantError(err error, code codes.Code, parts ...string) {
	w.t.Helper()
	got := status.Convert(err)
	if got.Code() != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got.Message(), part) }) {
		w.t.Errorf("got %v, want %v with %q", err, code, parts)
	} else if details := got.Details(); len(details) != 1 || details[0].(*errdetails.ErrorInfo).GetReason() == "" {
		w.t.Errorf("%v has details %v, want one ErrorInfo", err, details)
	}
}

func (w *world) want(got, wanted any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(wanted) {
		w.t.Errorf("got %v, want %v", got, wanted)
	}
}

func (w *world) wantText(text any, part string) {
	w.t.Helper()
	if !strings.Contains(fmt.Sprint(text), part) {
		w.t.Errorf("%q lacks %q", text, part)
	}
}
