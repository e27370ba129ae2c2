package guard

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

func engine(t *testing.T, endpoint string) *gate.Engine {
	t.Helper()
	parsed, _, err := policy.Parse("test", fmt.Appendf(nil,
		"{version: 1, network_policies: {r: {binaries: [{path: /bin/c}], endpoints: [{port: 8443, %s}]}}}", endpoint))
	if err != nil {
		t.Fatal(err)
	}
	e, err := gate.New(parsed, gate.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func newGuard(lookup egress.Lookup) *Guard {
	return New(journal.New(""), egress.Resolver{Lookup: lookup}, &keys.Ring{})
}

func private(context.Context, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
}

var flow = Flow{Caller: Caller{Executable: "/bin/c"}, Host: "a.example.com", Port: 8443}

const (
	plain     = "host: a.example.com"
	inspected = plain + ", protocol: rest, access: full"
)

func TestRevisionRejudgesOpenConnections(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		raw, survives bool
	}{
		"same treatment":            {plain, plain + ", allow_encoded_slash: true", true, true},
		"HTTP becomes inspected":    {plain, inspected, false, true},
		"raw bytes become so":       {plain, inspected, true, false},
		"skipped TLS is now opened": {plain + ", tls: skip", plain, true, false},
		"host no longer listed":     {plain, "host: b.example.com", false, false},
		"address no longer vetted":  {plain, `host: "*.example.com"`, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuard(private)
			g.Load(t.Context(), Revision{Version: 1, Engine: engine(t, c.before)})
			pass, ruling := g.Admit(t.Context(), flow)
			if pass == nil || (c.raw && !pass.AllowRawBytes()) {
				t.Fatalf("not admitted: %+v", ruling)
			}
			context.AfterFunc(pass.Context(), pass.Release)
			g.Load(t.Context(), Revision{Version: 2, Engine: engine(t, c.after)})
			if survives := pass.Context().Err() == nil; survives != c.survives {
				t.Errorf("survives: %v", survives)
			}
		})
	}
}

func TestRevisionDuringALookupDecides(t *testing.T) {
	var g *Guard
	g = newGuard(func(ctx context.Context, host string) ([]netip.Addr, error) {
		g.Load(ctx, Revision{Version: 2, Engine: nil})
		return private(ctx, host)
	})
	g.Load(t.Context(), Revision{Version: 1, Engine: engine(t, plain)})
	if pass, ruling := g.Admit(t.Context(), flow); pass != nil || ruling.Revision.Version != 2 {
		t.Errorf("got %+v", ruling)
	}
}

func TestPins(t *testing.T) {
	g := newGuard(private)
	g.Load(t.Context(), Revision{Version: 1, Engine: engine(t, plain)})
	// Each executable is PATH=CONTENT.
	refusal := func(chain ...string) string {
		attempt := &runtimev1.ConnectAttempt{}
		for _, executable := range chain {
			path, content, _ := strings.Cut(executable, "=")
			sum := sha256.Sum256([]byte(content))
			attempt.Executables = append(attempt.Executables, &runtimev1.Executable{Path: []byte(path), Sha256: sum[:]})
		}
		if _, ruling := g.Admit(t.Context(), Flow{g.Identify(attempt), flow.Host, flow.Port}); ruling.Denied() {
			return ruling.Reason
		}
		return "none"
	}
	for _, c := range []struct {
		chain []string
		want  string
	}{
		{[]string{"/bin/c=1", "/bin/sh=1"}, "none"},
		{[]string{"/bin/c=2"}, "'/bin/c' changed"},
		{[]string{"/bin/c=1", "/bin/new=1", "/bin/sh=2"}, "'/bin/sh' changed"},
		{[]string{"/bin/c=1", "/bin/new=2"}, "none"}, // the refusal above pinned nothing
		{[]string{"/bin/c=1", "/bin/x=1", "/bin/x=2"}, "'/bin/x' changed"},
		{nil, "could not be identified"},
	} {
		if got := refusal(c.chain...); !strings.Contains(got, c.want) {
			t.Errorf("%v: refusal %q, want %q", c.chain, got, c.want)
		}
	}
	for i := len(g.pins.byPath); i < maxPins; i++ {
		refusal(fmt.Sprint("/bin/", i))
	}
	if full, known := refusal("/bin/c=1", "/bin/more"), refusal("/bin/c=1"); !strings.Contains(full, "limit") || known != "none" {
		t.Errorf("with a full table: %q and %q", full, known)
	}
}
