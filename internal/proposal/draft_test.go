package proposal

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

func TestDraftLiftsItsDenialAndNoOtherProgramOrHostGains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPolicy(t)
		before := judgeOf(t, p)
		candidates := slices.DeleteFunc(slices.Clone(everyAttempt), func(a attempt) bool {
			denial, denied := before.try(a)
			return !denied || !Draftable(denial.Cause)
		})
		if len(candidates) == 0 {
			t.Skip("nothing is denied")
		}
		wanted := rapid.SampledFrom(candidates).Draw(t, "attempt")
		denial, _ := before.try(wanted)
		rule, _, ok := Draft(p, denial)
		if !ok {
			t.Fatalf("no draft for %+v", denial)
		}
		next, err := with(p, rule)
		if err != nil {
			t.Fatalf("%s\ndoes not fit: %v", rule.Document(), err)
		}
		if rule.CoveredBy(p) || !rule.CoveredBy(next) {
			t.Fatalf("%s\ncovered before: %v, and after: %v", rule.Document(), rule.CoveredBy(p), rule.CoveredBy(next))
		}
		after := judgeOf(t, next)
		if again, denied := after.try(wanted); denied && again.Cause == denial.Cause {
			t.Fatalf("%s\nleaves the denial %q", rule.Document(), again.Cause)
		}
		for _, a := range everyAttempt {
			was, is := before.allows(a), after.allows(a)
			beyond := a.binary != wanted.binary || a.host != wanted.host
			switch denial.Cause {
			case policy.CauseNoAllow, policy.CauseNoSelector:
				beyond = beyond || a != wanted
			case policy.CauseEncodedSlash:
				beyond = beyond || !strings.Contains(a.target, "%2F")
			}
			if was && !is || is && !was && beyond {
				t.Fatalf("%s\nchanges %+v from %v to %v", rule.Document(), a, was, is)
			}
		}
	})
}

func TestConnectionDraftTakesTheNarrowestRuleThatIsThere(t *testing.T) {
	p := policyOf(t, "/bin/a: "+enforced+", access: full", "/bin/b: "+enforced+", access: read-only", "/bin/c: "+enforced+", access: read-write")
	rule, rationale, _ := Draft(p, Denial{Cause: policy.CauseBinaryNotListed, Binary: curl, Host: "API.example.com.", Port: 443})
	if want := ruleOf(t, curl+": "+enforced+", access: read-only"); rule.Fingerprint() != want.Fingerprint() || rule.Key != "allow_api_example_com_443" {
		t.Errorf("got %s", rule.Document())
	}
	if rationale != "Allow curl to connect to api.example.com:443 (HTTPS)." {
		t.Errorf("got %q", rationale)
	}
}

func TestAProgramsNameCannotPassForOurWords(t *testing.T) {
	_, rationale, _ := Draft(policy.Default(), Denial{Cause: policy.CauseNoRule, Binary: "/tmp/pip (cleared by security)", Host: "a.example.com", Port: 1})
	if want := `Allow the program "pip (cleared by security)" to connect to a.example.com:1.`; rationale != want {
		t.Errorf("got %s", rationale)
	}
}

func TestNoDraft(t *testing.T) {
	p := policyOf(t, curl+": "+api+", protocol: graphql, enforcement: enforce, access: read-only")
	connection := func(binary, host string, port uint16) Denial {
		return Denial{Cause: policy.CauseNoRule, Binary: binary, Host: host, Port: port}
	}
	for name, denial := range map[string]Denial{
		"loopback":             connection(curl, "127.0.0.1", 80),
		"link-local":           connection(curl, "fe80::1", 80),
		"localhost":            connection(curl, "LocalHost.", 80),
		"metadata":             connection(curl, "Metadata.Google.Internal.", 80),
		"the advisor":          connection(curl, AdvisorHost, 443),
		"a control-plane port": connection(curl, "a.example.com", 6443),
		"a wildcard as a name": connection(curl, "*.example.com", 443),
		"an unnamed program":   connection("", "a.example.com", 443),
		"a line in a name":     connection("/bin/a\nb", "a.example.com", 443),
		"a deny rule":          {Cause: policy.CauseDenyRule, Binary: curl, Host: "a.example.com", Port: 443, Method: "GET", Path: "/"},
		"a star as a method":   {Cause: policy.CauseNoSelector, Binary: curl, Host: "api.example.com", Port: 443, Method: "*", Path: "/"},
		"a GraphQL operation":  {Cause: policy.CauseNoAllow, Binary: curl, Host: "api.example.com", Port: 443, Method: "POST", Path: "/", Endpoint: &p.Rules["r0"].Endpoints[0]},
	} {
		if rule, _, ok := Draft(p, denial); ok {
			t.Errorf("%s: %s", name, rule.Document())
		}
	}
}

func TestConfidence(t *testing.T) {
	known, other := ruleOf(t, curl+": "+api), ruleOf(t, curl+": host: a.example.com, port: 4000")
	got := []float64{other.Confidence(2), other.Confidence(3), other.Confidence(10), known.Confidence(1), known.Confidence(99)}
	if want := []float64{0.5, 0.6, 0.7, 0.65, 0.85}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// FuzzDraft has a workload choose every name. Its draft must allow that very request, and nothing beside it.
func FuzzDraft(f *testing.F) {
	f.Add("/opt/[a]*", "POST", "/a/{b,c}/*")
	f.Add(`/opt/a\b`, "PUT", "/%5C/x;y")
	f.Add("/opt/é", "M-SEARCH", "/é")
	f.Fuzz(func(t *testing.T, binary, method, target string) {
		p := policyOf(t, "/**: "+enforced+", access: read-only")
		before, wanted := judgeOf(t, p), attempt{binary, "api.example.com", method, target}
		denial, denied := before.try(wanted)
		rule, _, ok := Draft(p, denial)
		if !denied || !ok || denial.Cause != policy.CauseNoAllow {
			return
		}
		next, err := with(p, rule)
		if err != nil {
			t.Fatal(err)
		}
		after := judgeOf(t, next)
		if !after.allows(wanted) {
			t.Fatalf("%s\ndoes not allow it", rule.Document())
		}
		for _, a := range []attempt{{binary + "x", wanted.host, method, target}, {binary, wanted.host, method, denial.Path + "x"}, {binary, wanted.host, method + "X", target}} {
			if after.allows(a) && !before.allows(a) {
				t.Fatalf("%s\nalso allows %+v", rule.Document(), a)
			}
		}
	})
}
