package allinone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/pgtest"
	"github.com/openshell/openshell/internal/pki"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); try() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(try())
		}
	}
}

func certificates(t *testing.T) string {
	dir := t.TempDir()
	authority, err := pki.Create(dir)
	succeed(t, err)
	for _, name := range pki.Services {
		succeed(t, authority.Server(dir+"/"+name, name, nil, time.Now().Add(time.Hour)))
	}
	return dir + "/"
}

func launch(t *testing.T, serve func(context.Context, func(string)) error) (address string, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	listening, ended := make(chan string), make(chan error)
	go func() { ended <- serve(ctx, func(address string) { listening <- address }) }()
	select {
	case address = <-listening:
	case err := <-ended:
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		succeed(t, <-ended)
	})
	t.Cleanup(stop)
	return address, stop
}

func TestCallsGoToTheAuditServiceThatWrites(t *testing.T) {
	t.Parallel()
	certs, config := certificates(t), audit.Config{Dir: t.TempDir(), DatabaseURL: pgtest.Start(t, "").URL}
	serve := func(ctx context.Context, listening func(string)) error {
		return audit.Serve(ctx, config, "127.0.0.1:0", pki.In(certs+mtls.Audit), listening)
	}
	writer, stopWriter := launch(t, serve)
	standby, _ := launch(t, serve)
	ask := func(address, service string) func() error {
		conn, hangUp, err := Apart{address, pki.In(certs + mtls.Gateway)}.dial(service, "it", "a program", slog.Default())
		succeed(t, err)
		t.Cleanup(hangUp)
		return func() error {
			_, err := auditv1.NewAuditServiceClient(conn).GetTrailStatus(t.Context(), &auditv1.GetTrailStatusRequest{})
			return err
		}
	}
	either := ask(standby+","+writer, mtls.Audit)
	for range 4 {
		succeed(t, either())
	}
	for want, err := range map[string]error{"is writing the trail": ask(standby, mtls.Audit)(), "not of spiffe://openshell/service/credstore": ask(writer, mtls.Credstore)()} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	stopWriter()
	eventually(t, either)
}

func TestCallsPassOverACredentialStoreThatIsNotReady(t *testing.T) {
	t.Parallel()
	certs, keyFile := certificates(t), t.TempDir()+"/key"
	replica := func(url string) (address string, ready func() error, stop func()) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		succeed(t, errors.Join(err, free.Close()))
		env := map[string]string{"OPENSHELL_CREDSTORE_DB_URL": url, "OPENSHELL_CREDSTORE_KEY_FILE": keyFile}
		address, stop = launch(t, credstore.Server{
			Getenv: func(name string) string { return env[name] }, Address: "127.0.0.1:0", TLS: pki.In(certs + mtls.Credstore),
			HealthAddress: free.Addr().String(), Logger: slog.Default(),
		}.Serve)
		return address, func() error { return health.Ask(t.Context(), free.Addr().String()) }, stop
	}
	sound, soundReady, _ := replica(pgtest.Start(t, "").URL)
	broken, brokenReady, stopBroken := replica("postgres://test@/postgres?host=" + t.TempDir())
	if succeed(t, soundReady()); !strings.Contains(fmt.Sprint(brokenReady()), "not ready") {
		t.Errorf("with no database: got %v", brokenReady())
	}
	conn, hangUp, err := Apart{broken + "," + sound, pki.In(certs + mtls.Gateway)}.dial(mtls.Credstore, "it", "a program", slog.Default())
	succeed(t, err)
	defer hangUp()
	ask := func() error {
		_, err := credstorev1.NewCredentialStoreServiceClient(conn).GetLocation(t.Context(), &credstorev1.GetLocationRequest{})
		return err
	}
	eventually(t, ask)
	for n := range 8 {
		if succeed(t, ask()); n == 4 {
			stopBroken()
		}
	}
}

// forgetful stores its first secret, and then fails as if it had been killed before it could answer.
type forgetful struct {
	*credstore.Service
	answers atomic.Bool
}

func (f *forgetful) CreateSecret(ctx context.Context, request *credstorev1.CreateSecretRequest) (*credstorev1.CreateSecretResponse, error) {
	response, err := f.Service.CreateSecret(ctx, request)
	if !f.answers.Swap(true) {
		return nil, status.Error(codes.Unavailable, "gone")
	}
	return response, err
}

func TestASecretIsStoredThoughTheFirstAnswerIsLost(t *testing.T) {
	t.Parallel()
	certs := certificates(t)
	service, err := credstore.New(t.TempDir(), func(string) string { return "" })
	succeed(t, err)
	t.Cleanup(func() { service.Close() })
	address, _ := launch(t, func(ctx context.Context, listening func(string)) error {
		listener, err := listen.On("127.0.0.1:0", pki.In(certs+mtls.Credstore))
		if err != nil {
			return err
		}
		listening(listener.Address)
		return listener.Serve(ctx, maxReplyBytes, func(server grpc.ServiceRegistrar) {
			credstorev1.RegisterCredentialStoreServiceServer(server, &forgetful{Service: service})
		})
	})
	conn, hangUp, err := Apart{address, pki.In(certs + mtls.Gateway)}.dial(mtls.Credstore, "it", "a program", slog.Default())
	succeed(t, err)
	defer hangUp()
	create := func(value string) error {
		_, err := credstorev1.NewCredentialStoreServiceClient(conn).CreateSecret(t.Context(),
			&credstorev1.CreateSecretRequest{Name: &credstorev1.SecretName{Workspace: "default", Id: "1"}, Value: []byte(value)})
		return err
	}
	succeed(t, create("first"))
	if err := create("second"); status.Code(err) != codes.AlreadyExists {
		t.Errorf("another value under the same id gave %v", err)
	}
}
