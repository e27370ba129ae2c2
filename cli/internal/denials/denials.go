// Package denials sums up what a run was denied, and what would allow it.
//
// Hosts, programs and paths are the workload's to choose, and people paste what they
// are shown. So each appears only as one quoted shell word.
package denials

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/ocsf"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxEntries fills a screen. Further kinds of denial are only counted.
	maxEntries = 20
	// maxField holds the longest host name.
	maxField    = 256
	defaultPort = 443
)

// Summary folds the denials of one run.
type Summary struct {
	// Policy is the run's own.
	Policy *policy.Policy
	// Global says that the global policy was in force instead.
	Global bool
	// IsErrand, if it is set, tells the connections that the command makes by itself and works without.
	IsErrand func(executable, host string) bool

	denied, failed, lost list
}

// list folds repeats.
type list struct {
	entries []entry
	others  int
}

type entry struct {
	what, detail string
	count        int
}

// Add takes note of an event if it is a denial, a failed connection or a notice that events were lost.
func (s *Summary) Add(event *auditv1.Event) {
	flow, decision, request := event.GetNetwork().GetFlow(), event.GetNetwork().GetDecision(), ""
	if http := event.GetHttp(); http != nil {
		flow, decision = http.GetFlow(), http.GetDecision()
		request = quote(http.GetMethod()) + " " + quote(http.GetPath()) + " on "
	}
	what := request + quote(hostPort(flow))
	if flow.GetExecutable() != "" {
		what += " by " + quote(flow.GetExecutable())
	}
	switch {
	case decision.GetVerdict() == auditv1.Verdict_VERDICT_DENIED && strings.HasSuffix(event.GetMessage(), proposal.GaveUp):
		s.denied.add("GAVE UP WAITING for "+what, func() string { return "its own timeout may be shorter than the wait; " + s.remedy(flow, decision) })
	case decision.GetVerdict() == auditv1.Verdict_VERDICT_DENIED && strings.Contains(event.GetMessage(), proposal.Unapprovable):
		_, cause, _ := strings.Cut(event.GetMessage(), proposal.Unapprovable)
		s.denied.add("DENIED "+what, func() string { return "not asked, since nobody could approve it: " + prose(cause) })
	case decision.GetVerdict() == auditv1.Verdict_VERDICT_DENIED && wasCutOff(event, decision):
		s.denied.add("CUT OFF "+what, func() string { return "it was allowed, until its approval expired or the policy was changed" })
	case decision.GetVerdict() == auditv1.Verdict_VERDICT_DENIED:
		s.denied.add("DENIED "+what, func() string { return s.remedy(flow, decision) })
	case event.GetNetwork().GetActivity() == auditv1.Network_ACTIVITY_FAIL:
		s.failed.add("FAILED "+what, func() string { return "the cause: " + prose(cmp.Or(event.GetMessage(), decision.GetReason())) })
	case ocsf.IsGap(event), event.GetDiagnostic().GetTarget() == "audit":
		s.lost.add(safetext.Line(safetext.Clip(event.GetMessage(), maxField)), func() string { return "any denials among them are not listed" })
	}
}

// wasCutOff reports whether a revision ended what was under way.
func wasCutOff(event *auditv1.Event, decision *auditv1.Decision) bool {
	return event.GetMessage() == "closed because the policy changed" || strings.HasPrefix(decision.GetReason(), "cut off because the policy changed")
}

// Print writes nothing if there is nothing to tell.
func (s *Summary) Print(w io.Writer) {
	s.denied.print(w, "the sandbox denied")
	s.failed.print(w, "allowed, but the connection failed")
	s.lost.print(w, "the log of this run is incomplete")
}

func (l *list) add(what string, detail func() string) {
	switch i := slices.IndexFunc(l.entries, func(e entry) bool { return e.what == what }); {
	case i >= 0:
		l.entries[i].count++
	case len(l.entries) < maxEntries:
		l.entries = append(l.entries, entry{what, detail(), 1})
	default:
		l.others++
	}
}

func (l *list) print(w io.Writer, heading string) {
	if len(l.entries) == 0 {
		return
	}
	fmt.Fprintf(w, "openshell: %s:\n", heading)
	for _, e := range l.entries {
		times := ""
		if e.count > 1 {
			times = fmt.Sprintf(", %d times", e.count)
		}
		fmt.Fprintf(w, "  %s%s\n    %s\n", e.what, times, e.detail)
	}
	if l.others > 0 {
		fmt.Fprintf(w, "  and %d more\n", l.others)
	}
}

func (s *Summary) remedy(flow *auditv1.Flow, decision *auditv1.Decision) string {
	if s.Global {
		return "no flag can allow it while a global policy is in force: " + prose(decision.GetReason())
	}
	editRule := "to allow it, edit the rule " + quote(decision.GetRule()) + " in the policy file: "
	if policy.IsProviderRule(decision.GetRule()) {
		editRule = "a provider's rule does not allow it; add one of your own for that host with --policy: "
	}
	switch policy.Cause(decision.GetCause()) {
	case policy.CauseNoRule, policy.CauseBinaryNotListed:
		if s.IsErrand != nil && s.IsErrand(flow.GetExecutable(), flow.GetHost()) {
			return "the agent tries this by itself, and works without; " + s.allowFlag(flow)
		}
		return s.allowFlag(flow)
	case policy.CauseForbiddenAddress, policy.CauseControlPlanePort:
		// Unlike a wildcard, an exact name may lead to an internal address.
		if strings.HasPrefix(decision.GetReason(), "resolves to internal address") {
			return "it has an internal address; " + s.allowFlag(flow)
		}
		return "no flag can allow it: " + prose(decision.GetReason())
	case policy.CauseDenyRule, policy.CauseNoAllow, policy.CauseNoSelector, policy.CauseUpgrade,
		policy.CauseEncodedSlash, policy.CauseProtocol, policy.CauseBrokenAllowedIPs:
		return editRule + prose(decision.GetReason())
	}
	return "the reason: " + prose(decision.GetReason())
}

// allowFlag never suggests a flag that would be refused, or one that allows more than this host.
func (s *Summary) allowFlag(flow *auditv1.Flow) string {
	host, err := policy.NormalizeHost(flow.GetHost())
	if err != nil || strings.Contains(host, "*") {
		return "no flag can allow it: that is not a valid host"
	}
	value := host
	if flow.GetPort() != defaultPort && flow.GetPort() != 0 || strings.Contains(host, ":") {
		value = net.JoinHostPort(host, strconv.Itoa(int(flow.GetPort())))
	}
	if _, err := new(policy.Policy{Version: 1}).WithAllowed([]string{value}); err != nil {
		return "no flag can allow it: that address or port is always forbidden"
	}
	if _, err := s.Policy.WithAllowed([]string{value}); err != nil {
		return "to allow it, list " + quote(flow.GetExecutable()) + " under the binaries of an inspected rule for that host in the policy file"
	}
	return "to allow it: --allow " + render.ShellWord(value)
}

func hostPort(flow *auditv1.Flow) string {
	if flow.GetPort() == 0 {
		return flow.GetHost()
	}
	return net.JoinHostPort(flow.GetHost(), strconv.Itoa(int(flow.GetPort())))
}

func quote(text string) string { return render.ShellWord(safetext.Clip(text, maxField)) }

var singleQuoted = regexp.MustCompile(`\B'([^']*)'\B`)

// prose is [quote] for a sentence, which may hold the workload's words too. It has no line breaks
// or single quotes, whose escapes would make it hard to read.
func prose(text string) string {
	text = singleQuoted.ReplaceAllString(strings.Join(strings.Fields(text), " "), `"$1"`)
	return quote(strings.ReplaceAll(text, "'", "’"))
}
