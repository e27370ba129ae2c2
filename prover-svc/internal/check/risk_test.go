package check

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/replay"
	"github.com/openshell/openshell/prover-svc/internal/z3"
)

func get(path string) string { return fmt.Sprintf("method: GET, path: %q", path) }

func reach(binary, host string) string  { return credentialReach + " " + binary + " " + host }
func bypass(binary, host string) string { return bypassCredentialed + " " + binary + " " + host }
func local(host string) string          { return linkLocalReach + " /usr/bin/curl " + host }

func capabilities(methods ...string) (findings []string) {
	for _, method := range methods {
		findings = append(findings, capabilityExpansion+" /usr/bin/curl api.example.com:443 "+method)
	}
	return findings
}

func TestFindings(t *testing.T) {
	t.Parallel()
	const (
		at      = "api.example.com:443"
		graphql = ", protocol: graphql" + enforced
		socket  = ", protocol: websocket" + enforced
		mcp     = ", protocol: mcp" + enforced
	)
	type list = []string
	// In every case api.example.com and *.keys.example.com get keys.
	for name, c := range map[string]struct{ before, after, want list }{
		"link-local IPv4":    {nil, list{"/usr/bin/curl host: 169.254.7.7, port: 80"}, list{local("169.254.7.7:80")}},
		"link-local IPv6":    {nil, list{`/usr/bin/curl host: "fe80::7", port: 80`}, list{local("fe80::7:80")}},
		"metadata by name":   {nil, list{"/usr/bin/curl host: METADATA.google.internal, port: 80"}, list{local("metadata.google.internal:80")}},
		"metadata by a star": {nil, list{`/usr/bin/curl host: "*.google.internal", port: 80`}, list{local("*.google.internal:80")}},

		"git":             {nil, list{"/usr/bin/git " + api + readOnly}, list{bypass("/usr/bin/git", at)}},
		"ssh elsewhere":   {nil, list{"/opt/tools/bin/ssh " + api}, list{bypass("/opt/tools/bin/ssh", at)}},
		"nc at the root":  {nil, list{"/nc " + api}, list{bypass("/nc", at)}},
		"git by a star":   {nil, list{"/opt/*/git " + api}, list{bypass("/opt/*/git", at)}},
		"wildcard binary": {list{curl + readOnly}, list{"/usr/bin/* " + api + readOnly}, list{bypass("/usr/bin/*", at), reach("/usr/bin/*", at)}},
		"not quite git":   {nil, list{"/usr/bin/gitk " + api}, list{reach("/usr/bin/gitk", at)}},
		"star but no git": {nil, list{"/usr/bin/python3* " + api}, list{reach("/usr/bin/python3*", at)}},

		"new host, whatever its methods": {nil, list{curl + full}, list{reach("/usr/bin/curl", at)}},
		"new port": {list{curl + readOnly}, list{"/usr/bin/curl host: api.example.com, ports: [443, 8443]" + readOnly},
			list{reach("/usr/bin/curl", "api.example.com:8443")}},
		"wildcard over a host with keys": {nil, list{`/usr/bin/curl host: "*.example.com", port: 443`}, list{reach("/usr/bin/curl", "*.example.com:443")}},
		"host under a wildcard with keys": {nil, list{"/usr/bin/curl host: EU.keys.example.com, port: 443"},
			list{reach("/usr/bin/curl", "eu.keys.example.com:443")}},
		"new addresses": {list{curl + ", allowed_ips: [10.1.0.0/16]"}, list{curl + ", allowed_ips: [10.0.0.0/8]"}, list{reach("/usr/bin/curl", at)}},

		"new method":   {list{curl + readOnly}, list{curl + readOnly, curl + rest + allow("method: delete, path: /a")}, capabilities("DELETE")},
		"wider preset": {list{curl + readOnly}, list{curl + rest + ", access: read-write"}, capabilities("PATCH", "POST", "PUT")},
		"wider path":   {list{curl + rest + allow("method: PUT, path: /a/*")}, list{curl + rest + allow("method: PUT, path: /a/**")}, capabilities("PUT")},
		"wider query":  {list{curl + rest + allow(get("/a")+", query: {q: a}")}, list{curl + rest + allow(get("/a"))}, capabilities("GET", "HEAD")},
		"deny dropped": {list{curl + full + deny("method: DELETE, path: /a")}, list{curl + full}, capabilities("DELETE")},
		"an ancestor's deny dropped": {list{curl + rest + allow("method: PUT, path: /a"), "/usr/bin/make " + api + readOnly + deny("method: PUT, path: /a")},
			list{curl + rest + allow("method: PUT, path: /a"), "/usr/bin/make " + api + readOnly}, capabilities("PUT")},
		"audit mode": {list{curl + readOnly}, list{curl + ", protocol: rest, access: read-only"},
			capabilities("*", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT")},
		"mutations": {list{curl + graphql + ", access: read-only"}, list{curl + graphql + ", access: read-write"}, capabilities("GET", "POST")},
		"messages":  {list{curl + socket + ", access: read-only"}, list{curl + socket + ", access: read-write"}, capabilities("WEBSOCKET_TEXT")},
		"another tool": {list{curl + mcp + allow("method: tools/call, tool: read")},
			list{curl + mcp + allow("method: tools/call, tool: {any: [read, write]}")}, capabilities("POST")},

		"no change":              {list{curl + full}, list{curl + full}, nil},
		"a host without keys":    {nil, list{"/usr/bin/git host: pkg.example.com, port: 443"}, nil},
		"a wildcard that misses": {nil, list{`/** host: "*.pkg.example.com", port: 443`}, nil},
		"a rule removed":         {list{curl + full}, nil, nil},
		"a path that was open":   {list{curl + readOnly}, list{curl + readOnly, curl + rest + allow(get("/a"))}, nil},
		"a binary that was in":   {list{"/usr/** " + api + full}, list{"/usr/** " + api + full, "/usr/bin/git " + api + readOnly}, nil},
		"an allow under a deny": {list{curl + readOnly + deny("method: DELETE, path: /**")},
			list{curl + readOnly + deny("method: DELETE, path: /**"), curl + rest + allow("method: DELETE, path: /a")}, nil},
		"a method that audit let by": {list{curl + ", protocol: rest, access: read-only"}, list{curl + full}, nil},
		"a port that no rule opens":  {nil, list{"/usr/bin/curl host: api.example.com, port: 6443"}, nil},
		"link-local as before": {list{"/usr/bin/* host: 169.254.7.7, port: 80"},
			list{"/usr/bin/* host: 169.254.7.7, port: 80", "/usr/bin/curl host: 169.254.7.7, port: 80"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := rules(c.before...), rules(c.after...)
			report := riskOf(t, before, after, "api.example.com", "*.keys.example.com")
			var got list
			for _, f := range report.GetFindings() {
				got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s:%d %s", f.GetKind(), f.GetBinary(), f.GetHost(), f.GetPort(), f.GetMethod())))
				wantWitness(t, f, before, after)
			}
			if !report.GetDecided() || !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q: %v", got, c.want, report)
			}
		})
	}
}

// wantWitness replays the witness as it is reported, which is all that a reviewer has.
func wantWitness(t *testing.T, f *proverv1.Finding, before, after string) {
	t.Helper()
	w := f.GetWitness()
	if !finds(&proverv1.RiskReport{Findings: []*proverv1.Finding{f}}, trafficOf(w), []string{f.GetMethod()}, f.GetKind()) {
		t.Errorf("the witness is about something else: %v", f)
	}
	was, is := verdictOf(t, before, trafficOf(w)), verdictOf(t, after, trafficOf(w))
	shown := is.Connects && !was.Connects
	switch {
	case f.GetKind() == linkLocalReach:
		shown = is.Admitted && !was.Admitted
	case f.GetKind() != capabilityExpansion:
	case w.GetDetail() == "":
		shown = is.Passes && !was.Passes
	default: // the rest of the traffic is in words
		shown = is.Connects && was.Connects
	}
	if !shown {
		t.Errorf("the gates said %+v before and %+v after: %v", was, is, f)
	}
}

func trafficOf(w *proverv1.Witness) *replay.Traffic {
	traffic := &replay.Traffic{
		Flow:    gate.Flow{Binary: w.GetBinary(), Ancestors: w.GetAncestors(), Host: w.GetHost(), Port: uint16(w.GetPort())},
		Address: netip.MustParseAddr(w.GetAddress()), Method: w.GetMethod(), Target: w.GetTarget(),
	}
	if traffic.Method != "" {
		traffic.Form = replay.Request
	}
	return traffic
}

func verdictOf(t *testing.T, text string, traffic *replay.Traffic) replay.Verdict {
	p, err := policy.ParseEffective("policy", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	verdict, err := replay.New(p).Judge(t.Context(), traffic)
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

func TestAFullReportKeepsTheGravest(t *testing.T) {
	t.Parallel()
	ports := "1"
	for port := 2; port <= maxFindings; port++ {
		ports += fmt.Sprint(",", port)
	}
	report := riskOf(t, rules(), rules("/usr/bin/curl host: api.example.com, ports: ["+ports+"]", "/usr/bin/curl host: 169.254.7.7, port: 80"), "api.example.com")
	if found := report.GetFindings(); !report.GetTruncated() || len(found) != maxFindings || found[0].GetKind() != linkLocalReach {
		t.Errorf("got %v", report)
	}
}

func TestRiskIsUndecidedWithItsCause(t *testing.T) {
	needZ3(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for cause, c := range map[string]struct {
		ctx                  context.Context
		after, host, library string
	}{
		"cancelled":             {cancelled, rules(), "", ""},
		"ran out of time":       {expired, rules(), "", ""},
		"install the package":   {t.Context(), rules(), "", filepath.Join(t.TempDir(), "absent.so")},
		"after:1:":              {t.Context(), "version: 9", "", ""},
		"is a URL":              {t.Context(), rules(), "https://api.example.com", ""},
		"protocol: sql":         {t.Context(), rules(curl + ", protocol: sql, access: full"), "", ""},
		"overlap in too many w": {t.Context(), rules(curl + rest + allow(tangled()...)), "", ""},
	} {
		t.Setenv(z3.LibraryVariable, c.library)
		report := Risk(c.ctx, &proverv1.CheckRiskRequest{Before: rules(), After: c.after, CredentialedHosts: []string{c.host}})
		if report.GetDecided() || !strings.Contains(report.GetReason(), cause) {
			t.Errorf("want %q, got %v", cause, report)
		}
	}
}

// tangled returns more pattern than one split takes.
func tangled() (matchers []string) {
	for i := range 1100 {
		matchers = append(matchers, get(fmt.Sprintf("/%d/%s", i, strings.Repeat("a", 1000))))
	}
	return matchers
}
