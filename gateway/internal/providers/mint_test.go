package providers

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/credstore"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/inproc"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

// faultyStore is the real store, which takes only so many more secrets, and counts those that it holds.
type faultyStore struct {
	credstorev1.CredentialStoreServiceClient
	room int
	held map[string]bool
}

func (s *faultyStore) CreateSecret(ctx context.Context, r *credstorev1.CreateSecretRequest, _ ...grpc.CallOption) (*credstorev1.CreateSecretResponse, error) {
	if s.room--; s.room < 0 {
		return nil, status.Error(codes.Unavailable, "full")
	}
	s.held[r.GetName().GetId()] = true
	return s.CredentialStoreServiceClient.CreateSecret(ctx, r)
}

func (s *faultyStore) DeleteSecret(ctx context.Context, r *credstorev1.DeleteSecretRequest, _ ...grpc.CallOption) (*credstorev1.DeleteSecretResponse, error) {
	delete(s.held, r.GetName().GetId())
	return s.CredentialStoreServiceClient.DeleteSecret(ctx, r)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var at = Ref{"default", "api"}

// newKeeper has one provider, whose token URL is the issuer.
func newKeeper(t *testing.T, issuer http.HandlerFunc) (*Keeper, *faultyStore) {
	dir, ctx := t.TempDir(), t.Context()
	secrets := must(credstore.New(dir, func(string) string { return "" }))
	events := must(audit.Open(ctx, audit.Config{Dir: dir}))
	conn, stop, err := inproc.Serve(func(r grpc.ServiceRegistrar) {
		credstorev1.RegisterCredentialStoreServiceServer(r, secrets)
		auditv1.RegisterAuditServiceServer(r, events)
	})
	db, server := must(store.Open(ctx, filepath.Join(dir, "gateway.db"))), httptest.NewServer(issuer)
	t.Cleanup(func() {
		server.Close()
		stop()
		_, _, _ = db.Close(), secrets.Close(), events.Close()
	})
	outbox := must(journal.Open(ctx, db, auditv1.NewAuditServiceClient(conn), slog.Default()))
	t.Cleanup(outbox.Close)
	faulty := &faultyStore{credstorev1.NewCredentialStoreServiceClient(must(conn, err)), 100, map[string]bool{}}
	k := &Keeper{
		DB: db, Secrets: faulty, Logger: slog.Default(), Journal: outbox,
		Issuers: &Issuers{
			Resolver: egress.Resolver{Lookup: func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("203.0.113.9")}, nil
			}},
			Dialer: egress.NewDialer(egress.Config{Connect: func(context.Context, string) (net.Conn, error) {
				return net.Dial("tcp", server.Listener.Addr().String())
			}}),
		},
	}
	must(0, db.Write(ctx, func(tx store.Tx) error {
		return tx.PutProfile(store.Profile{Workspace: at.Workspace, ID: "api", Document: `{id: api, display_name: API, credentials: [
			{name: KEY, refresh: {strategy: oauth2_refresh_token, token_url: "http://login.example.com"}}]}`})
	}))
	must(k.Create(ctx, "test", &store.Provider{Workspace: at.Workspace, Name: at.Name, Type: "api"}, Values{}, true))
	return k, faulty
}

func TestSpentRefreshTokenIsNeverPresentedAgain(t *testing.T) {
	var mu sync.Mutex
	var presented []string
	k, secrets := newKeeper(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		presented = append(presented, r.PostFormValue("refresh_token"))
		w.Header().Set("Content-Type", "application/json")
		switch n := len(presented); n {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 3:
			fmt.Fprint(w, `{"access_token": "two\nlines", "refresh_token": "r3"}`)
		default:
			fmt.Fprintf(w, `{"access_token": "a%d", "refresh_token": "r%[1]d"}`, n)
		}
	})
	expect := func(record *store.Provider, code string) {
		t.Helper()
		if got := record.Keys["KEY"].Refresh.FailureCode; got != code {
			t.Fatalf("got %q, want %q", got, code)
		}
		if len(secrets.held) != len(record.SecretIDs()) {
			t.Fatalf("the store holds %d secrets, and the provider names %d", len(secrets.held), len(record.SecretIDs()))
		}
	}
	expect(must(k.ConfigureRefresh(t.Context(), "test", at, RefreshPlan{
		Variable: "KEY", Strategy: policy.RefreshOAuthToken, Material: map[string]string{clientID: "a", clientSecret: "b", refreshToken: "r0"},
	})), "issuer_unavailable")
	secrets.room = 1 // the value or the material, but not both
	expect(must(k.Rotate(t.Context(), at, "KEY")), "store_unavailable")
	secrets.room = 100
	expect(must(k.Rotate(t.Context(), at, "KEY")), "invalid_token")
	expect(must(k.Rotate(t.Context(), at, "KEY")), "")
	if !slices.Equal(presented, []string{"r0", "r0", "r2", "r3"}) {
		t.Errorf("the issuer saw %v", presented)
	}

	if warnings := must(k.Delete(t.Context(), "test", at)); len(warnings)+len(secrets.held) > 0 {
		t.Errorf("%d secrets are left: %v", len(secrets.held), warnings)
	}
}
