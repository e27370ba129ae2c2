package denials

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const inspected = `{version: 1, network_policies: {api: {binaries: [{path: /usr/bin/git}],
  endpoints: [{host: api.example.com, port: 443, protocol: rest, enforcement: enforce, access: read-only}]}}}`

func denied(host string, port uint32, cause policy.Cause, reason string) *auditv1.Event {
	return &auditv1.Event{Detail: &auditv1.Event_Network{Network: &auditv1.Network{
		Flow:     &auditv1.Flow{Executable: "/usr/bin/curl", Host: host, Port: port},
		Decision: &auditv1.Decision{Verdict: auditv1.Verdict_VERDICT_DENIED, Rule: "api", Cause: string(cause), Reason: reason},
	}}}
}

func summarise(t *testing.T, global bool, events ...*auditv1.Event) string {
	t.Helper()
	rules, _, err := policy.Parse("test", []byte(inspected))
	if err != nil {
		t.Fatal(err)
	}
	summary := Summary{Policy: rules, Global: global}
	for _, event := range events {
		summary.Add(event)
	}
	var text strings.Builder
	summary.Print(&text)
	return text.String()
}

func TestEachDenialComesWithWhatWouldAllowIt(t *testing.T) {
	post := denied("api.example.com", 443, policy.CauseNoAllow, "POST not permitted").GetNetwork()
	request := &auditv1.Event{Detail: &auditv1.Event_Http{Http: &auditv1.Http{Flow: post.GetFlow(), Decision: post.GetDecision(), Method: "POST", Path: "/$(id)\x1b"}}}
	for event, want := range map[*auditv1.Event]string{
		denied("pkg.example.com", 443, policy.CauseNoRule, ""):                                              "DENIED pkg.example.com:443 by /usr/bin/curl\n    to allow it: --allow pkg.example.com\n",
		denied("db.example.com", 5432, policy.CauseBinaryNotListed, ""):                                     "--allow db.example.com:5432\n",
		denied("2001:db8::1", 443, policy.CauseNoRule, ""):                                                  "--allow '[2001:db8::1]:443'\n",
		denied("api.example.com", 443, policy.CauseBinaryNotListed, ""):                                     "list /usr/bin/curl under the binaries",
		denied("169.254.7.7", 80, policy.CauseNoRule, ""):                                                   "no flag can allow it",
		denied("k8s.example.com", 6443, policy.CauseNoRule, ""):                                             "no flag can allow it",
		denied("a.example.com", 443, policy.CauseForbiddenAddress, "resolves to loopback"):                  "no flag can allow it: 'resolves to loopback'",
		denied("a.example.com", 443, policy.CauseForbiddenAddress, "resolves to internal address 10.0.0.1"): "--allow a.example.com\n",
		denied("*.example.com", 443, policy.CauseNoRule, ""):                                                "not a valid host",
		denied("a;id\n", 443, policy.CauseNoRule, ""):                                                       `DENIED 'a;id'\\'u{a}:443' by /usr/bin/curl` + "\n    no flag can allow it",
		request: `DENIED POST '/$(id)'\\'u{1b}' on api.example.com:443 by /usr/bin/curl` + "\n    to allow it, edit the rule api ",
	} {
		if got := summarise(t, false, event); !strings.Contains(got, want) {
			t.Errorf("got %q, want it to hold %q", got, want)
		}
	}
	if got := summarise(t, true, denied("pkg.example.com", 443, policy.CauseNoRule, "")); strings.Contains(got, "--allow") || !strings.Contains(got, "global policy") {
		t.Errorf("under a global policy: %q", got)
	}
}

func TestTheListIsFoldedAndBounded(t *testing.T) {
	var events []*auditv1.Event
	for i := range 3 * 100 {
		events = append(events, denied(fmt.Sprintf("h%d.example.com", i%100), 443, policy.CauseNoRule, ""))
	}
	got := summarise(t, false, events...)
	if strings.Count(got, ", 3 times\n") != maxEntries || !strings.HasSuffix(got, "  and 240 more\n") {
		t.Errorf("got %s", got)
	}
}

func TestNothingIsSaidWithoutADenial(t *testing.T) {
	audited := denied("api.example.com", 443, policy.CauseNoAllow, "")
	audited.GetNetwork().Decision.Verdict = auditv1.Verdict_VERDICT_AUDITED
	if got := summarise(t, false, audited, new(auditv1.Event)); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestFailuresAndLossesAreListed(t *testing.T) {
	failure := &auditv1.Network{Activity: auditv1.Network_ACTIVITY_FAIL, Flow: &auditv1.Flow{Host: "a.example.com", Port: 443}}
	got := summarise(t, false,
		&auditv1.Event{Message: "no such host", Detail: &auditv1.Event_Network{Network: failure}},
		&auditv1.Event{Message: "7 dropped", Detail: &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: "openshell.audit.events_dropped"}}},
		&auditv1.Event{Message: "9 trimmed", Detail: &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Target: "audit"}}})
	for _, want := range []string{"FAILED a.example.com:443\n    the cause: 'no such host'\n", "incomplete:\n  7 dropped\n", "  9 trimmed\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want it to hold %q", got, want)
		}
	}
}

func TestAClientThatLeftAQuestionIsListedApart(t *testing.T) {
	left := denied("pkg.example.com", 443, policy.CauseNoRule, "")
	left.Message = "denied after waiting: " + proposal.GaveUp
	if got := summarise(t, false, left); !strings.Contains(got, "GAVE UP WAITING for pkg.example.com:443") || strings.Contains(got, "DENIED") {
		t.Errorf("got %q", got)
	}
}

func TestAReasonIsReadableAndStillOneWord(t *testing.T) {
	got := summarise(t, false, denied("a.example.com", 443, policy.CauseEncodedSlash, "the rule's path /$(id) has\n  an encoded '/'"))
	if want := `: 'the rule’s path /$(id) has an encoded "/"'` + "\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want it to end in %q", got, want)
	}
}

func TestWhatARevisionEndedIsListedApart(t *testing.T) {
	closed := denied("a.example.com", 443, policy.CauseNoRule, "")
	closed.Message = "closed because the policy changed"
	got := summarise(t, false, closed, denied("b.example.com", 443, policy.CauseNoAllow, "cut off because the policy changed: no"))
	if strings.Count(got, "CUT OFF") != 2 || strings.Contains(got, "to allow it") {
		t.Errorf("got %q", got)
	}
}
