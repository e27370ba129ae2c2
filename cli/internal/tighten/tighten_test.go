package tighten_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/cli/internal/proof"
	"github.com/openshell/openshell/cli/internal/recorded/recordedtest"
	"github.com/openshell/openshell/cli/internal/tighten"
	"github.com/openshell/openshell/internal/testenv"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	prover "github.com/openshell/openshell/prover-svc"
)

func TestMain(m *testing.M) {
	// Each check runs Z3. The command line can ask for more.
	_ = flag.Set("rapid.checks", "60")
	os.Exit(m.Run())
}

// realProver runs the prover in this process, which spares the test a build.
func realProver(t *testing.T) proof.Checker {
	dir := t.TempDir()
	check := func(ctx context.Context, candidate, boundary *policy.Policy) proof.Report {
		files := []string{filepath.Join(dir, "candidate"), filepath.Join(dir, "boundary")}
		for i, p := range []*policy.Policy{candidate, boundary} {
			if err := os.WriteFile(files[i], p.YAML(), 0o600); err != nil {
				return proof.Report{Reason: err.Error()}
			}
		}
		report := prover.CheckFiles(ctx, files[0], files[1], nil)
		w := report.GetCounterexample().GetNetwork()
		return proof.Report{
			Result: strings.ToLower(strings.TrimPrefix(report.GetResult().String(), "RESULT_")), Reason: report.GetReason(),
			Example: &proof.Example{Binary: w.GetBinary(), Ancestors: w.GetAncestors(), Host: w.GetHost(), Port: uint16(w.GetPort()), Method: w.GetMethod(), Path: w.GetTarget()},
		}
	}
	if report := check(t.Context(), policy.Default(), policy.Default()); report.Result != proof.Within {
		testenv.Unavailable(t, "the prover does not run: %s", report.Reason)
	}
	return check
}

func engineOf(t rapid.TB, p *policy.Policy, provenance map[policy.Grant]policy.Provenance) *gate.Engine {
	engine, err := gate.New(p, gate.Options{Provenance: provenance})
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func parse(t rapid.TB, rules string) *policy.Policy {
	p, err := policy.ParseEffective("test", []byte("version: 1\nnetwork_policies: {"+rules+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func inputOf(t *testing.T, rules string, texts ...string) tighten.Input {
	effective, base := parse(t, rules), parse(t, rules)
	maps.DeleteFunc(base.Rules, func(key string, _ policy.Rule) bool { return policy.IsProviderRule(key) })
	var tries []recordedtest.Try
	for _, text := range texts {
		tries = append(tries, recordedtest.Parse(text))
	}
	return tighten.Input{Base: base, Effective: effective, Traffic: recordedtest.Record(t.Context(), engineOf(t, effective, nil), tries...)}
}

// rule takes the inside of each endpoint's mapping.
func rule(key, binaries string, endpoints ...string) string {
	return fmt.Sprintf("%s: {binaries: [%s], endpoints: [{%s}]},", key, binaries, strings.Join(endpoints, "}, {"))
}

const (
	plain    = "host: a.example.com, port: 443"
	rest     = plain + ", protocol: rest, enforcement: enforce, "
	getOnlyA = rest + "rules: [{allow: {method: GET, path: /a}}]"
	noAdmin  = rest + "access: read-only, deny_rules: [{method: '*', path: /admin/**}]"
)

func TestCuts(t *testing.T) {
	check := realProver(t)
	for name, c := range map[string]struct {
		rules, want, says string
		dropOnly          bool
	}{
		"what is unused goes": {
			rules: rule("a", "/bin/curl, /bin/git", "host: a.example.com, ports: [80, 443]", "host: b.example.com, port: 443") + rule("b", "/bin/curl", "host: c.example.com, port: 443"),
			want:  rule("a", "/bin/curl", plain), says: "UnusedRules:[b]",
		},
		"patterns narrow": {rules: rule("a", "/**", rest+"access: full"), want: rule("a", "/bin/curl", getOnlyA), says: "from full to GET /a"},
		"or do not": {
			rules: rule("a", "/**", rest+"access: read-write"), dropOnly: true,
			want: rule("a", "/**", rest+"rules: [{allow: {method: GET, path: '**'}}]"),
		},
		"a wildcard stays": {rules: rule("a", "/bin/curl", "host: '*.example.com', port: 443"), says: "internal address"},
		"an unused deny stays": {
			rules: rule("a", "/bin/curl", rest+"access: read-only") + rule("b", "/bin/git", noAdmin), dropOnly: true,
			want: rule("a", "/bin/curl", rest+"rules: [{allow: {method: GET, path: '**'}}]") + rule("b", "/bin/git", noAdmin), says: "unused, but cutting it would allow",
		},
		"unless nothing is left for it to deny": {rules: rule("a", "/bin/curl", rest+"access: full") + rule("b", "/bin/git", noAdmin), want: rule("a", "/bin/curl", getOnlyA)},
		"an unused inspection stays": {
			rules: rule("a", "/bin/curl", plain) + rule("b", "/bin/git", getOnlyA) + rule("c", "/bin/wget", plain),
			want:  rule("a", "/bin/curl", plain) + rule("b", "/bin/git", getOnlyA), says: "UnusedRules:[c]",
		},
		"a deny on a provider's rule stays": {
			rules: rule("_provider_p", "/bin/curl", rest+"access: full") + rule("b", "/bin/git", noAdmin),
			want:  rule("b", "/bin/git", noAdmin), says: "unused, but",
		},
		"a provider's rule is only named": {
			rules: rule("_provider_p", "/bin/git", "host: b.example.com, port: 443") + rule("a", "/bin/curl", plain),
			want:  rule("a", "/bin/curl", plain), says: "UnusedProviderRules:[_provider_p]",
		},
		"a binding stays": {
			rules: rule("a", "/bin/curl", getOnlyA) + rule("b", "/bin/git", getOnlyA+", path: /b, credential_binding: {provider: p}"), says: "provider's keys",
		},
	} {
		in := inputOf(t, c.rules, "/bin/curl GET a.example.com/a")
		in.Check, in.DropOnly = check, c.dropOnly
		result, err := tighten.Tighten(t.Context(), in)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if want := parse(t, cmp.Or(c.want, c.rules)); result.Policy.Hash() != want.Hash() || !strings.Contains(fmt.Sprintf("%+v", *result), c.says) {
			t.Errorf("%s: got %+v\n%s\nwant %q and\n%s", name, *result, result.Policy.YAML(), c.says, want.YAML())
		}
	}
}

func TestNoPolicyWithoutAProof(t *testing.T) {
	for _, report := range []proof.Report{{}, {Result: "inconclusive"}, {Result: proof.Exceeds, Example: &proof.Example{Host: "a.example.com", Port: 443}}} {
		in := inputOf(t, rule("a", "/**", rest+"access: full"), "/bin/curl GET a.example.com/a")
		in.Check = func(context.Context, *policy.Policy, *policy.Policy) proof.Report { return report }
		if result, err := tighten.Tighten(t.Context(), in); err == nil {
			t.Errorf("%+v gave %+v", report, result)
		}
	}
}

// The gates, over the whole universe, are the judge here, and neither the prover nor the replay.
func TestATightenedPolicyKeepsWhatWasUsedAndGainsNothing(t *testing.T) {
	ctx, check, universe := t.Context(), realProver(t), recordedtest.Universe()
	rapid.Check(t, func(t *rapid.T) {
		base, provenance := recordedtest.DrawPolicy(t), map[policy.Grant]policy.Provenance{}
		approved := &policy.Policy{Rules: map[string]policy.Rule{}}
		if rapid.Bool().Draw(t, "approved") {
			approved.Rules["rule0"] = base.Rules["rule0"]
		}
		for _, grant := range approved.Grants() {
			provenance[grant] = policy.Provenance{Origin: policy.OriginApproval, Expires: time.Unix(1<<32, 0)}
		}
		before, tries := engineOf(t, base, provenance), rapid.SliceOfN(rapid.SampledFrom(universe), 1, 12).Draw(t, "tries")
		for i := range tries {
			tries[i].Anonymous = rapid.IntRange(0, 3).Draw(t, "anonymous") == 3
		}
		result, err := tighten.Tighten(ctx, tighten.Input{
			Base: base, Effective: base, Provenance: provenance, Traffic: recordedtest.Record(ctx, before, tries...), Check: check, DropOnly: rapid.Bool().Draw(t, "dropOnly"),
		})
		if err != nil {
			t.Fatalf("%v\n%s", err, base.YAML())
		}
		tight, _, err := policy.Parse("tight", result.Policy.YAML())
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("from\n%s\nto\n%s", base.YAML(), tight.YAML())
		after := engineOf(t, tight, provenance)
		for _, try := range tries {
			if was, is := try.Verdict(ctx, before), try.Verdict(ctx, after); was != policy.Deny && is == policy.Deny {
				t.Fatalf("%+v was used, and is denied", try)
			}
		}
		for _, try := range universe {
			if try.Verdict(ctx, after) != policy.Deny && try.Verdict(ctx, before) == policy.Deny {
				t.Fatalf("%+v is newly allowed", try)
			}
		}
		for key := range base.Rules {
			if _, kept := tight.Rules[key]; kept == slices.Contains(result.UnusedRules, key) {
				t.Fatalf("%s is kept: %t, but the unused rules are %v", key, kept, result.UnusedRules)
			}
		}
		if len(provenance) > 0 {
			for _, grant := range (&policy.Policy{Rules: map[string]policy.Rule{"": tight.Rules["rule0"]}}).Grants() {
				if provenance[grant].Expires.IsZero() {
					t.Fatalf("an approval became the permanent %+v", grant)
				}
			}
		}
	})
}
