package providers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/policy"
)

func TestATokenURLReachesNothingBelowTheFloor(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "http://closed.example.com/", http.StatusTemporaryRedirect)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"fresh"}`)
	}))
	defer server.Close()
	hosts := map[string]string{"open.example.com": "10.1.0.1", "closed.example.com": "10.2.0.1", "host.docker.internal": "10.1.0.1"}
	var strayed atomic.Bool
	issuers := &Issuers{
		Floor: must(policy.ParseFloor([]string{"10.1.0.0/16"})),
		Resolver: egress.Resolver{Lookup: func(_ context.Context, host string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(hosts[host])}, nil
		}},
		// Every address leads to the test's own server.
		Dialer: egress.NewDialer(egress.Config{Connect: func(_ context.Context, to string) (net.Conn, error) {
			strayed.CompareAndSwap(false, to != "10.1.0.1:80")
			return net.Dial("tcp", server.Listener.Addr().String())
		}}),
	}
	for target, want := range map[string]string{
		"open.example.com": "fresh", "open.example.com/moved": "redirects", "host.docker.internal": "own machine",
		"closed.example.com": "OPENSHELL_INTERNAL_CIDRS", "10.2.0.1": "OPENSHELL_INTERNAL_CIDRS",
	} {
		result, failed := issuers.mint(t.Context(), &policy.Refresh{Strategy: policy.RefreshClientCredentials, TokenURL: "http://" + target}, map[string]string{clientID: "id", clientSecret: "s"})
		if got := fmt.Sprint(result.value, failed); !strings.Contains(got, want) || strayed.Load() {
			t.Errorf("%s: got %q; dialled below the floor: %v", target, got, strayed.Load())
		}
	}
}
