package replica

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/proverpool"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

var (
	roomy = Limits{Workers: 2, Queue: 32, Time: time.Minute, MemoryBytes: 1 << 40, CacheBytes: 1 << 20}
	quiet = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	if address := os.Getenv(asReplica); address != "" {
		fmt.Fprintln(os.Stderr, runReplica(address))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), words) {
		t.Errorf("got %v, want %v with %q", err, code, words)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type riskCheck = func(context.Context, *proverv1.CheckRiskRequest) *proverv1.RiskReport

func scripted(risk riskCheck) Engine { return Engine{Ready: func() error { return nil }, Risk: risk} }

// signing answers every check with its name.
func signing(name string) Engine {
	return scripted(func(context.Context, *proverv1.CheckRiskRequest) *proverv1.RiskReport {
		return &proverv1.RiskReport{Decided: true, Reason: name}
	})
}

func question(text string) *proverv1.CheckRiskRequest { return &proverv1.CheckRiskRequest{After: text} }

func newSocket(t *testing.T) string { return "unix:" + filepath.Join(t.TempDir(), "run", "s") }

// served is a replica in this process.
type served struct {
	address string
	drain   context.CancelFunc
	wait    func() error
}

func serveAt(t *testing.T, address string, files mtls.Files, engine Engine, limits Limits) served {
	t.Helper()
	listener, err := listen.On(address, files)
	must(t, err)
	ctx, drain := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Serve(ctx, listener, Config{engine, limits, quiet}) }()
	s := served{listener.Address, drain, sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() { _ = s.wait() })
	return s
}

func serve(t *testing.T, engine Engine, limits Limits) served {
	t.Helper()
	return serveAt(t, newSocket(t), mtls.Files{}, engine, limits)
}

// conn has no retries and no health checks.
func (s served) conn(t *testing.T) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (s served) client(t *testing.T) proverv1.ProverServiceClient {
	return proverv1.NewProverServiceClient(s.conn(t))
}

// journal is a log that a test can search while it is written.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(text []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(text)
}

// after returns the rest of each whole line that has the words.
func (j *journal) after(words string) (rests []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for line := range strings.Lines(j.text.String()) {
		if _, rest, ok := strings.Cut(line, words); ok && strings.HasSuffix(rest, "\n") {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

func dialPool(t *testing.T, replicas proverpool.Replicas, addresses ...string) (*proverpool.Pool, *journal) {
	t.Helper()
	var err error
	replicas.Addresses, err = directory.ParseAddresses(strings.Join(addresses, ","))
	must(t, err)
	log := new(journal)
	pool, err := proverpool.Dial(replicas, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(pool.Close)
	return pool, log
}
