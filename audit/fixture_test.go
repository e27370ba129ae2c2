package audit

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/internal/pgtest"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	testing.TB
	*Service
	config Config
	client auditv1.AuditServiceClient
}

// start takes the lines of an audit.yaml.
func start(t testing.TB, config Config, lines ...string) fixture {
	if config.Dir == "" {
		config.Dir = t.TempDir()
		config.File = config.Dir + "/audit.yaml"
		must(t, os.WriteFile(config.File, []byte("version: 1\n"+strings.Join(lines, "\n")), 0o600))
	}
	service, err := Open(t.Context(), config)
	must(t, err)
	conn, stop, err := inproc.Serve(func(r grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(r, service) })
	must(t, err)
	t.Cleanup(func() {
		stop()
		service.Close()
	})
	return fixture{t, service, config, auditv1.NewAuditServiceClient(conn)}
}

func inBothDatabases(t *testing.T, test func(*testing.T, Config)) {
	t.Run("SQLite", func(t *testing.T) { test(t, Config{}) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, Config{DatabaseURL: pgtest.Start(t, "").URL}) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func from(sandbox, stream string) *auditv1.Origin {
	return &auditv1.Origin{Workspace: "default", SandboxUid: sandbox, Source: auditv1.Source_SOURCE_SANDBOX, Stream: stream}
}

func counting(first, last, padding int) (events []*auditv1.Event) {
	for n := first; n <= last; n++ {
		events = append(events, &auditv1.Event{Sequence: uint64(n), Message: strconv.Itoa(n), Detail: &auditv1.Event_Http{Http: &auditv1.Http{Path: strings.Repeat("/", padding)}}})
	}
	return events
}

func (f fixture) deliver(delivery *auditv1.Delivery) {
	f.Helper()
	_, err := f.client.AppendEvents(f.Context(), &auditv1.AppendEventsRequest{Deliveries: []*auditv1.Delivery{delivery}})
	must(f, err)
}

func (f fixture) add(origin *auditv1.Origin, events []*auditv1.Event) {
	f.Helper()
	f.deliver(&auditv1.Delivery{Origin: origin, Events: events})
}

func (f fixture) exec(statement string, args ...any) {
	f.Helper()
	must(f, f.db.Write(f.Context(), func(tx *sqlstore.Tx) error { return tx.Exec(statement, args...) }))
}

func (f fixture) open(sandbox string, query *auditv1.Query) auditv1.AuditService_ReadEventsClient {
	stream, err := f.client.ReadEvents(f.Context(), &auditv1.ReadEventsRequest{Workspace: "default", Sandbox: sandbox, Query: query})
	must(f, err)
	return stream
}

func (f fixture) read(sandbox string, query *auditv1.Query) (messages []string, cursor string) {
	for stream := f.open(sandbox, query); ; {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return messages, cursor
		}
		must(f, err)
		for _, event := range batch.GetEvents() {
			messages, cursor = append(messages, event.GetMessage()), batch.GetCursor()
		}
	}
}

func (f fixture) want(sandbox string, query *auditv1.Query, wanted string) {
	f.Helper()
	if got, _ := f.read(sandbox, query); strings.Join(got, " ") != wanted {
		f.Errorf("got %q, want %q", got, wanted)
	}
}

func (f fixture) verify(checkpoints ...string) *auditv1.Verification {
	f.Helper()
	result, err := f.client.VerifyTrail(f.Context(), &auditv1.VerifyTrailRequest{Checkpoints: checkpoints})
	must(f, err)
	return result
}

func (f fixture) checkpoint() string {
	event, err := f.client.CreateCheckpoint(f.Context(), nil)
	must(f, err)
	return event.GetCheckpoint().GetToken()
}
