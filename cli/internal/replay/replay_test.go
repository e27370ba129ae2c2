package replay_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/cli/internal/recorded/recordedtest"
	"github.com/openshell/openshell/cli/internal/replay"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// rehearse records a try under one policy, and replays it under another. It also returns the true verdicts.
func rehearse(t rapid.TB, before, after *policy.Policy, try recordedtest.Try) (changes []replay.Change, was, is policy.Verdict) {
	var engines [2]*gate.Engine
	var gates [2]*replay.Gates
	for i, p := range []*policy.Policy{before, after} {
		var err error
		if engines[i], err = gate.New(p, gate.Options{}); err != nil {
			t.Fatal(err)
		}
		if gates[i], err = replay.New(p, gate.Options{}); err != nil {
			t.Fatal(err)
		}
	}
	ctx := context.Background()
	changes, err := replay.Compare(ctx, recordedtest.Record(ctx, engines[0], try), gates[0], gates[1])
	if err != nil {
		t.Fatal(err)
	}
	return changes, try.Verdict(ctx, engines[0]), try.Verdict(ctx, engines[1])
}

func TestChanges(t *testing.T) {
	const (
		host = "host: a.example.com, port: 443"
		rest = host + ", protocol: rest, enforcement: enforce, "
	)
	get, post := recordedtest.Parse("/bin/curl</bin/sh GET a.example.com/a?k=1"), recordedtest.Parse("/bin/curl POST a.example.com/a")
	anonymous, internal, upgrade, clipped := get, get, get, get
	anonymous.Anonymous, internal.IP, upgrade.Upgrade, clipped.Target = true, "10.0.0.7", true, "/"+strings.Repeat("a", 1023)+"..."
	for name, c := range map[string]struct {
		before, after, binary string
		try                   recordedtest.Try
		want                  string
	}{
		"a method is lost":     {rest + "access: full", rest + "access: read-only", "/bin/curl", post, "denied POST"},
		"a method is gained":   {rest + "access: read-only", rest + "access: full", "/bin/curl", post, "allowed POST"},
		"audit lets it pass":   {rest + "access: full", host + ", protocol: rest, access: read-only", "/bin/curl", post, "audited POST"},
		"nothing changes":      {rest + "access: full", rest + "access: read-only", "/bin/curl", get, ""},
		"another program":      {host, host, "/bin/git", get, "denied connection"},
		"its parent":           {host, host, "/bin/sh", get, ""},
		"an unrecorded parent": {host, host, "/bin/sh", anonymous, "unknown connection: ancestors"},
		"a new host":           {"host: b.example.com, port: 443", host, "/bin/curl", get, "allowed connection"},
		"an unknown address":   {"host: b.example.com, port: 443", host + ", allowed_ips: [10.0.0.0/24]", "/bin/curl", get, "unknown connection: address"},
		"a wildcard":           {host, `host: "*.example.com", port: 443`, "/bin/curl", internal, "denied connection"},
		"an exact name":        {`host: "*.example.com", port: 443`, host, "/bin/curl", internal, "allowed connection"},
		"newly inspected":      {host, rest + "access: read-only", "/bin/curl", post, "unknown connection: all that it carried"},
		"an allow's query":     {rest + "access: full", rest + `rules: [{allow: {method: GET, path: /a, query: {k: "1"}}}]`, "/bin/curl", get, "unknown GET: query"},
		"a deny's query":       {rest + "access: full", rest + `access: full, deny_rules: [{method: GET, path: /a, query: {k: "1"}}]`, "/bin/curl", get, "unknown GET: query"},
		"a body":               {rest + "access: full", host + ", protocol: graphql, access: full", "/bin/curl", post, "unknown POST: body"},
		"an upgrade":           {rest + "access: full", rest + "access: read-only", "/bin/curl", upgrade, "denied GET"},
		"a clipped path":       {rest + "access: full", rest + "access: read-only", "/bin/curl", clipped, "unknown GET: exact path"},
	} {
		parse := func(binary, endpoint string) *policy.Policy {
			p, _, err := policy.Parse(name, fmt.Appendf(nil, "{version: 1, network_policies: {r: {binaries: [%s], endpoints: [{%s}]}}}", binary, endpoint))
			if err != nil {
				t.Fatal(err)
			}
			return p
		}
		changes, _, _ := rehearse(t, parse("/bin/curl", c.before), parse(c.binary, c.after), c.try)
		got, reasons := "", ""
		for _, change := range changes {
			what := "connection"
			if change.Request != nil {
				what = change.Request.Method
			}
			got, reasons = got+[]string{"same", "denied", "allowed", "audited", "unknown"}[change.Kind]+" "+what, reasons+change.Reason
		}
		if want, reason, _ := strings.Cut(c.want, ": "); got != want || !strings.Contains(reasons, reason) {
			t.Errorf("%s: got %q (%s), want %q", name, got, reasons, c.want)
		}
	}
}

func TestAReplayIsRightOrSaysThatItCannotTell(t *testing.T) {
	universe := recordedtest.Universe()
	rapid.Check(t, func(t *rapid.T) {
		before, after := recordedtest.DrawPolicy(t), recordedtest.DrawPolicy(t)
		for _, try := range rapid.SliceOfN(rapid.SampledFrom(universe), 3, 3).Draw(t, "tries") {
			try.Anonymous = rapid.Bool().Draw(t, "anonymous")
			changes, was, is := rehearse(t, before, after, try)
			if try.Upgrade && was == policy.Deny {
				continue // the trail does not say that it was one
			}
			told := map[replay.Kind]bool{}
			for _, change := range changes {
				told[change.Kind] = true
				if change.Request != nil && (change.Kind == replay.Allowed && (was != policy.Deny || is == policy.Deny) || change.Kind == replay.Denied && is != policy.Deny) {
					t.Fatalf("%+v went from %v to %v, but the replay says %+v", try, was, is, change)
				}
			}
			if was != policy.Deny && is == policy.Deny && !told[replay.Denied] && !told[replay.Unknown] {
				t.Fatalf("%+v is newly denied, but the replay says %+v", try, changes)
			}
			if was == policy.Deny && is != policy.Deny && !told[replay.Allowed] && !told[replay.Unknown] {
				t.Fatalf("%+v is newly allowed, but the replay says %+v", try, changes)
			}
			if changes, _, _ := rehearse(t, before, before, try); len(changes) > 0 {
				t.Fatalf("a policy differs from itself: %+v", changes)
			}
		}
	})
}

func TestLosingTheMachineIsAChange(t *testing.T) {
	p, _, err := policy.Parse("", []byte("{version: 1, network_policies: {r: {binaries: [/bin/curl], endpoints: [{host: host.openshell.internal, port: 443}]}}}"))
	if err != nil {
		t.Fatal(err)
	}
	// An approved name reaches no other internal address.
	options, try := gate.Options{Provenance: map[policy.Grant]policy.Provenance{p.Grants()[0]: {Origin: policy.OriginApproval}}}, recordedtest.Parse("/bin/curl GET host.openshell.internal/")
	before, beforeErr := replay.New(p, options)
	after, afterErr := replay.New(policy.Default(), options)
	try.IP = "172.17.0.1"
	options.HostGateway = netip.MustParseAddr(try.IP)
	engine, err := gate.New(p, options)
	if err := errors.Join(beforeErr, afterErr, err); err != nil {
		t.Fatal(err)
	}
	changes, err := replay.Compare(t.Context(), recordedtest.Record(t.Context(), engine, try), before, after)
	if err != nil || len(changes) != 1 || changes[0].Kind != replay.Denied {
		t.Errorf("got %+v, %v", changes, err)
	}
}
